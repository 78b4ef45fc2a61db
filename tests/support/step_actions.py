"""Actions for the tests of `kube.Step`."""

from pathlib import Path
from uuid import uuid4

from metalfleet.base.consequence import refusal
from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.resources.guard import GuardLifecycle
from metalfleet.kube.resources.step import judge_removal


def note(plan, workspace):
    with Path(plan["log"]).open("a") as log:
        print(plan["word"], file=log)


def look_around(plan, workspace):
    names = [each.partition("=")[0] for each in workspace.run("env", "-0").split("\0")]
    return {"word": plan["word"], "environment": " ".join(names)}


def fail(plan, workspace):
    raise Failure(f"wrong login {plan['word']}")


def hang(plan, workspace):
    workspace.run("sleep", "600")


def make(plan, workspace):
    note({**plan, "word": "made"}, workspace)
    # More than an environment variable can hold.
    for _ in range(plan.get("chatter", 0)):
        say("still waiting " * 100)
    return {"key": uuid4().hex}


def unmake(plan, workspace):
    judge_removal()
    note({**plan, "word": "unmade"}, workspace)


class Flag(Settings):
    flag: str


class RefusesRemoval(GuardLifecycle):
    settings: Flag

    def assess(self, change):
        if change.new is None and Path(change.old.flag).exists():
            yield refusal("the other", "is in use")
