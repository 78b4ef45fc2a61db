"""Messages for whoever is watching."""

import sys


def say(message: str) -> None:
    """A line on standard error. Pulumi shows a provider's in its live display, and again under Diagnostics."""
    print(message, file=sys.stderr, flush=True)
