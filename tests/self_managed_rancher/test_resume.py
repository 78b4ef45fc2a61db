"""One cluster is killed, refused and resumed in every way, then edited. The tests run in order.

A move is stopped where a test wants it by an admission policy that refuses one sort of request. The real
clusterctl retries that for 40 s, and meanwhile the whole step is killed.
"""

import gzip
import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from functools import partial

import pytest
from cryptography.fernet import Fernet

from metalfleet.base.errors import Failure
from metalfleet.catalog import artifacts, versions
from metalfleet.components.cluster_api import kinds
from metalfleet.components.cluster_api.providers import OPERATOR_KINDS
from metalfleet.components.cluster_api.settling import is_paused, require_settled
from metalfleet.components.self_managed_rancher.pivot.journal import Journal
from metalfleet.components.self_managed_rancher.protection import BINDING, POLICY
from metalfleet.kube import objects
from metalfleet.kube.client.api import ApiError, connect
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.ids import load
from metalfleet.kube.objects import CONFIG_MAP, SECRET, Ref, annotation, dig, is_true
from metalfleet.sandbox import bundle
from support.rancher import eventually
from support.self_managed_rancher import (
    CLOUD_SECRET,
    CLUSTER,
    EDITS,
    NAMESPACE,
    Stack,
    Watcher,
    edited,
    identities,
    named,
)

pytestmark = [pytest.mark.long, pytest.mark.timeout(1500)]
OLD = {
    "rancher": {"version": "2.14.4"},
    "kubernetesVersion": "v1.34.3+rke2r1",
    "providers": {"core": {"version": "v1.12.7"}},
}
CORE = OPERATOR_KINDS["core"].ref("cluster-api", "capi-system")
RKE2 = OPERATOR_KINDS["bootstrap"].ref("rke2", "rke2-bootstrap-system")


class KilledError(Exception):
    pass


class Killable(Stack):
    kill = None
    """An action's name, and when to kill it with all that it started."""

    def _command(self, phase, inputs, previous):
        if not (self.kill and phase in inputs and load(inputs[phase].split()[0]).__name__ == self.kill[0]):
            return super()._command(phase, inputs, previous)
        (_, condition), self.kill = self.kill, None
        environment = {**self.sandbox.environment(), **inputs["environment"]}
        command = [*inputs["interpreter"], inputs[phase]]
        with subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, text=True, start_new_session=True
        ) as step:
            step.stdin.write(inputs["stdin"])
            step.stdin.close()
            try:
                eventually(lambda: step.poll() is not None or condition())
                assert step.poll() is None, "it ended before it could be killed"
            finally:
                if step.poll() is None:
                    os.killpg(step.pid, signal.SIGKILL)
        raise KilledError

    def killed(self, action, condition, run=None):
        self.kill = action, condition
        with pytest.raises(KilledError):
            (run or self.go)()

    def go(self):
        return self.up(self.config)

    @property
    def final(self):
        [found] = named(self.sandbox, "capi-")
        return found

    def assert_whole_on(self, holder, other):
        eventually(lambda: is_true(holder.api.get(CLUSTER), "Available"))
        require_settled(holder.api, CLUSTER)
        assert identities(holder.api) == self.born
        assert not other.api.get(CLUSTER)
        assert not identities(other.api)
        assert not Journal.read(self.final.api)
        assert len(self.final.events("machines")) == 5, "a machine was rebuilt or destroyed"
        assert all(len(holders) == 1 for holders in self.watcher.unpaused())


@pytest.fixture(scope="module")
def stack(pivoting, start_cluster):
    bundle.write(pivoting.bundle, artifacts.RANCHER.at("2.14.4"))
    stack = Killable(pivoting)
    stack.temporary = start_cluster("desktop")
    stack.current = {
        **edited(
            EDITS[0][1],
            bootstrap={"kubeconfig": str(stack.temporary.kubeconfig)},
            secrets={"registry-login": {"password": CLOUD_SECRET}},
            deletionProtection=False,
        ),
        "bundle": str(pivoting.bundle),
    }
    stack.config = edited(stack.current, **OLD)
    with Watcher(pivoting) as stack.watcher:
        yield stack


