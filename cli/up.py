"""`metalfleet up`"""

import argparse
import shlex
import signal

from metalfleet.automation import (
    DeferredError,
    Failure,
    HaltedError,
    LockedError,
    NoSuchStackError,
    RunFailedError,
)
from metalfleet.automation.promotion import staged
from metalfleet.base.console import printable, say
from metalfleet.cli.display import display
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
    stack = staged(*located(options.stack))
    try:
        with display(stack.name) as shown:
            result = stack.up(
                stop_at=stop_at, reviewed=options.reviewed, refresh=options.refresh, on_event=shown.show
            )
    except HaltedError as halt:
        say(printable(str(halt)))
        if halt.review.at_least(LEVELS["refused"]):
            say(f"Change what is refused, then run `{_again(options)}` again.")
        else:
            say(f"To accept these consequences, run `{_again(options, halt.review.fingerprint)}`")
        return GATED
    except (LockedError, NoSuchStackError, DeferredError):
        raise  # Each ends with its own way on.
    except RunFailedError as failure:
        raise Failure(
            f"{failure}\nOnce that is dealt with, run `{_again(options)}` again; it keeps what is done."
        ) from None
    except KeyboardInterrupt:
        say(f"{stack.name}: stopped. Run `{_again(options)}` again to finish the job.")
        raise
    print(f"{result.stack}: {result.summary}")
    return 0


def _again(options: argparse.Namespace, fingerprint: str | None = None) -> str:
    """The command for the next run. A fingerprint that was given is left out: what is still to do has another."""
    words = ["metalfleet", "up", *[options.stack] * bool(options.stack), *["--refresh"] * options.refresh]
    if fingerprint:
        words += ["--reviewed", fingerprint]
    elif options.stop_at:
        words += ["--stop-at", options.stop_at]
    return shlex.join(words)
