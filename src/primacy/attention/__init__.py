"""The one attention function, the layouts of tokens that it serves, its edits and its recorder."""