@contextmanager
def refusing(cluster, operation, resource, *, when="true", dry_runs=False):
    """While it lasts, the cluster refuses that request in our namespace."""
    sentinel = CONFIG_MAP.new("sentinel", "default")
    rules = [
        {"apiGroups": ["*"], "apiVersions": ["*"], "operations": [operation], "resources": [resource]},
        {"apiGroups": [""], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["configmaps"], "resourceNames": ["sentinel"]},
    ]  # fmt: skip
    refused = f"request.name == 'sentinel' || (({when}) && ({str(dry_runs).lower()} || !request.dryRun))"
    spec = {
        "matchConstraints": {"resourceRules": rules},
        "validations": [{"expression": f"!({refused})", "message": "no answer"}],
    }
    policy = [
        POLICY.new("test", spec=spec),
        BINDING.new("test", spec={"policyName": "test", "validationActions": ["Deny"]}),
    ]

    def bites():
        try:
            return not cluster.api.apply(sentinel, dry_run=True)
        except ApiError:
            return True

    for each in policy:
        cluster.api.apply(each)
    eventually(bites)
    yield
    for each in policy:
        cluster.api.delete(Ref.of(each))
    eventually(lambda: not bites())


@contextmanager
def standing_in(sandbox, program, script):
    file = sandbox.folder / "bin" / program
    before = file.read_text() if file.exists() else None
    file.write_text(f"#!/bin/sh\n{script}\n")
    file.chmod(0o755)
    try:
        yield
    finally:
        file.write_text(before) if before else file.unlink()


def test_a_temporary_cluster_from_clusterctl_init_is_refused(stack):
    from metalfleet.sandbox.served import Served
    from metalfleet.sandbox.simulator import Simulator

    Simulator(stack.temporary).serve([Served(kinds.INVENTORY, "providers")])
    inventory = kinds.INVENTORY.new("cluster-api", "default", providerName="cluster-api", type="CoreProvider")
    stack.temporary.api.apply(inventory)
    with pytest.raises(Failure, match="`clusterctl init` installed cluster-api"):
        stack.go()
    stack.temporary.api.delete(Ref.of(inventory))


def test_a_bootstrap_that_is_killed_inside_helm_goes_on(stack):
    stack.temporary.set_fault("Pod/cluster-api-operator", "stall")
    records = partial(history, stack.temporary.api, "capi-operator-system", "cluster-api-operator")
    stack.killed("bootstrap", records)
    # As if it had been killed earlier, with the CRDs written and no record yet.
    stack.temporary.api.delete(Ref.of(records()[0].secret))
    stack.killed("bootstrap", records)
    stack.temporary.set_fault("Pod/cluster-api-operator", None)
    stack.temporary.set_fault("Machine/rancher-apps", "its container never started")
    stack.killed("bootstrap", lambda: len(stack.temporary.api.list(kinds.MACHINE)) == 4)


def test_a_stuck_machine_is_named_when_the_wait_ends(stack):
    with pytest.raises(
        Failure, match=r"Machine self-managed/rancher-apps-\w+ is Provisioning: its container never"
    ):
        stack.up(edited(stack.config, timeoutSeconds=8))
    stack.temporary.set_fault("Machine/rancher-apps", None)


def test_a_half_built_cluster_cannot_be_renamed_or_begun_again_elsewhere(stack):
    with pytest.raises(Failure, match="clusterName: cannot change"):
        stack.preview(edited(stack.config, clusterName="other"))
    elsewhere = {"kubeconfig": str(stack.final.kubeconfig)}
    with pytest.raises(Failure, match="began on another temporary cluster"):
        stack.up(edited(stack.config, bootstrap=elsewhere))


def test_a_half_built_cluster_is_not_given_up_where_its_temporary_one_cannot_be_found(stack, start_cluster):
    [step] = [each.outputs for each in stack.state.values() if each.declared.name == "self-managed-teardown"]
    file, kept = stack.temporary.kubeconfig, stack.temporary.kubeconfig.read_text()
    other = start_cluster(simulate=False).kubeconfig.read_text()
    file.write_text(other)
    try:
        with pytest.raises(Failure, match="began on another temporary cluster"):
            stack._command("delete", step, step)
    finally:
        file.write_text(kept)


