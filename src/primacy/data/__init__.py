"""Readers, items and named data sets."""
