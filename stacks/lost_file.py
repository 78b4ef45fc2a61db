"""A stack whose own file is lost, while `Pulumi.yaml` still declares components for it."""

from collections.abc import Iterator

from metalfleet.base.consequence import Consequence, refusal
from metalfleet.kube.lifecycle import Change, Settings
from metalfleet.kube.resources.guard import Guard, GuardLifecycle


class StackFile(Settings):
    keys: list[str] | None
    """Those of ours in the stack's own file. None if it has no `config`."""


def guard_stack_file(keys: list[str] | None) -> Guard:
    return Guard("stack-file", StackFileLifecycle, StackFile(keys=keys), parent=None)


class StackFileLifecycle(GuardLifecycle):
    settings: StackFile

    def assess(self, change: Change[StackFile]) -> Iterator[Consequence]:
        if change.old and change.new and change.old.keys and change.new.keys is None:
            yield refusal(
                "the stack file",
                f"is missing or has lost its `config:`, which held {', '.join(change.old.keys)}. Put it back, or "
                "write `config: {}` to keep only what Pulumi.yaml declares. To remove everything, run `pulumi destroy`",
            )