def test_a_move_that_exits_0_having_moved_nothing_is_a_failure(stack):
    with standing_in(stack.sandbox, "clusterctl", "exit 0"), pytest.raises(Failure, match="moved nothing"):
        stack.go()
    stack.born = identities(stack.temporary.api)
    assert len([key for key in stack.born if key.startswith("Machine")]) == 5
    stack.assert_whole_on(stack.temporary, stack.final)


def test_a_newer_provider_or_another_feature_gate_on_the_source_stops_the_move(stack):
    api = stack.temporary.api

    def installed():
        providers = map(api.get, (RKE2, CORE))
        return all(
            each["status"]["observedGeneration"] == each["metadata"]["generation"] for each in providers
        )

    api.patch(RKE2, {"spec": {"version": "v0.26.0"}})
    api.patch(CORE, {"spec": {"manager": {"featureGates": {"RuntimeSDK": True}}}})
    stack.final.api.patch(
        kinds.CAPI_PROVIDER.ref("cluster-api", "cattle-capi-system"),
        {"spec": {"manager": {"featureGates": {"RuntimeSDK": False}}}},
    )
    eventually(installed)
    with pytest.raises(Failure, match="nothing was moved") as failure:
        stack.go()
    assert "is v0.25.0 on the final cluster, which is older than v0.26.0" in str(failure.value)
    assert "feature gate RuntimeSDK on, but off on the final cluster" in str(failure.value)
    api.patch(RKE2, {"spec": {"version": "v0.25.0"}})
    api.patch(CORE, {"spec": {"manager": None}})
    eventually(installed)


def test_a_target_that_would_refuse_an_object_stops_the_move(stack):
    with (
        refusing(stack.final, "CREATE", "machines", dry_runs=True),
        pytest.raises(Failure, match="would refuse Machine"),
    ):
        stack.go()
    stack.assert_whole_on(stack.temporary, stack.final)


def test_credentials_that_would_stay_behind_stop_the_move(stack):
    api, login = stack.temporary.api, SECRET.ref("registry-login", NAMESPACE)
    outsider = api.apply(CONFIG_MAP.new("outsider", NAMESPACE))
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "outsider", "uid": outsider["metadata"]["uid"]}
    api.patch(login, {"metadata": {"ownerReferences": [owner]}})
    with pytest.raises(Failure, match="would leave Secret self-managed/registry-login behind"):
        stack.go()
    api.patch(login, {"metadata": {"ownerReferences": None}})


def test_a_cluster_that_has_not_settled_is_not_moved(stack):
    control_plane = kinds.CONTROL_PLANE.ref("rancher-control-plane", NAMESPACE)
    stack.temporary.set_fault("Cluster/rancher", "stall")
    stack.temporary.api.patch(control_plane, {"spec": {"replicas": 5}})
    # https://github.com/rancher/cluster-api-provider-rke2/issues/919
    with pytest.raises(Failure, match=r"(?s)3 of 5 machines.*restart Deployment rke2-control-plane-system/"):
        stack.up(edited(stack.config, timeoutSeconds=2))
    assert not stack.final.api.get(CLUSTER)
    stack.temporary.api.patch(control_plane, {"spec": {"replicas": 3}})
    stack.temporary.set_fault("Cluster/rancher", None)


def test_a_failed_move_leaves_no_cluster_paused(stack):
    pause = f"kubectl --kubeconfig={stack.temporary.kubeconfig} --cache-dir={stack.sandbox.folder}/cache -n {NAMESPACE}"
    script = (
        pause
        + """ patch clusters.cluster.x-k8s.io rancher --type=merge -p '{"spec":{"paused":true}}'; exit 1"""
    )
    with standing_in(stack.sandbox, "clusterctl", script), pytest.raises(Failure, match="was taken back"):
        stack.go()
    stack.assert_whole_on(stack.temporary, stack.final)


