"""Actions for the tests of `kube.Step`."""

from pathlib import Path
from uuid import uuid4

from metalfleet.catalog.console import say
from metalfleet.catalog.failure import Failure
from metalfleet.kube.consequence import refusal
from metalfleet.kube.step import judge_removal


def note(plan, bench):
    with Path(plan["log"]).open("a") as log:
        print(plan["word"], file=log)


def look_around(plan, bench):
    names = [each.partition("=")[0] for each in bench.run("env", "-0").split("\0")]
    return {"word": plan["word"], "environment": " ".join(names)}


def fail(plan, bench):
    raise Failure(f"wrong login {plan['word']}")


def hang(plan, bench):
    bench.run("sleep", "600")


def make(plan, bench):
    note({**plan, "word": "made"}, bench)
    # More than an environment variable can hold.
    for _ in range(plan.get("chatter", 0)):
        say("still waiting " * 100)
    return {"key": uuid4().hex}


def unmake(plan, bench):
    judge_removal()
    note({**plan, "word": "unmade"}, bench)


def refuse_removal(old, new, api):
    if new is None and Path(old["flag"]).exists():
        yield refusal("the other", "is in use")
