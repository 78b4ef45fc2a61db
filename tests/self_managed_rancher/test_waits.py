"""An `up` ends only once Turtles or Cluster API has acted on its edit. The tests share one AWS cluster, in order."""

import pulumi
import pytest
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.catalog.sources import Sources
from metalfleet.components.cluster_api import kinds
from metalfleet.components.cluster_api.objects import day_two_objects
from metalfleet.components.cluster_api.providers import TURTLES_CORE, TurtlesLifecycle, providers
from metalfleet.components.rancher.kinds import setting
from metalfleet.components.self_managed_rancher.declare import DayTwo
from metalfleet.kube import Cluster
from metalfleet.kube.apply.lifecycle import SetSettings
from metalfleet.kube.objects import (
    CONFIG_MAP,
    DEPLOYMENT,
    NAMESPACE,
    annotation,
    condition,
    dig,
    label,
    merge,
)
from metalfleet.sandbox.simulator import has_rolled_out
from metalfleet.sandbox.systems.rancher import server
from support.direct import DirectStack
from support.rancher import eventually
from support.self_managed_rancher import config
from support.settings import environment

pytestmark = pytest.mark.timeout(600)
RKE2 = kinds.CAPI_PROVIDER.ref("rke2-bootstrap", "rke2-bootstrap-system")
AWS = kinds.CAPI_PROVIDER.ref("aws", "capa-system")
AWS_CONTROLLER = DEPLOYMENT.ref("controller-manager", AWS.namespace)
APPLIED = "operator.cluster.x-k8s.io/applied-spec-hash"
POOL = {"name": "apps", "replicas": 1}


class Site:
    """The final cluster's own resources, with a Rancher that the test upgrades."""

    def __init__(self, sandbox, cluster):
        self.cluster, self.api, self.stack = cluster, cluster.api, DirectStack(sandbox)
        self.components = "as released"
        self.settings = {
            "rancher": {"version": "2.14.4"},
            "providers": {"core": {"version": "v1.12.7", "spec": {"manager": {"verbosity": 3}}}},
            "controlPlane": {"replicas": 1},
            "workers": [POOL],
        }

    def run_rancher(self, version):
        self.api.apply(server(version))
        eventually(lambda: setting(self.api, "rancher-turtles-version").startswith(version))

    def up(self, timeout=120, **edits):
        settings = merge(self.settings, edits)
        [args] = environment(config("aws", timeoutSeconds=timeout, **settings)).of_key("selfManagedRancher")

        def program():
            final = Cluster("final", kubeconfig=self.cluster.kubeconfig)
            day_two = DayTwo("it", args, final, pulumi.ComponentResource("test:index:Parent", "parent"))
            core, *others = map(self.preloaded, providers(args))
            last = day_two.providers(others, [day_two.core(core, [])])
            for role, members in day_two_objects(args, Sources())._asdict().items():
                last = day_two.machines(role, members, [last])

        self.stack.up(program)
        self.settings = settings

    def preloaded(self, provider):
        """The RKE2 bootstrap provider loads from a ConfigMap, as behind an air gap."""
        if provider.type != "bootstrap":
            return provider
        labels = {"provider.cluster.x-k8s.io/name": "rke2"}
        marks = labels | {"provider.cluster.x-k8s.io/version": provider.version}
        data = {"components": self.components}
        objects = [CONFIG_MAP.new(f"rke2-{provider.version}", provider.namespace, labels=marks, data=data)]
        spec = {"fetchConfig": {"selector": {"matchLabels": labels}}}
        return provider._replace(preloaded={"objects": objects, "spec": spec})

    def waits_for(self, obstacle, complaint, **edits):
        with obstacle:
            for _ in range(2):
                with pytest.raises(Failure, match=complaint):
                    self.up(1, **edits)
        self.up(**edits)

    def machines(self):
        return {each["metadata"]["name"] for each in self.api.list(kinds.MACHINE)}


@pytest.fixture(scope="module")
def site(sandbox, start_cluster):
    site = Site(sandbox, start_cluster("capi"))
    for name in ("cattle-system", "self-managed"):
        site.api.apply(NAMESPACE.new(name))
    site.run_rancher("2.14.4")
    site.up()
    return site


def test_aws_gets_its_security_groups_and_every_node_its_instance(site):
    assert [bool(each["spec"].get("providerID")) for each in site.api.list(kinds.MACHINE)] == [True] * 2


def test_a_rancher_upgrade_waits_for_its_own_turtles_and_configures_the_new_core_provider(site):
    site.cluster.set_fault("Turtles", "asleep")
    site.run_rancher("2.15.0")
    edits = {"rancher": {"version": "2.15.0"}, "providers": {"core": {"version": "v1.13.3"}}}
    site.waits_for(site.cluster.asleep("Turtles"), "has not installed Turtles 2.15.0", **edits)
    assert site.api.get(TURTLES_CORE)["status"]["installedVersion"] == "v1.13.3"

    # The core provider's own settings stay as they are, and Helm makes it anew all the same.
    before = site.api.get(TURTLES_CORE)["metadata"]["uid"]
    site.cluster.set_fault("Turtles", "asleep")
    site.run_rancher("2.15.1")
    site.waits_for(site.cluster.asleep("Turtles"), "Turtles 2.15.1", rancher={"version": "2.15.1"})
    core = site.api.get(TURTLES_CORE)
    assert (core["metadata"]["uid"] != before, dig(core, "spec", "manager", "verbosity")) == (True, 3)


