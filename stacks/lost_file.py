"""A stack whose own file is lost, while `Pulumi.yaml` still declares components for it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from metalfleet.base.consequence import Consequence, refusal
from metalfleet.kube.resources.guard import Guard, Settings

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


def guard_stack_file(keys: list[str] | None) -> Guard:
    """`keys` are those of ours in the stack's own file. None if it has no `config`."""
    return Guard("stack-file", parent=None, assess=lost, settings={"keys": keys})


def lost(old: Settings | None, new: Settings | None, api: "Api | None") -> Iterator[Consequence]:
    if old and new and old["keys"] and new["keys"] is None:
        yield refusal(
            "the stack file",
            f"is missing or has lost its `config:`, which held {', '.join(old['keys'])}. Put it back, or write "
            "`config: {}` to keep only what Pulumi.yaml declares. To remove everything, run `pulumi destroy`",
        )
