"""The order of stacks, which of them a change reaches, and where a promotion stops."""

import json
import re
import threading
from pathlib import Path

import pytest
import yaml

from metalfleet.automation import Failure, Result, Row, RunFailedError, Stack, Status, promote
from metalfleet.automation.project import ensure_project
from metalfleet.automation.promotion import staged
from metalfleet.automation.runner import Runner
from metalfleet.cli.main import main
from metalfleet.kube.objects import Ref
from metalfleet.review.reached import reached
from metalfleet.stacks.project_file import Project
from metalfleet.stacks.promotion_file import Promotion
from support.project import write_stack_file
from support.reviews import Repository
from support.settings import on

ORDER = "stages:\n  - dev\n  - {name: sites, stacks: [edge-*]}\n  - edge-1\nmanual: [lab]\n"
ALL = ["dev", "edge-2", "edge-10", "edge-1"]


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


def touch(name):
    with Path(name).open("a") as file:
        file.write("\n# edited\n")


@pytest.fixture
def estate(tmp_path, monkeypatch):
    repository = Repository(tmp_path)
    monkeypatch.chdir(tmp_path)
    ensure_project(tmp_path)
    write("promotion.yaml", f"{ORDER}inputs: [data]")
    write("shared/base.yaml", "config: {}")
    write("shared/edge.yaml", "config: {include: [base.yaml], bareMetal: {hosts: racks}}")
    write("Pulumi.dev.yaml", "config: {include: [shared/base.yaml]}")
    write("Pulumi.lab.yaml", "config: {clusters: {a: {stack: organization/metalfleet/dev}}}")
    for name in ALL[1:]:
        write(f"Pulumi.{name}.yaml", "config: {include: [shared/edge.yaml]}")
    for name in ("README.md", "shared/racks/r1.csv", "data/x.json"):
        write(name, "")
    repository.commit()
    return repository


class Backend:
    """Plays the three things that a promotion asks of a stack."""

    def __init__(self, monkeypatch):
        self.messages, self.failing, self.sick, self.applied = {}, set(), set(), []
        monkeypatch.setattr(Stack, "last_message", lambda stack: self.messages.get(stack.name))
        monkeypatch.setattr(Stack, "up", lambda stack, message, **_: self.up(stack.name, message))
        monkeypatch.setattr(Stack, "status", lambda stack: self.status(stack.name))

    def up(self, name, message):
        self.applied.append(name)
        self.messages[name] = None if name in self.failing else message
        if name in self.failing:
            raise RunFailedError("it broke")
        return Result(name, {})

    def status(self, name):
        return Status(name, (Row("hosts", problems={"n1": "is down"} if name in self.sick else {}),))

    def run(self, **options):
        self.applied = []
        self.stopped = {each.stack: each.state for each in promote(**options) if each.stops}
        return self.applied


@pytest.fixture
def backend(estate, monkeypatch):
    backend = Backend(monkeypatch)
    assert backend.run() == ALL
    return backend


@pytest.mark.parametrize(
    ("file", "stacks"),
    [
        ("README.md", []),
        ("promotion.yaml", []),
        ("Pulumi.edge-2.yaml", ["edge-2"]),
        ("Pulumi.dev.yaml", ["dev", "lab"]),
        ("shared/edge.yaml", ALL[1:]),
        ("shared/racks/r1.csv", ALL[1:]),
        ("shared/racks/new.csv", ALL[1:]),
        *(
            (name, [*ALL, "lab"])
            for name in ("shared/base.yaml", "Pulumi.yaml", "lib.py", "requirements.txt", "data/x.json")
        ),
    ],
)
def test_a_review_and_a_promotion_agree_on_what_a_change_reaches(backend, file, stacks):
    touch(file)
    assert reached(Path(), "HEAD") == stacks
    assert backend.run() == [name for name in stacks if name != "lab"]
    assert backend.run() == []


def test_a_deleted_shared_file_reaches_its_stacks_and_what_main_did_since_reaches_none(estate):
    start = estate.commit()
    touch("Pulumi.dev.yaml")
    ahead = estate.commit()
    estate.git("checkout", "--quiet", start)
    Path("shared/edge.yaml").unlink()
    assert reached(Path(), ahead, estate.commit()) == ALL[1:]
    with pytest.raises(Failure, match="no commit that nowhere shares"):
        reached(Path(), "nowhere")


def test_a_change_that_stopped_is_not_lost_behind_a_later_one(backend):
    touch("shared/base.yaml")
    backend.failing = {"edge-2"}
    assert (backend.run(), backend.stopped) == (["dev", "edge-2"], {"edge-2": "failed"})
    backend.failing = set()
    touch("Pulumi.dev.yaml")
    assert backend.run() == ALL


