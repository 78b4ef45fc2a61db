"""`metalfleet check`"""

import argparse
from pathlib import Path

from metalfleet.stacks import air_gap
from metalfleet.stacks.environment import Environment


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a stack file, such as Pulumi.dev.yaml")


def run(options: argparse.Namespace) -> int:
    environment = Environment.from_file(options.file)
    air_gap.check(environment)
    names = ", ".join(entry.name for entry in environment.components)
    print(f"{options.file}: no mistakes in {names or 'a stack with no component'}")
    return 0
