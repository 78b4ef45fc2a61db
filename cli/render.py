"""`metalfleet render`"""

import argparse
import sys

from metalfleet.cli.check import arguments as arguments
from metalfleet.cli.options import stack_file
from metalfleet.stacks.environment import InvalidEnvironmentError
from metalfleet.stacks.rendering import render
from metalfleet.stacks.settings_file import environment_of


def run(options: argparse.Namespace) -> int:
    environment = environment_of(stack_file(options.stack))
    if problems := [*environment.unworkable()]:
        raise InvalidEnvironmentError(problems)
    sys.stdout.writelines(render(environment))
    return 0
