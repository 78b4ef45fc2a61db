"""`metalfleet reclaim`"""

import argparse
import signal
import sys
from contextlib import suppress

from metalfleet.automation import DeferredError, Event, HaltedError
from metalfleet.automation.reclaim import Reclamation
from metalfleet.base.consequence import Level, lines
from metalfleet.base.errors import Failure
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
_LATER = (
    "They do not answer. Run `metalfleet reclaim` again once one does; until then `up` goes on without them."
)
_UNFINISHED = "The reclaim has not finished. Run `metalfleet reclaim` again, and not `up`."


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It asks first. Exit status: 0 done, 4 halted with nothing changed, 1 failure or a site left out."
    )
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
    if not review.changed:
        return _done(reclamation, review.stack)
    print(
        *lines(review.consequences), *(f"not known yet: {each}" for each in review.unknown), _LOST, sep="\n"
    )
    if reason := _why_not(review, options.reviewed):
        return _halt(f"{reason} To take this without being asked, pass --reviewed {review.fingerprint}")
    try:
        reclamation.apply(review, on_event=_show)
    except HaltedError as halt:
        return _halt(str(halt))
    except DeferredError as waiting:
        if not reclamation.left_out():
            print(waiting, file=sys.stderr)
    except (Failure, KeyboardInterrupt):
        print(_UNFINISHED, file=sys.stderr)
        raise
    return _done(reclamation, review.stack)


def _done(reclamation: Reclamation, stack: str) -> int:
    if sites := reclamation.left_out():
        print(f"{stack}: reclaimed, except for these sites: {', '.join(sites)}.", _LATER, file=sys.stderr)
        return 1
    print(f"{stack}: reclaimed. `metalfleet review` shows any hand edits that the next `up` would undo.")
    return 0


def _why_not(review: Review, fingerprint: str | None) -> str | None:
    """None if the user agrees."""
    if fingerprint:
        return None if fingerprint == review.fingerprint else "This is not what was reviewed."
    if not sys.stdin.isatty():
        return "There is no terminal to ask on."
    with suppress(EOFError):
        typed = input(f"Go on only if the state is lost. Type the stack's name, {review.stack}: ")
        if typed.strip() == review.stack:
            return None
    return "That is not the stack's name."


def _halt(*reasons: str) -> int:
    print(*reasons, "Nothing was changed.", sep="\n", file=sys.stderr)
    return GATED


def _show(event: Event) -> None:
    if event.operation == "up" and event.kind in ("failed", "message"):
        print(event, file=sys.stderr, flush=True)
