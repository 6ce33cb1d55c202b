"""Blocks to a terminal, a page, a notebook or files for a paper. It knows no experiment."""
