"""`metalfleet schema`"""

import argparse
import json

from metalfleet.stacks.schema import schema


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Save it, and start a stack file with `# yaml-language-server: $schema=PATH`."


def run(options: argparse.Namespace) -> int:
    print(json.dumps(schema(), indent=2))
    return 0
