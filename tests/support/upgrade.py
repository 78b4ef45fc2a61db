"""A stack that the release brings up and today's code takes over, with the checks of each thing done to it."""

import json
import shutil
import subprocess
import sys

from metalfleet.components.common.fields import leaves
from metalfleet.kube.client.polling import concurrently
from support import snapshots
from support.project import Project, oldest_pulumi

_OURS = "pulumi-python:dynamic/metalfleet:"
_STEP = "command:local:Command"


def harmful_steps(steps):
    """Those that do more than keep metalfleet's books. An update of a Step runs nothing, and a Guard never writes."""
    for step in steps:
        ours = step["type"].startswith((_OURS, "metalfleet:"))
        allowed = {"create", "update"} if ours else {"update"} if step["type"] == _STEP else set()
        allowed |= {"delete"} if step["type"] == f"{_OURS}Guard" else set()
        if step["op"] not in {"same", "read", *allowed}:
            yield f"{step['op']} {step['urn']}"


class Upgrade(Project):
    """The release's own project. Its `.venv` leads to the release until `hand_over`, and then to today's code."""

    def __init__(self, release, sandbox, folder):
        program = (release.source / "__main__.py").read_text()
        super().__init__(sandbox, folder, program=program, venv=release.venv, pulumi=oldest_pulumi())
        shutil.copy(release.source / "Pulumi.yaml", folder)
        self.release, self._earlier = release, len(release.processes())
        self._given = []
        self._spared = {cluster.name for cluster in sandbox.clusters()}

    def start_clusters(self, *names):
        concurrently(lambda name: self.sandbox.start(f"{name}-{self.stack}"), names)
        started = {name: self.sandbox.cluster(f"{name}-{self.stack}") for name in names}
        self._given += started.values()
        return started

    def clusters(self, prefix=""):
        """Those that were started for it, or by it."""
        ours = (each for each in self.sandbox.clusters() if each.name not in self._spared)
        return [each for each in ours if each.name.startswith(prefix)]

    def close(self):
        for cluster in self.clusters():
            self.sandbox.remove(cluster.name)

    def resources(self):
        return json.loads(self.state())["deployment"].get("resources") or []

    def hand_over(self):
        """Note what the release has made, having checked that it was the release, and install today's code."""
        self._state, self._outputs = self.state(), self.outputs()
        ran = self.release.processes()[self._earlier :]
        inputs = [
            each["inputs"]
            for each in json.loads(self._state)["deployment"]["resources"]
            if each["type"] == _STEP
        ]
        steps = [f"metalfleet step {each['create']}" for each in inputs if each.get("create")]
        for part in ("pulumi-language-python-exec", "pulumi.dynamic", *steps):
            assert any(part in command for command in ran), f"{part} did not run the release's code: {ran}"
        self._earlier += len(ran)
        self.pulumi = "pulumi"
        (self.folder / ".venv").unlink()
        (self.folder / ".venv").symlink_to(sys.prefix)
        self.snapshot = snapshots.settled(self.clusters())

    def metalfleet(self, *arguments, stdin=""):
        """Today's command."""
        return subprocess.run(
            ["metalfleet", *map(str, arguments)],
            cwd=self.folder,
            env=self.sandbox.environment(),
            input=stdin,
            capture_output=True,
            text=True,
        )

    def review(self, *arguments):
        result = self.metalfleet("review", self.stack, "--json", *arguments)
        assert result.returncode in (0, 3, 4), result.stderr
        return json.loads(result.stdout)

    def restore_state(self):
        """Back to the state that the release left. Only for as long as the clusters are as it left them."""
        (file := self.folder / "released-state.json").write_text(self._state)
        self.run("stack", "import", "--file", str(file))

    def check_refresh(self, but=()):
        """It finds no drift `but` in those members, keeps every resource, and writes to no cluster."""
        before = {each["urn"] for each in self.resources()}
        self.run("refresh", "--yes", "--skip-preview")
        after = self.resources()
        assert {each["urn"] for each in after} == before
        drift = {
            key: where for each in after for key, where in each.get("outputs", {}).get("drift", {}).items()
        }
        assert drift.keys() <= {*but}, drift
        self.check_clusters_untouched()
        self._check_todays_code_ran()

    def check_clusters_untouched(self):
        now = snapshots.take(self.clusters())
        changed = [*map(str, snapshots.differences(self.snapshot, now))]
        assert not changed, changed
        assert now.events == self.snapshot.events

    def check_up(self):
        """It harms nothing and hides nothing. Returns the review, and what changed on the clusters."""
        review = self.review()
        assert review["worst"] in (None, "notice"), review["consequences"]
        printed = self.run("up", "--yes", "--skip-preview", "--json")
        events = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
        steps = [each["resourcePreEvent"]["metadata"] for each in events if "resourcePreEvent" in each]
        before, self.snapshot = self.snapshot, snapshots.settled(self.clusters())
        changed = list(snapshots.differences(before, self.snapshot))
        print(*review["consequences"], *review["changes"], *changed, sep="\n")
        assert steps
        harm = [*harmful_steps(steps), *snapshots.harm(before, self.snapshot, review)]
        assert not harm, harm
        outputs = dict(leaves(self.outputs()))
        assert [path for path, value in leaves(self._outputs) if outputs.get(path) != value] == []
        self._check_todays_code_ran()
        return review, changed

    def check_second_up(self):
        self.up(None, "--expect-no-changes")
        self.check_clusters_untouched()

    def check_destroy(self):
        """It leaves no resource in the state, and no ledger on a cluster that stays."""
        self.destroy()
        assert self.resources() == []
        left = snapshots.take(self._given).objects
        assert [str(ref) for _, ref in left if snapshots.is_ledger(ref)] == []
        self._check_todays_code_ran()

    def _check_todays_code_ran(self):
        assert self.release.processes()[self._earlier :] == []
