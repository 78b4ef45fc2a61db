"""`metalfleet render`"""

import argparse
import sys

from metalfleet.cli.check import arguments as arguments
from metalfleet.cli.options import stack_file
from metalfleet.stacks.rendering import render
from metalfleet.stacks.settings_file import environment_of


def run(options: argparse.Namespace) -> int:
    sys.stdout.writelines(render(environment_of(stack_file(options.stack))))
    return 0