@pytest.mark.parametrize("sick", ["dev", "edge-2"])
def test_running_again_does_not_get_past_an_unhealthy_stack(backend, sick):
    touch("shared/base.yaml")
    backend.sick = {sick}
    done = ALL.index(sick) + 1
    assert (backend.run(), backend.stopped) == (ALL[:done], {sick: "unhealthy"})
    assert (backend.run(), backend.stopped) == ([], {sick: "unhealthy"})
    backend.sick = set()
    assert backend.run() == ALL[done:]


@pytest.mark.parametrize("sick", ["dev", "edge-2"])
def test_nor_does_it_where_the_change_is_written_in_each_stacks_own_file(backend, sick):
    touch(f"Pulumi.{sick}.yaml")
    touch("Pulumi.edge-10.yaml")
    backend.sick = {sick}
    assert (backend.run(), backend.stopped) == ([sick], {sick: "unhealthy"})
    touch("Pulumi.edge-10.yaml")
    assert (backend.run(), backend.stopped) == ([], {sick: "unhealthy"})
    backend.sick = set()
    assert backend.run() == ["edge-10"]
    backend.sick = {sick}
    touch("Pulumi.edge-10.yaml")
    assert backend.run() == ["edge-10"]


def test_a_stack_that_read_old_outputs_is_applied_again(backend):
    assert backend.run(only=["lab"]) == ["lab"]
    touch("Pulumi.dev.yaml")
    assert [backend.run(only=["lab"]), backend.run()] == [["lab"], ["dev"]]
    assert [backend.run(only=["lab"]), backend.run(only=["lab"])] == [["lab"], []]
    touch("Pulumi.dev.yaml")
    assert [backend.run(only=["dev", "lab"]), backend.run(only=["lab"])] == [["dev", "lab"], []]


def test_a_stage_runs_so_many_at_once_and_a_failure_lets_only_those_finish(backend, monkeypatch):
    write("promotion.yaml", "{stages: [{name: sites, stacks: [edge-*], parallel: 2}, dev], manual: [lab]}")
    both, stopped, up = threading.Barrier(2, timeout=30), threading.Event(), backend.up

    def together(name, message):
        both.wait()
        assert name == "edge-1" or stopped.wait(30)
        return up(name, message)

    monkeypatch.setattr(backend, "up", together)
    backend.failing = {"edge-1"}
    results = promote(force=True, on_result=lambda _: stopped.set())
    assert [each.state for each in results] == ["failed", "applied", "pending", "pending"]


def test_an_unforeseen_error_stops_the_stage_too(backend, monkeypatch):
    monkeypatch.setattr(backend, "status", lambda name: {}[name])
    with pytest.raises(KeyError):
        backend.run(force=True, only=["sites"])
    assert backend.applied == ["edge-2"]


def test_a_program_outside_the_projects_folder_reaches_every_stack(estate, monkeypatch):
    write("program/__main__.py", "")
    write("project/Pulumi.yaml", "{name: metalfleet, runtime: python, main: ../program}")
    write("project/Pulumi.dev.yaml", "config: {}")
    estate.commit()
    monkeypatch.chdir("project")
    backend = Backend(monkeypatch)
    assert [backend.run(), backend.run()] == [["dev"], []]
    touch("../program/__main__.py")
    assert [reached(Path(), "HEAD"), backend.run()] == [["dev"], ["dev"]]


@pytest.mark.parametrize(
    ("since", "written", "pending", "message"),
    [
        ([], "13:00:01.123456789+01:00", [], "done"),
        ([], "12:05:00Z", [], None),
        ([], "12:00:01Z", [{"type": "updating"}], None),
        ([{"kind": "refresh", "result": "succeeded"}], "12:00:01Z", [], None),
        ([{"kind": "update", "result": "failed"}], "12:00:01Z", [], None),
    ],
)
def test_a_run_that_was_killed_and_left_no_history_is_noticed(
    estate, monkeypatch, since, written, pending, message
):
    last = {"kind": "update", "result": "succeeded", "message": "done", "endTime": "2027-01-01T12:00:00.000Z"}
    deployment = {
        "manifest": {"time": f"2027-01-01T{written}"},
        "resources": [{"urn": "urn:pulumi:dev::metalfleet::a:b:C::d", "type": "a:b:C"}],
        "pending_operations": pending,
    }
    answers = {"history": [*since, last], "export": {"deployment": deployment}}
    monkeypatch.setattr(Runner, "command", lambda _, *words: json.dumps(answers[words[1]]))
    assert Stack("dev").last_message() == message


def test_an_unhealthy_stack_does_not_hold_back_a_change_that_it_has_no_part_in(backend):
    backend.sick = {"dev"}
    touch("shared/edge.yaml")
    assert (backend.run(), backend.stopped) == (ALL[1:], {})


