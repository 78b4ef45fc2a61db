"""The whole life of a cluster, for every provider's example. docs/provider-suite.md runs it on real machines.

The tests of one provider build on each other, in order.
"""

import itertools
import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.components.cluster_api import kinds
from metalfleet.components.cluster_api.infrastructure import PROVIDERS
from metalfleet.components.cluster_api.settling import require_settled
from metalfleet.components.common.metal3 import HOST
from metalfleet.kube.client.api import connect
from metalfleet.kube.objects import SECRET, Ref, dig, label, merge, secret_text
from metalfleet.sandbox.processes import free_port
from support.leaks import leaked
from support.self_managed_rancher import (
    CLOUD_SECRET,
    HARVESTER_LOGINS,
    NEXT_KUBERNETES,
    Stack,
    Watcher,
    named,
)
from support.settings import ROOT

REAL_STACK = os.environ.get("METALFLEET_SUITE_STACK")
KUBERNETES = os.environ.get("METALFLEET_SUITE_KUBERNETES", NEXT_KUBERNETES)
RKE2_PROVIDER = os.environ.get("METALFLEET_SUITE_RKE2_PROVIDER", None if REAL_STACK else "v0.25.1")
EXAMPLES = {
    file.stem.removeprefix("self-managed-"): file
    for file in sorted(ROOT.glob("examples/self-managed-*.yaml"))
}

ON_THE_SANDBOX = [
    name if name == "docker" else pytest.param(name, marks=pytest.mark.long) for name in EXAMPLES
]

pytestmark = [pytest.mark.engine, pytest.mark.timeout(0 if REAL_STACK else 1500)]


class Cli:
    """A stack of a project folder, through the Pulumi CLI."""

    def __init__(self, folder, stack, environment):
        self.folder, self.stack, self.environment = folder, stack, environment
        self.printed = ""

    def run(self, *arguments):
        command = ["pulumi", *arguments, f"--stack={self.stack}", "--non-interactive"]
        result = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, text=True
        )
        if "--show-secrets" not in arguments:
            self.printed += result.stdout + result.stderr
        if result.returncode:
            raise Failure(result.stdout + result.stderr)
        return result.stdout

    def set(self, path, value):
        self.run("config", "set", "--path", f"metalfleet:selfManagedRancher.{path}", str(value).lower())

    def changes(self):
        steps = json.loads(self.run("preview", "--json"))["steps"]
        return {step["urn"].rpartition("::")[2] for step in steps if step["op"] not in ("same", "read")}

    def up(self):
        self.run("up", "--yes", "--skip-preview")

    def destroy(self):
        self.run("destroy", "--yes", "--skip-preview")

    def outputs(self):
        found = json.loads(self.run("stack", "output", "--json", "--show-secrets"))
        return next(each for each in found.values() if "backupKey" in each)

    def resources(self):
        return dig(json.loads(self.run("stack", "export")), "deployment", "resources", default=[])


class Repeating(Stack):
    """Each Step runs twice, as after a kill just before Pulumi saved it."""

    def _command(self, phase, inputs, previous):
        super()._command(phase, inputs, previous)
        return super()._command(phase, inputs, previous)


class Fast:
    """As `Cli`, without the engine."""

    def __init__(self, sandbox, config, *, twice):
        self.stack, self.config = (Repeating if twice else Stack)(sandbox), config

    def set(self, path, value):
        for key in reversed(path.split(".")):
            value = {key: value}
        self.config = merge(self.config, {"selfManagedRancher": value})

    def changes(self):
        return set(self.stack.preview(self.config))

    def up(self):
        self.stack.up(self.config)

    def destroy(self):
        self.stack.destroy()

    def outputs(self):
        return self.stack.outputs["self-managed"]

    def resources(self):
        return list(self.stack.state)


def on_the_sandbox(sandbox, example):
    text = json.dumps(yaml.safe_load(example.read_text())["config"])
    read = json.loads(text, object_hook=lambda each: SecretStr(CLOUD_SECRET) if "secure" in each else each)
    config = {key.removeprefix("metalfleet:"): value for key, value in read.items()}
    settings = config["selfManagedRancher"]
    settings["rancher"] |= {"hostname": "rancher.localhost", "port": free_port(), "replicas": 1}
    settings["timeoutSeconds"] = 300
    if settings["infrastructure"]["provider"] == "harvester":
        settings["infrastructure"] |= HARVESTER_LOGINS
    if "kubeconfig" in settings.get("bootstrap", {}):
        settings["bootstrap"] = {"kubeconfig": str(sandbox.start("desktop").kubeconfig), "context": "default"}
    return {**config, "bundle": str(sandbox.bundle)}


