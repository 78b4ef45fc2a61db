"""`metalfleet step`, which Pulumi runs for each `kube.Step`."""

import argparse
import sys

from metalfleet.kube.step import perform


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", metavar="MODULE:FUNCTION")


def run(options: argparse.Namespace) -> int:
    print(perform(options.action, "" if sys.stdin.isatty() else sys.stdin.read()))
    return 0
