"""A cluster's life under Cluster API's real core manager and webhooks. The tests build on each other, in order.

The RKE2 and Docker providers and the Nodes are played, and the operator, Turtles and Rancher are simulated.
"""

import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest

from metalfleet.catalog import tools
from metalfleet.catalog.programs import CLUSTERCTL
from metalfleet.components.cluster_api import kinds
from metalfleet.components.cluster_api.settling import require_settled
from metalfleet.components.self_managed_rancher.protection import BINDING, POLICY
from metalfleet.kube.client.api import ApiError
from metalfleet.kube.client.polling import Pending, until, until_gone
from metalfleet.kube.objects import NODE, SECRET, Ref
from metalfleet.sandbox.served import upstream
from support.direct import DirectStack
from support.real_cluster_api import KINDS, UNSIMULATED, start_manager
from support.real_played_providers import AUTHORITIES, PlayedProviders
from support.relay import Relay
from support.self_managed_rancher import CLUSTER, NAME, NAMESPACE, config, edited, identities

pytestmark = [pytest.mark.long, pytest.mark.skipif(not upstream(), reason="needs upstream's CRDs")]

POOL = {"name": "apps", "replicas": 1}


@pytest.fixture(scope="module")
def site(sandbox, start_cluster):
    tools.install([CLUSTERCTL])
    temporary, final = (start_cluster(flavour, unsimulated=UNSIMULATED) for flavour in ("desktop", "capi"))
    for cluster in (temporary, final):
        start_manager(cluster, final)
    settings = config(
        bootstrap={"kubeconfig": str(temporary.kubeconfig)}, controlPlane={"replicas": 1}, workers=[POOL]
    )
    site = SimpleNamespace(
        temporary=temporary,
        final=final,
        stack=DirectStack(sandbox),
        config={**settings, "bundle": str(sandbox.bundle)},
    )
    with PlayedProviders(temporary, final), PlayedProviders(final, final):
        yield site


def up(site, **settings):
    site.config = edited(site.config, **settings)
    site.stack.up(site.config)


def names(cluster, kind, labels=""):
    return sorted(
        each["metadata"]["name"] for each in cluster.api.list(KINDS[kind], NAMESPACE, labels=labels)
    )


def workers(site):
    return names(site.final, "Machine", kinds.POOL_NAME)


def test_the_cluster_moves_into_itself_and_is_taken_over_with_no_rollout(site):
    up(site)
    require_settled(site.final.api, CLUSTER)
    assert not names(site.temporary, "Cluster") + names(site.temporary, "Machine")
    machines = names(site.final, "Machine")
    assert len(machines) == 2
    assert sorted(site.final.events("machines")) == [f"created {name}" for name in machines]
    assert len(names(site.final, "MachineSet")) == 1
    # No real controller would roll the control plane here, but it would take an edit of the spec.
    [control_plane] = site.final.api.list(kinds.CONTROL_PLANE, NAMESPACE)
    assert control_plane["metadata"]["generation"] == 1


def test_what_the_manager_and_its_webhooks_add_is_no_drift(site):
    site.stack.refresh()
    assert site.stack.preview(site.config) == {}


def lose(api, refs):
    """Remove objects and leave the machines running."""
    api.patch(CLUSTER, {"spec": {"paused": True}})
    time.sleep(2)  # For the controllers that are in the middle of a pass.
    refs = sorted(refs, key=lambda ref: ref == CLUSTER)
    for ref in refs:
        api.patch(ref, {"metadata": {"annotations": {kinds.DELETE_FOR_MOVE: ""}, "ownerReferences": None}})
    for ref in refs:
        api.delete(ref)
        api.patch(ref, {"metadata": {"finalizers": None}})
    until_gone(api, refs, 60)


