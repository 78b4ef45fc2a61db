"""Keeps Pulumi from replacing a Step.

A replacement would run `create` a second time, with no knowledge of the first one's result, and then the
`delete` of what is still in use.
"""

from metalfleet.base.consequence import RefusalError, refusal
from metalfleet.kube.resources.engine import running_engine
from metalfleet.kube.resources.state import STEP, ResourceRecord

NOT_REPLACEABLE = (
    "a step cannot be replaced, as that would repeat its work and then undo it; "
    "leave it out of `--replace`, or untaint it. A plain `up` repeats a step that failed"
)


def require_first(name: str, stack: str, address: str) -> None:
    """Before `create`. It catches what the program cannot see: a taint, and an inline program's flags.

    Pulumi gives up a replacement whose new copy fails, and keeps the old copy as it was.
    """
    if any(each.address == address and not each.superseded for each in _copies(name, stack)):
        raise RefusalError(refusal(name, NOT_REPLACEABLE))


def is_superseded(name: str) -> bool:
    """Before `delete`. The first release let a Step be replaced, and left the old copy if its `delete` failed."""
    copies = _copies(name, None)
    return any(
        old.superseded and not new.superseded and old.urn == new.urn for old in copies for new in copies
    )


def _copies(name: str, stack: str | None) -> list[ResourceRecord]:
    engine = running_engine()
    return [
        each for each in (engine.state(stack) if engine else ()) if (each.type, each.name) == (STEP, name)
    ]
