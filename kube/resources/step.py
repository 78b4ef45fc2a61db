"""Work that needs an outside program, as a pulumi-command resource.

The command is `metalfleet step ID`; for a creation, the stack and the Step's address follow.
The function's plan arrives on standard input, and the secrets in that plan through the environment.
"""

import base64
import json
import os
import signal
import textwrap
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import pulumi
from pulumi_command import local

from metalfleet.base.errors import Failure
from metalfleet.base.masking import maskable, scrub
from metalfleet.kube.apply.packed import unpack
from metalfleet.kube.ids import id_of, load
from metalfleet.kube.lifecycle import Settings, settings_for
from metalfleet.kube.resources import launcher, reclaiming, step_copies
from metalfleet.kube.resources.component import After, options
from metalfleet.kube.resources.computed import public_json
from metalfleet.kube.resources.engine import running_engine, stack_name
from metalfleet.kube.resources.flags import not_replaced
from metalfleet.kube.resources.packing import pack, secret_payload
from metalfleet.kube.resources.run import Run
from metalfleet.kube.resources.state import STEP, address
from metalfleet.kube.resources.step_workspace import StepWorkspace

Action = Callable[[Any, StepWorkspace], Mapping[str, str] | None]
"""A function at the top level of its module, whose first parameter is annotated with the type of its plan.

It must be safe to run twice, and to kill at any point.
"""

_OWNER, _SECRETS = "METALFLEET_STEP_OWNER", "METALFLEET_STEP_SECRETS_"
_CHUNK = 100_000
"""Linux refuses a variable of 128 KiB."""
_FIXED = (
    *("create", "update", "interpreter", "dir", "stdin", "environment", "logging", "addPreviousOutputInEnv"),
    *("triggers", "assetPaths", "archivePaths"),
)
"""Every input but `delete`."""


class Step(local.Command):
    """Runs `create` once, and `delete` when the resource is deleted. No change ever runs either.

    A Step with a `delete` saves each new plan for it, and one without keeps its first. Both keep their result,
    which with a `delete` has to fit into an environment variable. A Step cannot be replaced.

    :param owner: Steps of one owner share a `StepWorkspace`, and never run at the same time on one machine.
    :param timeout: Seconds after which the action is stopped.
    """

    def __init__(
        self,
        name: str,
        plan: Settings,
        *,
        owner: pulumi.Input[str],
        timeout: int,
        parent: pulumi.Resource,
        create: Action | None = None,
        delete: Action | None = None,
        after: After = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        public, hidden = pack({"plan": plan.saved(), "timeout": timeout, "name": name})
        variables: pulumi.Output[Any] = pulumi.Output.all(owner, secret_payload({"plan": hidden})).apply(
            lambda both: _variables(*both)
        )
        own = pulumi.ResourceOptions(
            additional_secret_outputs=["stdout"],
            ignore_changes=None if delete else [*_FIXED],
            delete_before_replace=False,
        ).merge(not_replaced(name, STEP, parent, step_copies.NOT_REPLACEABLE))
        place = f"{stack_name()} {address([parent.pulumi_resource_type, STEP], name)}"
        super().__init__(
            name,
            interpreter=_interpreter(),
            create=f"{id_of(create or nothing)} {place}",
            # Without an `update`, a changed plan would run `create` again.
            update=id_of(nothing),
            delete=delete and id_of(delete),
            stdin=public_json(public),
            environment=variables,
            logging=local.Logging.STDERR,
            # An update's output takes the place of the result, so `nothing` has to be given that.
            add_previous_output_in_env=bool(create and delete),
            opts=pulumi.ResourceOptions.merge(options(parent, after, opts), own),
        )

    def secret(self, key: str) -> pulumi.Output[str]:
        """A value that `create` returned."""
        return pulumi.Output.secret(self.stdout.apply(lambda text: str(json.loads(text)[key])))


def nothing(plan: Settings, workspace: StepWorkspace) -> Mapping[str, str]:
    """The action of an update. It repeats the result."""
    return dict(json.loads(os.environ.get("PULUMI_COMMAND_STDOUT") or "{}"))


_WHEN_RECLAIMED: dict[Action, Action] = {}


def when_reclaimed(action: Action) -> Callable[[Action], Action]:
    """Decorates what a reclaim runs in place of that `create`. It records any other Step as done, and runs nothing."""
    return lambda substitute: _WHEN_RECLAIMED.setdefault(action, substitute)


def judge_removal() -> None:
    """For a `delete` that may be the first of a `destroy`: fail if any part of that `destroy` is refused."""
    if (engine := running_engine()) and engine.command.verb == "destroy":
        Run().judge_removal()


def _interpreter() -> list[str]:
    try:
        return launcher.interpreter()
    except Failure as failure:
        raise pulumi.RunError(str(failure)) from None


def _variables(owner: str, secrets: str) -> dict[str, str]:
    packed = base64.b64encode(zlib.compress(secrets.encode())).decode()
    return {_OWNER: owner} | {
        f"{_SECRETS}{n:03}": part for n, part in enumerate(textwrap.wrap(packed, _CHUNK))
    }


def perform(command: str, stdin: str) -> str:
    """Run an action in this process, and return its result as JSON."""
    parts = [os.environ.pop(key) for key in sorted(os.environ) if key.startswith(_SECRETS)]
    if not parts:
        raise Failure("this command is for Pulumi to run; use `pulumi up`")
    hidden = json.loads(zlib.decompress(base64.b64decode("".join(parts)))).get("plan", [])
    given = unpack(stdin, hidden)
    action, *place = command.split(" ", 2)
    if place:
        step_copies.require_first(given["name"], *place)
    elif load(action) is not nothing and step_copies.is_superseded(given["name"]):
        return "{}"

    function = load(action)
    if place and reclaiming.current():
        function = _WHEN_RECLAIMED.get(function, nothing)

    def time_is_up(*_: object) -> None:
        raise TimeLimit

    signal.signal(signal.SIGALRM, time_is_up)
    signal.alarm(given["timeout"])
    try:
        with StepWorkspace(os.environ[_OWNER]) as workspace:
            return json.dumps(function(settings_for(action, 0, given["plan"]), workspace) or {})
    except TimeLimit:
        raise Failure(f"{given['name']} was stopped after {given['timeout']} s; run again to go on") from None
    except Failure as failure:
        raise Failure(scrub(str(failure), maskable(hidden))) from None
    finally:
        signal.alarm(0)


class TimeLimit(BaseException):
    """Not an `Exception`, so that no retry swallows it."""
