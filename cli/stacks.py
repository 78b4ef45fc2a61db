"""`metalfleet stacks`"""

import argparse
import json
from pathlib import Path

from metalfleet.base.errors import Failure
from metalfleet.review.reached import reached
from metalfleet.stacks.project_file import Project
from metalfleet.stacks.promotion_file import Promotion


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--base",
        metavar="GIT_REF",
        help="only those that the changes since branching from this revision reach",
    )
    parser.add_argument("--head", metavar="GIT_REF", help="with --base: take this, not the working tree")
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def run(options: argparse.Namespace) -> int:
    if options.base is not None:
        names = reached(Path(), options.base, options.head)
    elif options.head is not None:
        raise Failure("--head needs --base")
    elif not (names := Promotion.of(Project.at(Path())).stacks):
        raise Failure("there is no Pulumi.STACK.yaml here; run this in the project's folder")
    for line in [json.dumps(names)] if options.json else names:
        print(line)
    return 0
