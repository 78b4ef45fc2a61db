"""`metalfleet check`"""

import argparse
from pathlib import Path

from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.stacks import air_gap, in_clear, stack_file
from metalfleet.stacks.environment import Environment


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a stack file, such as Pulumi.dev.yaml")


def run(options: argparse.Namespace) -> int:
    environment = Environment.from_file(options.file)
    if not (environment.components or stack_file.has_settings(options.file)):
        raise Failure(f"{options.file}: {stack_file.NOTHING_DECLARED}")
    air_gap.check(environment)
    document = stack_file.read(options.file)
    for warning in in_clear.warnings(environment, document["config"]):
        say(f"warning: {warning}")
    if "environment" in document:
        say("note: what Pulumi ESC adds through `environment` was not checked")
    names = ", ".join(entry.name for entry in environment.components)
    print(f"{options.file}: no mistakes in {names or 'a stack with no component'}")
    return 0
