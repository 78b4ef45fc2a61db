"""What a step of a run is waiting for, told to whoever started Pulumi.

It travels as a line on standard error, so Pulumi keeps it in order with its own events and masks the secrets in it.
"""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple, Self

FOLLOWED = "METALFLEET_FOLLOWED"
"""Set by a caller that reads these lines. Plain `pulumi` would only show them."""
STEP_FAILED = "metalfleet step failed:"
"""A Step's line before its error. Pulumi shows all that a Step says twice: at once, and in its own error."""
_PREFIX = "metalfleet activity: "


class Activity(NamedTuple):
    subject: str = ""
    """Which step, from `subject_of`; or the name of a component."""
    wave: str = ""
    """Such as `wave 2 of 5`."""
    doing: str = ""
    states: Mapping[str, int] = {}
    """How many members of a set are in each state."""

    @classmethod
    def read(cls, line: str) -> Self | None:
        with suppress(ValueError, TypeError):  # Pulumi's masking can leave something that is not JSON.
            if line.startswith(_PREFIX):
                return cls(*json.loads(line.removeprefix(_PREFIX)))
        return None


_current: ContextVar[Activity | None] = ContextVar("activity", default=None)


def subject_of(inputs: Mapping[str, Any]) -> str:
    """Pulumi does not tell a provider a resource's name, so both sides know a step by its inputs."""
    return " ".join(str(inputs.get(key) or "") for key in ("cluster", "name", "what", "namespace", "release"))


@contextmanager
def within(**fields: Any) -> Iterator[None]:
    """What is reported meanwhile has these fields."""
    token = _current.set((_current.get() or Activity())._replace(**fields))
    try:
        yield
    finally:
        _current.reset(token)


def is_followed() -> bool:
    current = _current.get()
    return bool(current and current.subject and os.environ.get(FOLLOWED))


def report(**fields: Any) -> None:
    if is_followed() and (current := _current.get()):
        # One write, since many threads report at once.
        sys.stderr.write(f"{_PREFIX}{json.dumps(current._replace(**fields), ensure_ascii=False)}\n")
        sys.stderr.flush()


def counted(states: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {state}" for state, count in states.items())
