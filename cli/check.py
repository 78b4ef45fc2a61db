"""`metalfleet check`"""

import argparse
from pathlib import Path

from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.stacks import air_gap, in_clear, settings_file, stack_file


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a stack file, such as Pulumi.dev.yaml")


def run(options: argparse.Namespace) -> int:
    document = stack_file.read(options.file)
    environment = settings_file.environment_of(options.file, document["config"])
    if environment.seems_lost(options.file):
        raise Failure(f"{options.file}: {stack_file.NOTHING_DECLARED}")
    air_gap.check(environment)
    for warning in in_clear.warnings(environment, document["config"]):
        say(f"warning: {warning}")
    if "environment" in document:
        say("note: what Pulumi ESC adds through `environment` was not checked")
    names = ", ".join(entry.name for entry in environment.components)
    print(f"{options.file}: no mistakes in {names or 'a stack with no component'}")
    return 0
