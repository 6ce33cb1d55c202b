"""The command line, built from the table of commands and each one's options."""
