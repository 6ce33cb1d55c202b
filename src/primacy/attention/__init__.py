"""The one attention function, and the layouts of tokens that it serves."""
