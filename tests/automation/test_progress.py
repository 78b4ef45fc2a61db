"""From Pulumi's events to what `metalfleet up` draws, with no engine."""

import io
import re
import subprocess
import sys
from contextlib import redirect_stderr

import pytest

from metalfleet.automation import RunFailedError
from metalfleet.automation.events import Translator
from metalfleet.automation.runner import Runner, Watch
from metalfleet.base import activity
from metalfleet.cli.board import Board, duration
from metalfleet.cli.display import Log, Terminal, display
from metalfleet.kube.apply.lifecycle import State
from metalfleet.kube.apply.readiness import Progress
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.resources.state import IDENTITY, OBJECT_SET, STEP, WAIT


def resource(type_, name, parent=None, **inputs):
    urn = f"urn:pulumi:dev::p::{type_}::{name}"
    return {
        "urn": urn,
        "type": type_,
        "parent": parent["urn"] if parent else "",
        "inputs": inputs,
        "custom": bool(inputs),
    }


ROOT = resource("pulumi:pulumi:Stack", "p-dev")
METAL, FLEET = resource("m:index:Metal", "metal", ROOT), resource("m:index:Fleet", "fleet", ROOT)
EDGE = resource("metalfleet:kube:Cluster", "edge", ROOT)
ACCESS = resource(IDENTITY, "edge", EDGE, cluster="edge")
HOSTS = resource(OBJECT_SET, "metal-hosts", METAL, cluster="mgmt")
HOSTS["inputs"]["name"] = "metal-hosts"
HUB = resource(WAIT, "fleet-hub", FLEET, cluster="edge", what="the hub")


class Run:
    """Plays the engine. What is reported within `step` takes the way that it does in a provider."""

    def __init__(self, show, *foreseen):
        self.show, self.translator, self.operation = show, Translator("dev", str.strip), "preview"
        for each in (ROOT, METAL, FLEET, EDGE):
            self.emit("resourcePreEvent", each, "same")
        for each in foreseen:
            self.emit("resourcePreEvent", each)
        self.operation = "up"

    def send(self, event):
        for each in self.translator.events(self.operation, event):
            self.show(each)

    def emit(self, key, step, op="update"):
        self.send({key: {"metadata": {"urn": step["urn"], "op": op, "new": step}}})

    def say(self, message, severity="info#err", urn=""):
        self.send({"diagnosticEvent": {"severity": severity, "message": message, "urn": urn}})

    def step(self, step, work, **fields):
        with (
            redirect_stderr(io.StringIO()) as said,
            activity.within(subject=activity.subject_of(step["inputs"]), **fields),
        ):
            work()
        return said.getvalue().splitlines()

    def report(self, step, **fields):
        [line] = self.step(step, lambda: activity.report(**fields))
        self.say(line)


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture(autouse=True)
def _followed(monkeypatch):
    monkeypatch.setenv(activity.FOLLOWED, "true")


def shown(board):
    return {line.component: (line.phase, line.text) for line in board.lines()}


def test_a_line_has_the_counts_the_wave_the_time_and_what_is_awaited():
    board = Board(clock := Clock())
    run = Run(board.take, HOSTS)
    assert shown(board) == {}
    run.emit("resourcePreEvent", HOSTS)
    assert shown(board) == {"metal": ("running", "applying hosts")}
    looks = iter(
        [{"a": State("inspecting"), "b": State("available", done=True)}, {"a": State("available", done=True)}]
    )
    first, last = run.step(
        HOSTS, Progress("metal-hosts", "ab", lambda _: next(looks)).wait, wave="wave 2 of 5"
    )
    run.say(first)
    clock.now = 75
    assert [*board.lines()] == [
        ("metal", "running", 75, "1 inspecting, 1 available; waiting for hosts", "wave 2 of 5")
    ]
    run.emit("resOutputsEvent", HOSTS)
    run.say(last)
    run.report(HOSTS, wave="wave 3 of 5", states={"available": 3})
    clock.now = 500
    assert [*board.lines()] == [("metal", "done", 75, "done; hosts: 5 available", "")]


def test_a_wait_gives_its_reason_at_once_and_only_to_a_caller_that_follows(monkeypatch):
    def wait():
        reasons = ["no pod is ready\nand more"] * 2

        def probe():
            if reasons:
                raise Pending(reasons.pop())

        until("the hub", 60, probe)

    run = Run((board := Board()).take)
    run.emit("resourcePreEvent", HUB)
    [line] = run.step(HUB, wait)
    run.say(line)
    assert shown(board) == {"fleet": ("running", "waiting for the hub: no pod is ready")}
    monkeypatch.delenv(activity.FOLLOWED)
    assert run.step(HUB, wait) == []


def test_a_component_that_has_not_begun_says_what_it_waits_for_and_one_that_needs_nothing_is_done():
    run = Run((board := Board()).take, ACCESS, HUB, HOSTS)
    run.emit("resourcePreEvent", ACCESS)
    assert shown(board)["fleet"] == ("queued", "waiting for cluster edge")
    run.emit("resOutputsEvent", ACCESS)
    assert shown(board)["fleet"] == ("queued", "waiting for the hub")
    run.emit("resourcePreEvent", HUB, "same")
    assert shown(board)["fleet"] == ("done", "nothing to change")
    assert shown(board)["metal"] == ("queued", "next: applying hosts")
    board.end(succeeded=False)
    assert shown(board)["metal"] == ("stopped", "not begun")


