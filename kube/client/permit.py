"""How whoever started Pulumi tells the providers to stop.

Pulumi lets an operation under way run to its end, and one operation may write a thousand hosts. So the caller
holds a lock on a file for as long as it wants the run. The kernel lifts the lock if the caller is killed.
"""

import fcntl
import os
import tempfile
from pathlib import Path

from metalfleet.base.errors import Failure

VARIABLE = "METALFLEET_PERMIT"


class Permit:
    def __init__(self) -> None:
        self._file = tempfile.NamedTemporaryFile(prefix="metalfleet-permit-")  # noqa: SIM115
        fcntl.flock(self._file, fcntl.LOCK_EX)
        self.variables = {VARIABLE: self._file.name}

    def withdraw(self) -> None:
        self._file.close()


def require() -> None:
    """Fail if the run had a permit and has lost it."""
    if not (file := os.environ.get(VARIABLE)):
        return
    try:
        with Path(file).open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return
    except FileNotFoundError:
        pass
    raise Failure("the run was stopped; the next `up` finishes the job")
