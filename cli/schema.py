"""`metalfleet schema`"""

import argparse
import json

from metalfleet.stacks.reference import reference
from metalfleet.stacks.schema import schema


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Save it, and start a stack file with `# yaml-language-server: $schema=PATH`."
    parser.add_argument("--markdown", action="store_true", help="print it as a reference for people")


def run(options: argparse.Namespace) -> int:
    print(reference() if options.markdown else json.dumps(schema(), indent=2))
    return 0
