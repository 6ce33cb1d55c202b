"""Measure, explain and remove position bias in language models."""

__version__ = "0.1.0"
