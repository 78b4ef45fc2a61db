"""Messages for whoever is watching."""

import sys


def say(message: str) -> None:
    """A line on standard error. Pulumi shows a provider's in its live display, and again under Diagnostics."""
    print(message, file=sys.stderr, flush=True)


def printable(text: str, *, lines: bool = True) -> str:
    """With escapes in place of what a terminal would act on. Without `lines`, it is one line."""
    if not lines:
        text = " ".join(text.splitlines())
    return "".join(each if each.isprintable() or each in "\n\t" else repr(each)[1:-1] for each in text)
