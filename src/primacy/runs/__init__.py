"""The run folder, resuming, and the summary computed from its records."""
