"""`metalfleet graph`"""

import argparse

from metalfleet.cli.options import add_stack, stack_file
from metalfleet.review.graph import mermaid
from metalfleet.stacks.settings_file import environment_of


def arguments(parser: argparse.ArgumentParser) -> None:
    add_stack(parser)


def run(options: argparse.Namespace) -> int:
    print(mermaid(environment_of(stack_file(options.stack))), end="")
    return 0
