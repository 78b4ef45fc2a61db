"""`metalfleet promote`"""

import argparse
import json
import re
import signal
from dataclasses import asdict
from functools import partial
from pathlib import Path

from metalfleet.automation.promotion import Promoted, promote
from metalfleet.base.console import printable, say
from metalfleet.base.errors import Failure
from metalfleet.cli.display import Log
from metalfleet.cli.options import LEVELS, is_file, is_stack_name, located
from metalfleet.cli.review import FAILED, GATED
from metalfleet.cli.table import columns
from metalfleet.stacks.project_file import Project
from metalfleet.stacks.promotion_file import stack_names

_MARKER = re.compile(r"<!-- metalfleet stack=([\w.-]+) reviewed=(\w+) -->")


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It asks nothing. Exit status: 0 done, 4 a stack halted or is not healthy, 1 failure."
    parser.add_argument(
        "only", nargs="*", metavar="NAME", help="only these stages, or stacks by name or file"
    )
    parser.add_argument(
        "--reviews",
        type=Path,
        metavar="DIR",
        help="a folder of what `review` printed, a file for each stack; halt at any other consequence",
    )
    parser.add_argument(
        "--reviewed",
        action="append",
        type=_pair,
        default=[],
        metavar="STACK=FINGERPRINT",
        help="the same for one stack; can be repeated",
    )
    parser.add_argument(
        "--stop-at",
        type=str.lower,
        choices=LEVELS,
        help="halt at a consequence of this level or worse; default: disruptive, unless reviews are given",
    )
    parser.add_argument("--force", action="store_true", help="also apply the stacks that no change reached")
    parser.add_argument("--dry-run", action="store_true", help="only say which stacks are pending")
    parser.add_argument("--json", action="store_true", help="print JSON, with nothing cut")


def run(options: argparse.Namespace) -> int:
    # A CI runner ends a job with SIGTERM. Pulumi must get to save its state and give up its lock.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    reviewed = _reviews(options.reviews) | dict(options.reviewed)
    with Log() as log:
        results = promote(
            only=[*map(_name, options.only)],
            reviewed=reviewed if options.reviews or options.reviewed else None,
            stop_at=LEVELS.get(options.stop_at),
            force=options.force,
            dry_run=options.dry_run,
            on_event=log.show,
            on_result=partial(_report, log),
        )
    if options.json:
        print(json.dumps([*map(asdict, results)], indent=2))
    else:
        rows = (
            (each.stage, each.stack, each.state, each.detail.partition("\n")[0][:100]) for each in results
        )
        print(columns([("STAGE", "STACK", "RESULT", ""), *rows]))
    if any(each.state == "failed" for each in results):
        return FAILED
    return GATED if any(each.stops for each in results) else 0


def _name(given: str) -> str:
    """That of a stage, or of a stack of the project here."""
    if not is_file(given) or is_stack_name(given):
        return given
    name, folder = located(given)
    if folder.resolve() != Path.cwd().resolve():
        raise Failure(f"{given} is a stack of the project in {folder}; run this command there")
    return name


def _pair(text: str) -> tuple[str, str]:
    if not (found := re.fullmatch(r"([\w.-]+)=(\w+)", text)):
        raise argparse.ArgumentTypeError("write it as STACK=FINGERPRINT")
    return found[1], found[2]


def _reviews(folder: Path | None) -> dict[str, str]:
    """Only a review's first line counts, as the rest quotes settings. A stack that has gone since is left out."""
    names, found = set(stack_names(Project.at(Path()))), {}
    try:
        for file in sorted(folder.iterdir()) if folder else ():
            if not (marker := _MARKER.match(file.read_text(encoding="utf-8-sig", errors="replace"))):
                raise Failure(f"{file} is not what `metalfleet review` prints; take it out of the folder")
            if marker[1] in names:
                found[marker[1]] = marker[2]
    except OSError as error:
        raise Failure(f"cannot read {error.filename}: {error.strerror}") from None
    return found


def _report(log: Log, result: Promoted) -> None:
    log.end(result.stack, succeeded=result.state in ("applied", "unhealthy"))
    say(printable(f"{result.stack}: {result.state}: {result.detail}"))
