"""The default destination of messages for the user."""

import sys


def print_to_stderr(message: str) -> None:
    """Print `message` to standard error."""
    print(message, file=sys.stderr)
