"""Compares revisions in a process of its own, since Python can never take the review's fence down again."""

import pickle
import subprocess
import sys
from pathlib import Path

from metalfleet.base.errors import Failure
from metalfleet.base.gc_tuning import raise_gc_threshold
from metalfleet.review import revisions
from metalfleet.review.model import Review


def compare(file: Path, base: str, head: str | None = None) -> Review:
    """Review the stack file as of `head`, by default the working tree, against the revision `base`."""
    # Without -P, a file in the working folder could stand in for a module.
    command = [sys.executable, "-P", "-c", f"import {__name__} as child; child._answer()"]
    done = subprocess.run(command, input=pickle.dumps((file, base, head)), stdout=subprocess.PIPE, check=True)
    if isinstance(answer := pickle.loads(done.stdout), Review):
        return answer
    raise Failure(answer)


def _answer() -> None:
    raise_gc_threshold()
    try:
        answer: Review | str = revisions.compare(*pickle.load(sys.stdin.buffer))
    except Failure as failure:
        answer = str(failure)
    except KeyboardInterrupt:
        answer = "the comparison was interrupted"
    pickle.dump(answer, sys.stdout.buffer)
