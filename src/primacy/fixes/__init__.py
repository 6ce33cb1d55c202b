"""Remedies for position bias, one file each, and the contest between them."""
