"""Actions for the tests of `kube.Step`."""

import time
from pathlib import Path
from typing import Any
from uuid import uuid4

from metalfleet.base.consequence import refusal
from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.resources.guard import GuardLifecycle
from metalfleet.kube.resources.step import judge_removal


class Plan(Settings):
    log: str
    word: Any = None
    chatter: int = 0


def note(plan: Plan, workspace):
    with Path(plan.log).open("a") as log:
        print(plan.word, file=log)


def look_around(plan: Plan, workspace):
    names = [each.partition("=")[0] for each in workspace.run("env", "-0").split("\0")]
    return {"word": plan.word, "environment": " ".join(names)}


def fail(plan: Plan, workspace):
    raise Failure(f"wrong login {plan.word}")


def hang(plan: Plan, workspace):
    workspace.run("sleep", "600")


def hang_with_a_login(plan: Plan, workspace):
    workspace.run("sh", "-c", 'echo "$0" > "$KUBECONFIG"', plan.word)
    workspace.run("cp", str(workspace.file(plan.word)), plan.log)
    time.sleep(600)


def make(plan: Plan, workspace):
    note(Plan(log=plan.log, word="made"), workspace)
    # More than an environment variable can hold.
    for _ in range(plan.chatter):
        say("still waiting " * 100)
    return {"key": uuid4().hex}


def unmake(plan: Plan, workspace):
    judge_removal()
    note(Plan(log=plan.log, word="unmade"), workspace)


class Flag(Settings):
    flag: str


class RefusesRemoval(GuardLifecycle):
    settings: Flag

    def assess(self, change):
        if change.new is None and Path(change.old.flag).exists():
            yield refusal("the other", "is in use")
