"""`python -m mdpgrad`."""

from mdpgrad.cli import main

main()
