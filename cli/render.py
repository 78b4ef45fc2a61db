"""`metalfleet render`"""

import argparse
import sys

from metalfleet.cli.check import arguments as arguments
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.rendering import render


def run(options: argparse.Namespace) -> int:
    sys.stdout.writelines(render(Environment.from_file(options.file)))
    return 0