@pytest.fixture(scope="module", params=[REAL_STACK] if REAL_STACK else ON_THE_SANDBOX)
def stack(request):
    if REAL_STACK:
        stack = Cli(ROOT, REAL_STACK, os.environ)
        stack.sandbox = None
        assert not stack.resources(), "the suite ends by destroying the stack, so give it an empty one"
        yield stack
        return
    sandbox = request.getfixturevalue("pivoting")
    config = on_the_sandbox(sandbox, EXAMPLES[request.param])
    if request.param == "docker":
        project = request.getfixturevalue("new_project")()
        project.configure(config)
        # Pulumi gives its plugins the caller's path, on which the project's own commands need not be.
        environment = sandbox.environment()
        folders = [
            each for each in environment["PATH"].split(os.pathsep) if not Path(each, "metalfleet").exists()
        ]
        stack = Cli(project.folder, project.stack, {**environment, "PATH": os.pathsep.join(folders)})
    else:
        stack = Fast(sandbox, config, twice=request.param == "metal3")
    stack.sandbox = sandbox
    with Watcher(sandbox) as stack.watcher:
        yield stack
    for cluster in [*named(sandbox, "kind-"), *named(sandbox, "capi-"), *named(sandbox, "desktop")]:
        sandbox.remove(cluster.name)


def the_cluster(stack):
    api = connect(stack.kubeconfig)
    [cluster] = api.list(kinds.CLUSTER)
    return api, cluster, kinds.CLUSTER.ref(cluster["metadata"]["name"], cluster["metadata"]["namespace"])


def test_every_provider_has_an_example():
    assert {each.model_fields["provider"].annotation.__args__[0] for each in PROVIDERS} == set(EXAMPLES)


def test_the_first_preview_shows_each_step(stack):
    roles = {name.rpartition("-")[2] for name in stack.changes()}
    assert {"teardown", "bootstrap", "providers", "return", "pivot", "protection", "drop"} <= roles


def test_one_up_leaves_a_cluster_that_manages_itself(stack):
    stack.up()
    stack.kubeconfig = stack.outputs()["kubeconfig"]
    api, cluster, ref = the_cluster(stack)
    require_settled(api, ref)
    assert label(cluster, "cluster-api.cattle.io/rancher-auto-import") == "false"
    if not stack.sandbox:
        return
    assert not named(stack.sandbox, "kind-")
    [final] = named(stack.sandbox, "capi-")
    machines = [each["metadata"]["name"] for each in api.list(kinds.MACHINE)]
    assert sorted(final.events("machines")) == [f"created {name}" for name in machines]
    assert not final.events("crashes")
    hosts = api.list(HOST)
    assert sorted(each["status"]["provisioning"]["state"] for each in hosts) in (
        [],
        ["available", *["provisioned"] * 3],
    )
    assert not [event for each in hosts for event in final.events(each["metadata"]["name"])], (
        "a host was touched again"
    )


def test_a_second_up_changes_nothing(stack):
    assert stack.changes() == set()


def test_kubectl_cannot_delete_the_cluster_or_its_namespace_or_its_crd(stack, tmp_path):
    _, _, ref = the_cluster(stack)
    (tmp_path / "kubeconfig").write_text(stack.kubeconfig)
    crd = kinds.crd_name(kinds.CLUSTER)
    kubectl = [
        "kubectl",
        f"--kubeconfig={tmp_path / 'kubeconfig'}",
        f"--cache-dir={tmp_path}",
        "delete",
        "--wait=false",
    ]
    for what in (
        [crd, ref.name],
        [crd, "--all"],
        ["rke2controlplanes", "--all"],
        ["namespace", ref.namespace],
        ["crd", crd],
    ):
        environment = stack.sandbox.environment() if stack.sandbox else None
        result = subprocess.run(
            [*kubectl, *what, f"--namespace={ref.namespace}"], env=environment, capture_output=True, text=True
        )
        assert result.returncode
        assert "cannot finish deleting itself" in result.stderr