def test_killed_before_anything_is_paused(stack):
    with standing_in(stack.sandbox, "clusterctl", "sleep 300"):
        stack.killed("pivot", lambda: Journal.read(stack.final.api))
    assert not is_paused(stack.temporary.api.get(CLUSTER))


def test_killed_while_copying_and_again_while_deleting_the_originals(stack):
    source, target = stack.temporary.api, stack.final.api
    with refusing(stack.final, "CREATE", "machines"):
        stack.killed("pivot", lambda: target.list(kinds.CONTROL_PLANE))
    assert is_paused(source.get(CLUSTER))
    assert is_paused(target.get(CLUSTER))
    assert not target.list(kinds.MACHINE)
    with refusing(stack.temporary, "DELETE", "rke2controlplanes"):
        stack.killed(
            "pivot",
            lambda: any(
                annotation(each, kinds.DELETE_FOR_MOVE) is not None
                for each in source.list(kinds.CONTROL_PLANE)
            ),
        )
    assert is_paused(source.get(CLUSTER))
    assert not source.list(kinds.MACHINE)
    stack.go()
    stack.assert_whole_on(stack.final, stack.temporary)


def test_a_temporary_cluster_that_we_did_not_make_stays_without_our_providers(stack):
    assert stack.temporary.api.get(objects.NAMESPACE.ref("kube-system"))
    assert not stack.temporary.api.get(CORE)


def test_the_backup_is_encrypted_and_clusterctl_restores_it(stack, tmp_path):
    *_, file = sorted(stack.sandbox.folder.glob("steps/*/*.backup"), key=lambda each: each.name)
    assert b"registry-login" not in file.read_bytes()
    assert not list(file.parent.glob("scratch/*"))
    run = {
        "env": {**stack.sandbox.environment(), "CLUSTERCTL_DISABLE_VERSIONCHECK": "true"},
        "text": True,
        "capture_output": True,
    }
    unpack = ["metalfleet", "unpack", file, tmp_path / "objects"]
    assert "is not a backup for this key" in subprocess.run(unpack, input="wrong", **run).stderr
    subprocess.run(unpack, input=stack.outputs["self-managed"]["backupKey"], check=True, **run)
    stack.final.set_fault("Cluster/rancher", "stall")
    lost = SECRET.ref("rancher-ca", NAMESPACE)
    stack.final.api.delete(lost)
    restore = [
        "clusterctl",
        "move",
        f"--from-directory={tmp_path / 'objects'}",
        f"--to-kubeconfig={stack.final.kubeconfig}",
    ]
    result = subprocess.run(restore, **run)
    assert not result.returncode, result.stderr
    stack.final.set_fault("Cluster/rancher", None)
    stack.assert_whole_on(stack.final, stack.temporary)


def test_a_restore_keeps_the_cluster_paused_until_its_cas_have_arrived(stack, tmp_path):
    *_, file = sorted(stack.sandbox.folder.glob("steps/*/*.backup"), key=lambda each: each.name)
    key = stack.outputs["self-managed"]["backupKey"]
    saved = json.loads(gzip.decompress(Fernet(key).decrypt(file.read_bytes())))
    [cluster] = [each for each in saved if each["kind"] == "Cluster"]
    assert cluster["spec"]["paused"]
    # As the first release wrote it.
    del cluster["spec"]["paused"]
    file = tmp_path / "released.backup"
    file.write_bytes(Fernet(key).encrypt(gzip.compress(json.dumps(saved).encode())))
    run = {"env": {**stack.sandbox.environment(), "CLUSTERCTL_DISABLE_VERSIONCHECK": "true"}, "check": True}
    subprocess.run(["metalfleet", "unpack", file, tmp_path / "objects"], input=key.encode(), **run)

    stack.watcher.skipped.add("restored")  # No controller runs this second copy.
    target = stack.sandbox.start("restored", simulate=False)
    try:
        for crd in stack.final.api.list(objects.CRD, labels="clusterctl.cluster.x-k8s.io"):
            metadata = crd["metadata"]
            target.api.apply(objects.CRD.new(metadata["name"], labels=metadata["labels"], spec=crd["spec"]))
        eventually(lambda: all(is_true(each, "Established") for each in target.api.list(objects.CRD)))
        restore = [f"--from-directory={tmp_path / 'objects'}", f"--to-kubeconfig={target.kubeconfig}"]
        subprocess.run(["clusterctl", "move", *restore], **run)
        restored = target.api.get(CLUSTER)
        assert not is_paused(restored)
        assert identities(target.api) == stack.born
        # Its last write unpaused it, and came after every other object's.
        others = [each for kind in (SECRET, kinds.MACHINE) for each in target.api.list(kind, NAMESPACE)]
        *_, last = sorted([*others, restored], key=lambda each: int(each["metadata"]["resourceVersion"]))
        assert last is restored
    finally:
        stack.sandbox.remove(target.name)


