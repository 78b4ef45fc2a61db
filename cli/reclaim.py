"""`metalfleet reclaim`"""

import argparse
import signal
import sys

from metalfleet.automation import Event, HaltedError
from metalfleet.automation.reclaim import Reclamation
from metalfleet.base.consequence import Level, lines
from metalfleet.cli.options import add_stack, located
from metalfleet.cli.pairs import pair
from metalfleet.cli.review import GATED
from metalfleet.review.model import Review

_LOST = (
    "A self-managed cluster gets a new `backupKey`, which does not open the backups of earlier pivots. "
    "Pulumi's history, and resources of your own in the program, do not come back."
)
_DIFFERS = (
    "The stack file asks for more than what is there. Reclaim with the file as it was last applied, "
    "and make these edits afterwards."
)


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It asks first. Exit status: 0 done, 4 halted with nothing changed, 1 failure."
    add_stack(parser)
    parser.add_argument(
        "--kubeconfig",
        action="append",
        type=pair,
        default=[],
        metavar="CLUSTER=FILE",
        help="an administrator's login to a self-managed cluster",
    )
    parser.add_argument(
        "--context",
        action="append",
        type=pair,
        default=[],
        metavar="CLUSTER=NAME",
        help="if that file has several",
    )
    parser.add_argument(
        "--reviewed",
        metavar="FINGERPRINT",
        help="ask nothing, if it would take what it showed with this fingerprint",
    )


def run(options: argparse.Namespace) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    reclamation = Reclamation(
        *located(options.stack), kubeconfigs=dict(options.kubeconfig), contexts=dict(options.context)
    )
    review = reclamation.preview()
    if halting := review.at_least(Level.REFUSED):
        return _halt(*lines(halting))
    if halting := review.at_least(Level.DISRUPTIVE):
        return _halt(*lines(halting), _DIFFERS)
    print(
        *lines(review.consequences), *(f"not known yet: {each}" for each in review.unknown), _LOST, sep="\n"
    )
    if not _is_agreed(review, options.reviewed):
        return _halt(f"To take this without being asked, pass --reviewed {review.fingerprint}")
    try:
        reclamation.apply(review, on_event=_show)
    except HaltedError as halt:
        return _halt(str(halt))
    print(
        f"{review.stack}: reclaimed. `metalfleet review` shows any hand edits that the next `up` would undo."
    )
    return 0


def _is_agreed(review: Review, fingerprint: str | None) -> bool:
    if fingerprint or not sys.stdin.isatty():
        return fingerprint == review.fingerprint
    try:
        return (
            input(f"Go on only if the state is lost. Type the stack's name, {review.stack}: ").strip()
            == review.stack
        )
    except EOFError:
        return False


def _halt(*reasons: str) -> int:
    print(*reasons, "Nothing was changed.", sep="\n", file=sys.stderr)
    return GATED


def _show(event: Event) -> None:
    if event.operation == "up" and event.kind in ("failed", "message"):
        print(event, file=sys.stderr, flush=True)
