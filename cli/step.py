"""`metalfleet step`, which Pulumi runs for each `kube.Step`."""

import argparse
import io
import sys
from contextlib import redirect_stderr
from typing import TextIO

from metalfleet.base.activity import STEP_FAILED
from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.kube.resources.step import perform


class _Progress(io.StringIO):
    """Falls silent in the end. pulumi-command saves the text, and may put it into one variable of a later run."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream, self._room = stream, 120_000

    def write(self, text: str) -> int:
        self._room -= len(text.encode(errors="replace"))
        if self._room >= 0:
            print(text, end="", file=self._stream, flush=True)
        return len(text)


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", metavar="MODULE:FUNCTION")


def run(options: argparse.Namespace) -> int:
    stdin = "" if sys.stdin.isatty() else sys.stdin.read()
    try:
        with redirect_stderr(_Progress(sys.stderr)):
            result = perform(options.action, stdin)
    except Failure:
        say(STEP_FAILED)
        raise
    print(result)
    return 0
