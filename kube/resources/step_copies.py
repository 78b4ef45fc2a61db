"""Keeps Pulumi from replacing a Step.

A replacement would run `create` a second time, with no knowledge of the first one's result, and then the
`delete` of what is still in use.
"""

from collections.abc import Sequence

import pulumi

from metalfleet.base.consequence import RefusalError, refusal
from metalfleet.kube.resources.engine import running_engine
from metalfleet.kube.resources.provider import program_error
from metalfleet.kube.resources.state import STEP, ResourceRecord


def _refusal(name: str) -> RefusalError:
    reason = (
        "a step cannot be replaced, as that would repeat its work and then undo it; "
        "leave it out of `--replace`, or untaint it. A plain `up` repeats a step that failed"
    )
    return RefusalError(refusal(name, reason))


def not_replaced(name: str, parent: pulumi.Resource) -> pulumi.Input[Sequence[pulumi.Resource]]:
    """For `depends_on`. It fails the program, in a preview too, if the command line asks for a replacement."""
    if not ((engine := running_engine()) and engine.command.replaces):
        return []

    async def verify(name: str) -> list[pulumi.Resource]:
        if engine.command.replaces_urn(str(await pulumi.create_urn(name, STEP, parent).future())):
            raise program_error(_refusal(name))
        return []

    return pulumi.Output.from_input(name).apply(verify)


def require_first(name: str, stack: str, address: str) -> None:
    """Before `create`. It catches what the program cannot see: a taint, and an inline program's flags.

    Pulumi gives up a replacement whose new copy fails, and keeps the old copy as it was.
    """
    if any(each.address == address and not each.superseded for each in _copies(name, stack)):
        raise _refusal(name)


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
