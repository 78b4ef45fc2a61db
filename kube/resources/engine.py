"""The `pulumi` command that started this process.

Pulumi shows a provider one resource at a time, and tells neither it nor the program what else a command
deletes or replaces. The command line and the stack's state do.
"""

import json
import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import psutil
import pulumi

from metalfleet.base.errors import Failure
from metalfleet.base.masking import MASK
from metalfleet.base.versions import numbers
from metalfleet.kube.apply.set_state import Inputs
from metalfleet.kube.resources.command_line import OPTION_PREFIX, CommandLine
from metalfleet.kube.resources.state import ResourceRecord, resources_in, saved

_SELF_MANAGED = "organization"
"""What a backend without organisations calls its only one."""
_FIRST_WITH_OPTION_VARIABLES = (3, 208)


@dataclass(frozen=True)
class Engine:
    program: str
    folder: str
    command: CommandLine

    def state(self, stack: str | None, *, secrets: bool = False) -> list[ResourceRecord]:
        """The stack's resources now. Secrets read as `MASK` unless asked for, or if they cannot be decrypted.

        :param stack: Its name, in case the command line has none. Failing both, it is the selected stack.
        """
        stack = self.command.stack or stack
        flags = ["--non-interactive", *["--show-secrets"] * secrets, *([f"--stack={stack}"] if stack else [])]
        result = subprocess.run(
            [self.program, "stack", "export", *flags],
            cwd=self.folder,
            env=_without_options(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if result.returncode == 0:
            return [saved(each) for each in resources_in(json.loads(result.stdout))]
        if secrets:
            return self.state(stack)  # A passphrase that was typed at Pulumi's prompt is not passed on.
        raise Failure(
            "cannot read the stack's state, and so cannot tell what this run deletes or replaces; run again "
            f"with `--stack NAME`. `pulumi stack export` said: {result.stderr.decode(errors='replace').strip()}"
        )


@cache
def running_engine() -> Engine | None:
    """None where Pulumi did not start this process: under mocks, and in an inline Automation API program."""
    with suppress(psutil.Error, PermissionError):
        process: psutil.Process | None = psutil.Process()
        while process and (process := process.parent()):
            name = process.name()
            if name.startswith("pulumi") and not name.startswith(("pulumi-language", "pulumi-resource")):
                command = CommandLine.parse(process.cmdline()[1:], option_variables(process.exe()))
                return Engine(process.exe(), process.cwd(), command)
    return None


def option_variables(program: str) -> dict[str, str]:
    """The variables that this `pulumi` takes for flags. An older one ignores them, and so must we."""
    found = {key: value for key, value in os.environ.items() if key.startswith(OPTION_PREFIX)}
    if not found:
        return {}
    version = subprocess.check_output([program, "version"], env=_without_options(), text=True)
    return found if numbers(version.strip()) >= _FIRST_WITH_OPTION_VARIABLES else {}


def _without_options() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if not key.startswith(OPTION_PREFIX)}


def stack_name() -> str:
    """That of the running program, as `--stack` takes it."""
    organization, stack = pulumi.get_organization(), pulumi.get_stack()
    return (
        stack if organization in (None, _SELF_MANAGED) else f"{organization}/{pulumi.get_project()}/{stack}"
    )


def decrypted(inputs: Inputs, *keys: str) -> Inputs:
    """The same inputs from `Engine.state`, if none of those keys was withheld."""
    if any(inputs.get(key) == MASK for key in keys):
        raise Failure(
            "cannot judge this run without the secrets in the stack's state. A passphrase that is typed at "
            "the prompt does not reach metalfleet; set PULUMI_CONFIG_PASSPHRASE or PULUMI_CONFIG_PASSPHRASE_FILE"
        )
    return inputs


@cache
def saved_resources() -> list[ResourceRecord]:
    """For a program: the state before this run, without secrets. Empty where it cannot be read."""
    with suppress(Failure):
        if engine := running_engine():
            return [each for each in engine.state(None) if not each.superseded]
    return []
