"""What `status` makes of a backend's history, state and tags. `test_life.py` has the real ones."""

import json
from pathlib import Path

import pytest

from metalfleet.automation import LockedError, RunFailedError
from metalfleet.automation.last_up import last_up, noting_failure

BEGAN, ENDED, LATER = (f"2099-01-01T10:{minute}:00.000Z" for minute in (10, 20, 30))


class Backend:
    stack, project = "dev", Path("/nowhere")

    def __init__(self, result, has_tags=True):
        self.runs = [{"kind": "update", "result": result, "startTime": BEGAN, "endTime": ENDED}]
        self.tags, self.has_tags = {}, has_tags

    def command(self, _, noun, verb, *rest):
        if noun == "history":
            return json.dumps(self.runs)
        if not self.has_tags:
            raise RunFailedError("the current backend does not support stack tags")
        if verb == "set":
            assert len(rest[1].encode()) <= 256
            assert not rest[1].startswith("-")
            self.tags[rest[0]] = rest[1]
        return json.dumps(self.tags)

    def fail(self, error):
        with pytest.raises(type(error)), noting_failure(self):
            raise error

    def last(self, written=ENDED, pending=()):
        return last_up(
            self, self.runs, {"deployment": {"manifest": {"time": written}, "pending_operations": pending}}
        )


@pytest.mark.parametrize(
    ("result", "written", "pending", "state"),
    [
        ("succeeded", ENDED, [], "succeeded"),
        ("failed", ENDED, [], "failed"),
        ("in-progress", LATER, [{}], "under way"),
        ("succeeded", LATER, [{}], "unfinished"),
        ("failed", LATER, [{}], "unfinished"),
        pytest.param("succeeded", LATER, [], "succeeded", id="the state was edited"),
        pytest.param("succeeded", ENDED, [{}], "succeeded", id="an earlier run was killed"),
    ],
)
def test_a_failed_run_is_told_from_one_that_has_not_ended(result, written, pending, state):
    assert Backend(result).last(written, pending).state == state


def test_an_error_is_kept_for_its_own_run_only_and_a_long_one_is_cut():
    backend, error = Backend("failed"), '--flag "é"\n' * 30
    backend.fail(RunFailedError(error * 20))
    assert backend.last().error.startswith(error)
    assert backend.last().error.endswith(" ...")
    backend.fail(RunFailedError(error))
    backend.fail(LockedError("another run holds it"))
    assert backend.last().error == error
    backend.runs[0]["startTime"] = LATER
    assert backend.last().error == ""


def test_a_backend_with_no_tags_loses_only_the_error():
    backend = Backend("failed", has_tags=False)
    backend.fail(RunFailedError("words"))
    assert "its error is in the output of that run" in str(backend.last())