def test_destroy_is_refused_while_it_is_protected(stack):
    before = len(stack.resources())
    with pytest.raises(Failure, match="protected"):
        stack.destroy()
    assert len(stack.resources()) == before


def test_providers_and_kubernetes_are_upgraded_without_a_temporary_cluster(stack):
    stack.set("kubernetesVersion", KUBERNETES)
    stack.set("deletionProtection", False)
    if RKE2_PROVIDER:
        stack.set("providers.rke2.version", RKE2_PROVIDER)
    stack.up()
    api, _, ref = the_cluster(stack)
    require_settled(api, ref)
    assert {each["spec"]["version"] for each in api.list(kinds.MACHINE)} == {KUBERNETES}
    if RKE2_PROVIDER:
        rke2 = [each for each in api.list(kinds.CAPI_PROVIDER) if each["spec"].get("name") == "rke2"]
        assert [each["status"]["installedVersion"] for each in rke2] == [RKE2_PROVIDER] * 2
    if stack.sandbox:
        assert not named(stack.sandbox, "kind-")
        assert stack.watcher.unpaused()[1:] == [{"capi"}]
    if stack.sandbox and isinstance(stack, Cli):
        outputs = stack.outputs()
        token = yaml.safe_load(outputs["kubeconfig"])["users"][0]["user"]["token"]
        assert stack.resources()
        assert leaked([CLOUD_SECRET, token, outputs["backupKey"]], stack.printed) == []


@pytest.mark.long
def test_pulumis_flags_neither_tear_it_down_nor_build_another(stack):
    if not (stack.sandbox and isinstance(stack, Cli)):
        pytest.skip("it takes the engine, and a sandbox to see the machines")
    before, outputs = stack.resources(), stack.outputs()
    [final] = named(stack.sandbox, "capi-")
    events = final.events("machines")
    steps = [each["urn"] for each in before if each["type"] == "command:local:Command"]
    assert len(steps) == 6
    unattended = ["--yes", "--skip-preview", "--continue-on-error"]
    for urn, flag in zip(steps, itertools.cycle(["--replace", "--target-replace"])):
        with pytest.raises(Failure, match=f"refused: {urn.rpartition('::')[2]}: a step cannot be replaced"):
            stack.run("up", *unattended, flag, urn)
    stack.run("up", *unattended, *(f"--target={urn}" for urn in steps))

    # A refused removal holds back every Step, whatever it is told to go on with.
    api, _, _ = the_cluster(stack)
    tenant = api.apply(kinds.CLUSTER.new("tenant", "default", spec={"paused": True}))
    with pytest.raises(Failure, match="would be orphaned"):
        stack.run("destroy", *unattended, f"--target={steps[0]}", "--target-dependents")
    api.delete(Ref.of(tenant))

    assert sorted((each["urn"], each.get("id")) for each in stack.resources()) == sorted(
        (each["urn"], each.get("id")) for each in before
    )
    assert (stack.outputs(), final.events("machines")) == (outputs, events)
    assert [each.name for each in named(stack.sandbox, "capi-") + named(stack.sandbox, "kind-")] == [
        final.name
    ]
    assert stack.watcher.unpaused()[1:] == [{"capi"}]


def test_destroy_moves_back_and_leaves_nothing(stack):
    api, _, _ = the_cluster(stack)
    has_hosts = bool(api.list(HOST))
    if has_hosts and stack.sandbox:
        stack.stack.undo("bare-metal-ironic")
        with pytest.raises(Failure, match="runs on a temporary cluster"):
            stack.changes()
        [kind] = named(stack.sandbox, "kind-")
        assert not kind.events("crashes")
    stack.destroy()
    assert not stack.resources()
    if not stack.sandbox:
        return
    assert not named(stack.sandbox, "kind-") + named(stack.sandbox, "capi-")
    for desktop in named(stack.sandbox, "desktop"):
        assert not desktop.api.list(kinds.CLUSTER)
        assert CLOUD_SECRET not in [secret_text(each, "password") for each in desktop.api.list(SECRET)]
    temporary = {"desktop" if named(stack.sandbox, "desktop") else "kind"}
    assert stack.watcher.unpaused() == [temporary, {"capi"}, temporary]
    assert stack.watcher.ironics() == ([temporary, {"capi"}, temporary] if has_hosts else [])