def test_a_core_provider_that_turtles_does_not_have_fails_at_once(site):
    with pytest.raises(Failure, match=r"has only v1.13.3, not v1.13.5; set that"):
        site.up(providers={"core": {"version": "v1.13.5"}})


@pytest.mark.parametrize(
    "edits",
    [
        {"providers": {"infrastructure": {"spec": {"deployment": {"replicas": 2}}}}},
        {"infrastructure": {"credentials": SecretStr("rotated")}},
    ],
    ids=["spec", "credentials"],
)
def test_an_edit_of_a_provider_waits_for_the_operator(site, edits):
    site.waits_for(site.cluster.asleep("ClusterctlConfig"), "provider aws: installing", **edits)
    provider = site.api.get(AWS)
    # The operator does not date `Ready` anew while it stays true.
    assert condition(provider, "Ready")["observedGeneration"] < provider["metadata"]["generation"]


def test_taking_back_new_credentials_waits_for_the_operator(site):
    with site.cluster.fault("Pod/controller-manager", "stall"):
        site.api.patch(AWS_CONTROLLER, {"spec": {"template": {"metadata": {"labels": {"restarted": "yes"}}}}})
        with pytest.raises(Failure, match="provider aws: "):
            site.up(1, infrastructure={"credentials": SecretStr("mistyped")})
    eventually(
        lambda: annotation(site.api.get(AWS), APPLIED) and has_rolled_out(site.api.get(AWS_CONTROLLER))
    )
    with site.cluster.asleep("CAPIProvider"), pytest.raises(Failure, match="provider aws: installing"):
        site.up(1)
    site.up()


def test_a_new_mirror_restarts_a_provider_and_waits_for_the_operator(site, capsys):
    site.components = "from another registry"
    site.waits_for(site.cluster.asleep("CAPIProvider"), "bootstrap provider rke2: installing")
    assert "disruptive: bootstrap provider rke2: restarts" in capsys.readouterr().err


def test_an_edit_of_a_provider_waits_for_its_new_pod(site):
    edits = {"providers": {"infrastructure": {"spec": {"manager": {"featureGates": {"EKS": False}}}}}}
    with site.cluster.fault("Pod/controller-manager", "stall"):
        with pytest.raises(Failure, match="provider aws: "):
            site.up(1, **edits)
        lifecycle = TurtlesLifecycle(SetSettings(), site.api, None)
        eventually(lambda: lifecycle.state(site.api.get(AWS)).phase == "rolling out")
    site.up(**edits)


def test_a_failed_preflight_check_ends_the_wait_and_an_upgrade_leaves_one_config_map(site):
    edits = {"providers": {"rke2": {"version": "v0.25.1"}}}
    refusing = site.cluster.fault("CAPIProvider/rke2-bootstrap", "bad token")
    with refusing, pytest.raises(Failure, match=r"(?s)1 of \d failed.*refused: bad token"):
        site.up(**edits)
    site.up(**edits)
    found = site.api.list(CONFIG_MAP, RKE2.namespace, labels="provider.cluster.x-k8s.io/name")
    assert [label(each, "provider.cluster.x-k8s.io/version") for each in found] == ["v0.25.1"]


@pytest.mark.parametrize(
    ("asleep", "edits"),
    [
        ("Machine", {"workers": [POOL | {"machine": {"diskGib": 90}}]}),
        ("Machine", {"controlPlane": {"spec": {"postRKE2Commands": ["true"]}}}),
        ("MachineDeployment", {"workers": [POOL | {"spec": {"postRKE2Commands": ["true"]}}]}),
    ],
    ids=["a pool's counters lag", "the control plane's counters lag", "the pool is not noticed"],
)
def test_a_rollout_is_not_over_before_it_has_begun(site, asleep, edits):
    before = site.machines()
    site.waits_for(site.cluster.asleep(asleep), "1 ready and 0 up to date", **edits)
    assert len(before - site.machines()) == 1


def test_drain_timeouts_change_in_place(site, capsys):
    before, deletion = site.machines(), {"deletion": {"nodeDrainTimeoutSeconds": 600}}
    edits = {"controlPlane": {"spec": {"machineTemplate": {"spec": deletion}}}}
    site.waits_for(site.cluster.asleep("RKE2ControlPlane"), "RKE2ControlPlane", **edits)
    said = capsys.readouterr().err
    assert "notice: control plane: changes in place" in said
    assert "destructive" not in said
    assert site.machines() == before
