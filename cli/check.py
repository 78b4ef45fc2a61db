"""`metalfleet check`"""

import argparse
from pathlib import Path

from metalfleet.stacks.environment import Environment
from metalfleet.stacks.rendering import declared_by


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a stack file, such as Pulumi.dev.yaml")


def run(options: argparse.Namespace) -> int:
    environment = Environment.from_file(options.file)
    declared_by(environment)
    names = ", ".join(entry.name for entry in environment.components)
    print(f"{options.file}: no mistakes in {names or 'a stack with no component'}")
    return 0
