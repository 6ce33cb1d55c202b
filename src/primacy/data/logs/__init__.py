"""Readers of logs made elsewhere, one file a format. Each streams `Trial`s, which give options by name."""