def test_a_selection_a_dry_run_and_settings_from_elsewhere(backend):
    assert backend.run(force=True, dry_run=True) == []
    assert backend.run(force=True, only=["lab", "sites"]) == ["edge-2", "edge-10", "lab"]
    write("Pulumi.dev.yaml", "environment: [shared]\nconfig: {}")
    assert [backend.run(), backend.run()] == [["dev"], ["dev"]]
    with pytest.raises(Failure, match="did you mean sites"):
        promote(only=["site"])
    Path("promotion.yaml").unlink()
    with pytest.raises(Failure, match="several stacks and no order"):
        promote()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: stages: is required"),
        ("stages: [dev, edge-*]", "no stage has lab; add each to one, or to `manual`"),
        (ORDER.replace("- dev", "- deb"), "line 2: stages[0].stacks[0]: no stack's file matches deb; did you mean dev?"),
        (ORDER.replace("[lab]", "[lab, dev]"), "line 5: manual[1]: dev is there twice"),
        (ORDER.replace("]}", "], parallel: 0}"), "line 3: stages[1].parallel: must be greater"),
        (f"{ORDER}inputs: [date]", "line 6: inputs[0]: no file matches date"),
        (f"{ORDER}inputs: [/etc]", "line 6: inputs[0]: '/etc' is not a path from this folder"),
    ],
)  # fmt: skip
def test_a_mistake_in_the_order_is_named_with_its_line(estate, text, message):
    write("promotion.yaml", text)
    with pytest.raises(Failure, match=re.escape(message)):
        promote()


def test_a_stage_can_have_variables_of_its_own(estate):
    given = {"KEY": "all", "KEY__SITES": "sites", "KEY__DEV": "", "KEY__EDGE_1": "last"}
    promotion = Promotion.of(Project.at(Path()))
    assert [promotion.variables(name, given).get("KEY") for name in ALL] == [None, "sites", "sites", "last"]


def test_a_stack_never_falls_back_on_another_stages_backend(estate, monkeypatch):
    used = []
    monkeypatch.setattr(Stack, "recover", lambda stack, **_: used.append(stack._runner.variables) or [])
    monkeypatch.setenv("PULUMI_BACKEND_URL__SITES", "file://sites")
    assert (main(["recover", "edge-2"]), used) == (0, [{"PULUMI_BACKEND_URL": "file://sites"}])
    write("promotion.yaml", ORDER.replace("sites", "site"))
    with pytest.raises(Failure, match=r"no such stage; did you mean PULUMI_BACKEND_URL__SITE\?"):
        staged("edge-2", Path())
    write("Pulumi.new.yaml", "config: {}")
    with pytest.raises(
        Failure, match=r"(?s)no stage has new.*whether PULUMI_BACKEND_URL__SITES is for edge-2"
    ):
        staged("edge-2", Path())
    monkeypatch.delenv("PULUMI_BACKEND_URL__SITES")
    assert staged("edge-2", Path()).name == "edge-2"


@pytest.mark.long
def test_real_stacks_are_promoted_halted_and_watched(
    sandbox, cluster, in_sandbox, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    ensure_project(tmp_path)
    names = ["promoted-dev", "promoted-prod"]
    write("promotion.yaml", "stages: [{name: both, stacks: [promoted-*], parallel: 2}]")

    def note(name):
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"a": "1"}}

    def run(*words):
        status = main([*words, "--json"])
        return status, json.loads(capsys.readouterr().out)

    def states(*words):
        status, results = run("promote", *words)
        return status, [each["state"] for each in results]

    def share(*objects):
        write("shared/notes.yaml", yaml.safe_dump_all(objects))

    share(note("one"), note("two"))
    write(
        "shared/base.yaml",
        "config: {apps: {clusters: [mgmt], workloads: [{name: notes, manifest: notes.yaml}]}}",
    )
    for name in names:
        own = {"apps": {"workloads": {"notes": {"namespace": name}}}}
        write_stack_file(
            Path(f"Pulumi.{name}.yaml"), {**on(sandbox, mgmt=cluster), "include": ["shared/base.yaml"], **own}
        )
    assert states() == (0, ["applied", "applied"])
    assert states() == (0, ["skipped", "skipped"])

    write("promotion.yaml", yaml.safe_dump({"stages": names}))
    share(note("one"))
    Path("reviews").mkdir()
    status, (dev, prod) = run("promote", "--reviews", "reviews")
    assert (status, dev["state"], prod["state"]) == (4, "halted", "pending")
    assert states("--reviewed", dev["detail"].split()[-1]) == (4, ["applied", "halted"])

    edited = note("one") | {"metadata": {"name": "one", "namespace": names[1]}}
    cluster.api.patch(Ref.of(edited), {"data": {"a": "by hand"}})
    status, found = run("status", "--all")
    assert (status, [(each["healthy"], each["drifted"]) for each in found]) == (
        3,
        [(True, False), (True, True)],
    )
    write("Pulumi.promoted-new.yaml", "config: {}")
    write("promotion.yaml", "stages: [promoted-*]")
    assert main(["status", "--all"]) == 4
    assert re.search(
        r"promoted-new +not applied +-\npromoted-prod +healthy +1 edited\n", capsys.readouterr().out
    )
