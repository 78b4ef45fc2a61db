"""`metalfleet review`"""

import argparse
import sys

from metalfleet.automation import Failure, Level, Review, markdown
from metalfleet.automation.promotion import staged
from metalfleet.cli.options import LEVELS, add_stack, located, stack_file
from metalfleet.review.revisions import compare, stack_name

UNCHANGED, FAILED, CHANGED, GATED = 0, 1, 3, 4
"""2 is a mistake in the command line, which must not pass for changes."""


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 no changes, 3 changes, 4 refused or --fail-on reached, 1 failure."
    add_stack(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, with nothing cut")
    parser.add_argument(
        "--fail-on", type=str.lower, choices=LEVELS, default="refused", help="exit 4 at this level or worse"
    )
    how = parser.add_mutually_exclusive_group()
    how.add_argument(
        "--base", metavar="GIT_REF", help="compare with this revision; needs no cluster or state"
    )
    how.add_argument("--refresh", action="store_true", help="include the repair of hand edits")
    how.add_argument("--destroy", action="store_true", help="review `pulumi destroy`")
    parser.add_argument("--head", metavar="GIT_REF", help="with --base: review this, not the working tree")


def run(options: argparse.Namespace) -> int:
    if options.head is not None and options.base is None:
        raise Failure("--head needs --base")
    file = stack_file(options.stack)
    try:
        if options.base is not None:
            review = compare(file, options.base, options.head)
        else:
            review = staged(*located(options.stack)).preview(refresh=options.refresh, destroy=options.destroy)
    except Failure as failure:
        # A pull request must not keep showing the review of an earlier commit.
        print(failure, file=sys.stderr)
        review = Review(stack_name(file), error=str(failure), base=options.base)
    print(review.as_json() if options.json else markdown(review).rstrip("\n"))
    return _exit_status(review, LEVELS[options.fail_on])


def _exit_status(review: Review, gate: Level) -> int:
    if review.error is not None:
        return FAILED
    return GATED if review.at_least(gate) else CHANGED if review.changed else UNCHANGED
