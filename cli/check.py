"""`metalfleet check`"""

import argparse

from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.cli.options import add_stack
from metalfleet.cli.options import stack_file as located_file
from metalfleet.stacks import air_gap, certificates, in_clear, kubeconfigs, settings_file, stack_file
from metalfleet.stacks.environment import InvalidEnvironmentError


def arguments(parser: argparse.ArgumentParser) -> None:
    add_stack(parser)


def run(options: argparse.Namespace) -> int:
    file = located_file(options.stack)
    document = stack_file.read(file)
    environment = settings_file.environment_of(file, document["config"])
    if environment.seems_lost(file):
        raise Failure(f"{file}: {stack_file.NOTHING_DECLARED}")
    if problems := [*environment.unworkable(), *map(environment.located, kubeconfigs.problems(environment))]:
        raise InvalidEnvironmentError(problems)
    air_gap.check(environment)
    for warning in (*environment.warnings(), *in_clear.warnings(environment, document["config"])):
        say(f"warning: {warning}")
    for each in certificates.ending_soon(environment):
        say(f"warning: {each.where}: {each.text}")
    if "environment" in document:
        say("note: what Pulumi ESC adds through `environment` was not checked")
    names = ", ".join(entry.name for entry in environment.components)
    print(f"{file}: no mistakes in {names or 'a stack with no component'}")
    return 0
