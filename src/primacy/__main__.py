"""`python -m primacy`."""

from primacy.cli.main import main

main()
