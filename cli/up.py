"""`metalfleet up`"""

import argparse
import signal
import sys

from metalfleet.automation import Event, HaltedError
from metalfleet.automation.promotion import staged
from metalfleet.cli.options import LEVELS, add_stack, located
from metalfleet.cli.review import GATED


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It asks nothing. Exit status: 0 done, 4 halted with nothing changed, 1 failure."
    add_stack(parser)
    parser.add_argument(
        "--reviewed", metavar="FINGERPRINT", help="halt unless the consequences are a review's"
    )
    parser.add_argument(
        "--stop-at",
        type=str.lower,
        choices=LEVELS,
        help="halt at a consequence of this level or worse; default: disruptive, unless --reviewed is given",
    )
    parser.add_argument("--refresh", action="store_true", help="also repair hand edits")


def run(options: argparse.Namespace) -> int:
    # A CI runner ends a job with SIGTERM. Pulumi must get to save its state and give up its lock.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stop_at = LEVELS.get(options.stop_at)
    try:
        result = staged(*located(options.stack)).up(
            stop_at=stop_at, reviewed=options.reviewed, refresh=options.refresh, on_event=show
        )
    except HaltedError as halt:
        print(halt, file=sys.stderr)
        if not halt.review.at_least(LEVELS["refused"]):
            print(
                f"To accept these consequences, pass only --reviewed {halt.review.fingerprint}",
                file=sys.stderr,
            )
        return GATED
    print(f"{result.stack}: {result.summary}")
    return 0


def show(event: Event) -> None:
    if event.operation == "up":
        print(event, file=sys.stderr, flush=True)