def test_a_move_back_that_is_killed_before_unpausing_can_end_in_either_place(stack):
    source, target = stack.final.api, stack.temporary.api
    with refusing(stack.temporary, "UPDATE", "clusters", when="!has(object.spec.paused)"):
        stack.killed(
            "move_back",
            lambda: target.get(CLUSTER) and not source.get(CLUSTER),
            lambda: stack.undo("self-managed-return"),
        )
    assert is_paused(target.get(CLUSTER))
    stack.go()
    stack.assert_whole_on(stack.final, stack.temporary)


def test_a_renewed_admin_certificate_does_not_lock_us_out(stack):
    admin = connect(
        objects.secret_text(stack.final.api.get(SECRET.ref("rancher-kubeconfig", NAMESPACE)), "value")
    )
    stack.final.api.delete(objects.CLUSTER_ROLE_BINDING.ref("rke2-admin"))
    with pytest.raises(Failure):
        eventually(lambda: not admin.get(CLUSTER))
    assert stack.preview(stack.config) == {}


def test_upgrades_go_rancher_providers_control_plane_workers(stack):
    with pytest.raises(Failure, match=r"skips a minor version; go to 1.35 first"):
        stack.preview(
            edited(
                stack.current,
                rancher={"version": "2.15.0"},
                kubernetesVersion="v1.36.0+rke2r1",
                providers={"core": {"version": "v1.13.3"}},
            )
        )
    with pytest.raises(Failure, match="the default is now"):
        stack.preview(stack.current)
    before = len(stack.final.events("upgrades"))
    named_versions = {"core": {"version": "v1.13.3"}}
    stack.up(
        edited(
            stack.current,
            rancher={"version": "2.15.0"},
            kubernetesVersion=versions.RKE2,
            providers=named_versions,
        )
    )
    # Turtles would have refused that core provider before Rancher's upgrade.
    assert list(dict.fromkeys(stack.final.events("upgrades")[before:])) == [
        "core provider v1.13.3",
        f"RKE2ControlPlane {versions.RKE2}",
        f"MachineDeployment {versions.RKE2}",
    ]
    stack.config = stack.current
    stack.go()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"kubernetesVersion": "v1.35.4+rke2r1"}, "is a downgrade from v1.35.7"),
        ({"kubernetesVersion": "v1.35.7+rke2r0"}, "is a downgrade from v1.35.7"),
        ({"providers": {"rke2": {"version": "v0.24.0"}}}, "providers.rke2.version: v0.24.0 is a downgrade"),
        ({"providers": {"rke2": {"version": "v0.27.0"}}}, "skips a minor"),
        ({"cni": "cilium"}, "cni: cannot change"),
        ({"workers": []}, "set its `replicas` to 0"),
    ],
)
def test_the_preview_refuses(stack, change, reason):
    with pytest.raises(Failure, match=reason):
        stack.preview(edited(stack.config, **change))


@pytest.mark.parametrize(
    ("title", "before", "after", "level", "phrase"), EDITS[:-1], ids=[row[0] for row in EDITS[:-1]]
)
def test_the_preview_names_what_an_edit_does(stack, capsys, title, before, after, level, phrase):
    stack.preview(objects.merge(stack.config, after))
    lines = capsys.readouterr().err.splitlines()
    assert any(line.startswith(level.name.lower()) and phrase in line for line in lines), lines