def test_a_slow_restore_from_the_pivots_backup_keeps_the_authorities_and_the_machines(
    site, sandbox, tmp_path
):
    api, folder = site.final.api, tmp_path / "objects"

    def facts():
        return identities(api), names(site.final, "MachineSet"), site.final.events("machines")

    def run(*command, stdin=""):
        environment = sandbox.environment() | {
            "CLUSTERCTL_DISABLE_VERSIONCHECK": "true",
            "XDG_CONFIG_HOME": str(tmp_path),
        }
        result = subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr

    before = facts()
    assert {f"Secret {NAME}-{purpose}" for purpose in AUTHORITIES} <= {*before[0]}
    lose(api, [Ref.of(each) for kind in (*KINDS.values(), SECRET) for each in api.list(kind, NAMESPACE)])
    assert facts()[:2] == ({}, [])

    backup = max((sandbox.folder / "steps").glob("*/*.backup"), key=lambda file: file.name)
    run("metalfleet", "unpack", backup, folder, stdin=site.stack.outputs["self-managed"]["backupKey"])
    with Relay(site.final) as relay:
        relay.intercept = lambda method, path: time.sleep(0.05 if method == "GET" else 0.25)
        # The relay passes on text, and clusterctl would ask for Secrets as protobuf.
        relay.upstream.event_hooks["request"] = [
            lambda request: request.headers.update({"Accept": "application/json"})
        ]
        run("clusterctl", "move", f"--from-directory={folder}", f"--to-kubeconfig={relay.kubeconfig}")
    until("the cluster to settle", 120, lambda: require_settled(api, CLUSTER))
    assert facts() == before

    site.stack.refresh()
    up(site)
    assert facts() == before


@contextmanager
def machines_lagging(api, machine):
    """Until some seconds after the pool's next edit, no Machine is made and none gets a new status.

    The manager meanwhile says that it has seen the edit, with the old counts. By itself it does so for a second.
    """
    rule = {"apiGroups": ["cluster.x-k8s.io"], "apiVersions": ["*"]}
    rules = [
        rule | {"operations": ["CREATE"], "resources": ["machines"]},
        rule | {"operations": ["UPDATE"], "resources": ["machines/status"]},
    ]
    refusal = {"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": "false"}]}
    api.apply(POLICY.new("lag", spec=refusal))
    binding = api.apply(BINDING.new("lag", spec={"policyName": "lag", "validationActions": ["Deny"]}))
    [pool] = api.list(kinds.MACHINE_DEPLOYMENT, NAMESPACE)

    def bites():
        with suppress(ApiError):
            api.patch(kinds.MACHINE.ref(machine, NAMESPACE), {"status": {}}, status=True)
            raise Pending("it is not enforced yet")

    def lift():
        while not over.wait(0.2):
            if api.get(Ref.of(pool))["status"]["observedGeneration"] > pool["metadata"]["generation"]:
                over.wait(5)
                break
        api.delete(Ref.of(binding))

    until("the policy", 60, bites)
    over = threading.Event()
    with ThreadPoolExecutor() as background:
        lifted = background.submit(lift)
        try:
            yield
        finally:
            over.set()
    lifted.result()


@pytest.mark.parametrize(
    "edit",
    [{"machine": {"image": "kindest/node:v1.36.1"}}, {"spec": {"preRKE2Commands": ["true"]}}],
    ids=["machine template", "bootstrap config"],
)
def test_up_returns_from_a_worker_rollout_only_when_the_old_machine_has_gone(site, edit):
    [old], events = workers(site), site.final.events("machines")
    [pool] = site.config["selfManagedRancher"]["workers"]
    with machines_lagging(site.final.api, old):
        up(site, workers=[pool | edit])
        left = workers(site)
    assert old not in left
    [new] = left
    assert site.final.events("machines") == [*events, f"created {new}", f"destroyed {old}"]
    assert site.final.api.get(NODE.ref(old)) is None


def test_a_pool_is_emptied_and_then_removed_from_the_protected_cluster(site):
    [pool] = site.config["selfManagedRancher"]["workers"]
    up(site, workers=[pool | {"replicas": 0}])
    assert not workers(site)
    up(site, workers=[])
    assert not names(site.final, "MachineDeployment") + names(site.final, "MachineSet")


def test_destroy_moves_back_and_takes_every_machine_down(site):
    up(site, deletionProtection=False)
    site.stack.destroy()
    for cluster in (site.temporary, site.final):
        assert not names(cluster, "Cluster") + names(cluster, "Machine")
    events = [event.split() for event in site.final.events("machines")]
    created, destroyed = (
        sorted(name for was, name in events if was == verb) for verb in ("created", "destroyed")
    )
    assert created == destroyed
