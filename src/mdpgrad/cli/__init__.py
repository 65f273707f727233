"""The `mdpgrad` command: turns arguments into calls, and results into text."""

from mdpgrad.cli.commands import app


def main() -> None:
    """Run the command line."""
    app(prog_name="mdpgrad")