def test_a_new_image_and_a_new_size_reach_the_machines_and_an_empty_pool_can_go(stack):
    image = "kindest/node:v1.36.1"
    changes = {
        "infrastructure": {"machine": {"image": image}},
        "controlPlane": {"replicas": 5},
        "deletionProtection": True,
    }
    stack.up(edited(stack.config, **changes, workers=[{"name": "apps", "replicas": 0}]))
    machines = stack.final.api.list(objects.Kind(f"{kinds.INFRASTRUCTURE}/v1beta2", "DevMachine"))
    assert [each["spec"]["backend"]["docker"]["customImage"] for each in machines] == [image] * 5
    stack.up(edited(stack.config, **changes, workers=[]))
    assert not stack.final.api.list(kinds.MACHINE_DEPLOYMENT)
    stack.config = edited(stack.config, **changes | {"deletionProtection": False}, workers=[])
    stack.go()


def test_teardown_is_refused_while_another_cluster_depends_on_it(stack):
    other = stack.final.api.apply(kinds.CLUSTER.new("tenant", "default", spec={"paused": True}))
    before = len(stack.state)
    with pytest.raises(Failure, match="manages default/tenant, which would be orphaned"):
        stack.destroy()
    assert len(stack.state) == before
    stack.final.api.delete(Ref.of(other))


def test_teardown_does_not_succeed_while_the_cluster_still_runs(stack):
    [step] = [
        saved.outputs for saved in stack.state.values() if saved.declared.name == "self-managed-machines"
    ]
    with pytest.raises(Failure, match="the final cluster still runs"):
        stack._command("delete", step, step)


def test_a_destroy_after_a_killed_pivot_finishes_although_it_is_killed_twice_itself(stack):
    target = stack.temporary.api
    stack.undo("self-managed-return")
    with refusing(stack.temporary, "DELETE", "rke2controlplanes"):
        stack.killed("pivot", lambda: not target.list(kinds.MACHINE))

    def copying_back():
        journal = Journal.read(stack.final.api)
        return journal and journal.source == "final" and target.list(kinds.CONTROL_PLANE)

    with refusing(stack.temporary, "CREATE", "machines"):
        stack.killed("move_back", copying_back, stack.destroy)
    stack.temporary.set_fault("Cluster/rancher", "stall")
    stack.killed(
        "delete_machines", lambda: dig(target.get(CLUSTER), "metadata", "deletionTimestamp"), stack.destroy
    )
    stack.temporary.set_fault("Cluster/rancher", None)
    stack.destroy()
    assert not named(stack.sandbox, "capi-")
    assert not target.get(CLUSTER)
    assert not target.get(SECRET.ref("registry-login", NAMESPACE))
    assert all(len(holders) == 1 for holders in stack.watcher.unpaused())


def test_kind_killed_while_starting_is_made_anew_and_destroy_cleans_up_a_failed_bootstrap(stack):
    fresh = Killable(stack.sandbox)
    fresh.config = {
        **edited(EDITS[0][1], deletionProtection=False, workers=[]),
        "bundle": str(stack.sandbox.bundle),
    }
    fresh.killed("bootstrap", lambda: named(stack.sandbox, "kind-"))
    fresh.killed("bootstrap", lambda: named(stack.sandbox, "capi-"))
    [kind], steps = named(stack.sandbox, "kind-"), stack.sandbox.folder / "steps"
    with standing_in(stack.sandbox, "kind", "exit 0"):
        with pytest.raises(Failure, match="began on another temporary cluster"):
            fresh.destroy()
        # Another machine has neither the kind cluster nor the notes.
        notes = steps.rename(steps.with_name("elsewhere"))
        for run in (fresh.go, fresh.destroy):
            with pytest.raises(Failure, match="began on another machine"):
                run()
    shutil.rmtree(steps)
    notes.rename(steps)
    assert kind.api.get(CLUSTER)
    fresh.destroy()
    assert not named(stack.sandbox, "kind-") + named(stack.sandbox, "capi-")
