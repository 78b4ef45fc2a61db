"""`metalfleet graph`"""

import argparse

from metalfleet.cli.options import add_stack, stack_file
from metalfleet.review.graph import mermaid
from metalfleet.stacks.environment import Environment


def arguments(parser: argparse.ArgumentParser) -> None:
    add_stack(parser)


def run(options: argparse.Namespace) -> int:
    print(mermaid(Environment.from_file(stack_file(options.stack))), end="")
    return 0