def test_a_log_has_plain_lines_for_each_wave_and_a_reminder_but_no_flood_and_no_error(capsys):
    log = Log(clock := Clock())
    run = Run(log.show, HOSTS)
    run.emit("resourcePreEvent", HOSTS)
    for clock.now in range(100):
        run.report(
            HOSTS,
            wave=f"wave {1 + (clock.now >= 5)} of 2",
            doing="waiting for n1",
            states={"on": min(clock.now, 9)},
        )
        log.flush()
    run.say("n2 stays\x1b[2J")
    run.emit("resOpFailedEvent", HOSTS)
    run.say("the BMC is on fire", "error")
    log.end("dev", succeeded=False)
    assert capsys.readouterr().err.splitlines() == [
        "dev: metal (0s): wave 1 of 2: 0 on; waiting for n1",
        "dev: metal (5s): wave 2 of 2: 5 on; waiting for n1",
        "dev: metal (15s): wave 2 of 2: 9 on; waiting for n1",
        "dev: metal (1m15s): wave 2 of 2: 9 on; waiting for n1",
        "dev: n2 stays\\x1b[2J",
        "dev: metal (1m39s): failed while waiting for n1: 9 on",
    ]


def test_a_component_that_rolls_whole_clusters_has_its_wave_and_a_short_queue_is_no_news(capsys):
    run = Run((log := Log(Clock())).show, HOSTS, HUB)
    with redirect_stderr(io.StringIO()) as said, activity.within(subject="fleet"):
        activity.report(wave="wave 1 of 2")
    run.say(said.getvalue())
    log.flush()
    assert capsys.readouterr().err == "dev: fleet: wave 1 of 2: waiting for the hub\n"


def test_what_a_step_says_is_kept_but_its_error_is_left_for_the_end(capsys, tmp_path):
    log, step = Log(Clock()), resource(STEP, "metal-pivot", METAL, create="move")
    run = Run(log.show)
    run.emit("resourcePreEvent", step)
    said = [
        "a backup is in /b",
        "waiting for the move (10 s): 3 left",
        activity.STEP_FAILED,
        "it broke",
        "mend it",
    ]
    for line in said:
        run.say(line, urn=step["urn"])
    run.emit("resOpFailedEvent", step)
    assert capsys.readouterr().err.splitlines() == [
        "dev: a backup is in /b",
        "dev: metal (0s): failed while waiting for the move (10 s): 3 left",
    ]
    error = {"severity": "error", "message": "\n".join(['exit status 1: running "move":', *said])}
    assert Runner(tmp_path, "dev", {})._errors([{"diagnosticEvent": error}], "") == [
        ("", "it broke\nmend it")
    ]


class Screen(io.StringIO):
    def isatty(self):
        return True

    def frame(self):
        """The last that was drawn, without colours."""
        return re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", self.getvalue().rpartition("\x1b[2K")[2]).splitlines()


@pytest.fixture
def screen(monkeypatch):
    for key, value in {"TERM": "xterm", "CI": "", "COLUMNS": "100", "LINES": "6"}.items():
        monkeypatch.setenv(key, value)
    return Screen()


def test_a_terminal_reads_no_text_as_markup_or_as_a_command(screen):
    text = "[bold]x[/red] :fire: \x1b]0;title\x07"
    with redirect_stderr(screen), display("dev") as terminal:
        run = Run(terminal.show, HUB)
        run.emit("resourcePreEvent", HUB)
        run.report(HUB, doing=text)
        run.say(text)
        run.emit("resOpFailedEvent", HUB)
    escaped = r"[bold]x[/red] :fire: \x1b]0;title\x07"
    assert [each.split(None, 3)[3] for each in screen.frame()] == [f"failed while {escaped}"]
    assert f"{escaped}\n" in screen.getvalue()
    assert "\x1b]" not in screen.getvalue()


def test_a_small_terminal_has_one_line_for_each_component_and_keeps_those_at_work(screen, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    components = [resource("m:index:Site", f"site-{number}", ROOT) for number in range(9)]
    steps = [resource(WAIT, f"w{n}", each, what=f"{n} long " * 20) for n, each in enumerate(components)]
    with redirect_stderr(screen), display("dev") as terminal:
        run = Run(terminal.show, *components, *steps)
        run.emit("resourcePreEvent", steps[8])
        terminal._live.refresh()
        frame = screen.frame()
    assert "0 of 9 done" in frame[0]
    assert [line[2:8] for line in frame[1:]] == ["site-0", "site-1", "site-8"]
    assert max(map(len, frame)) == 40


@pytest.mark.parametrize(
    ("variables", "sort"), [({}, Terminal), ({"CI": "true"}, Log), ({"TERM": "dumb"}, Log)]
)
def test_only_a_terminal_that_somebody_watches_is_drawn_on(screen, monkeypatch, variables, sort):
    for key, value in variables.items():
        monkeypatch.setenv(key, value)
    with redirect_stderr(screen):
        assert type(display("dev")) is sort


def test_a_log_does_not_load_the_library_that_draws():
    code = "import sys, metalfleet.cli.up as up; up.display('dev'); print('rich' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def test_durations():
    assert [*map(duration, (9.9, 61, 3725))] == ["9s", "1m01s", "1h02m"]


def test_a_pulumi_that_is_killed_gives_one_line_and_not_all_its_output(tmp_path):
    (program := tmp_path / "pulumi").write_text("#!/bin/sh\necho Updating; kill -9 $$\n")
    program.chmod(0o755)
    with pytest.raises(RunFailedError, match=r"^pulumi was killed by signal 9; `metalfleet recover`[^\n]*$"):
        Runner(tmp_path, "dev", {"PATH": str(tmp_path)}).operation("up", watch=Watch()).checked()
