"""Actions for the tests of `kube.Step`."""

from pathlib import Path

from metalfleet.catalog.failure import Failure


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
