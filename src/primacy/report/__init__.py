"""Summaries for people: the terminal, charts and the HTML page."""
