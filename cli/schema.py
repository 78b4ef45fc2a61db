"""`metalfleet schema`"""

import argparse
import json

from metalfleet.stacks.reference import reference
from metalfleet.stacks.schema import partial, schema


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Save it, and start a stack file with `# yaml-language-server: $schema=PATH`."
    parser.add_argument("--markdown", action="store_true", help="print it as a reference for people")
    parser.add_argument(
        "--partial", action="store_true", help="for shared files, and stacks that include them"
    )


def run(options: argparse.Namespace) -> int:
    document = partial(schema()) if options.partial else schema()
    print(reference() if options.markdown else json.dumps(document, indent=2))
    return 0
