"""A cluster on Metal3 hosts, under a Rancher that runs already. The tests build on each other, in order."""

import pytest
import yaml

from metalfleet.base.consequence import Level
from metalfleet.base.errors import Failure
from metalfleet.components.cluster_api import kinds, nodes
from metalfleet.components.cluster_api.login import admin_login
from metalfleet.components.common.metal3 import HOST, MAINTENANCE
from metalfleet.components.rancher import kinds as rancher
from metalfleet.components.rancher.lifecycle import RancherLifecycle, RancherSettings
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.client.api import Api, RejectedError
from metalfleet.kube.lifecycle import Change
from metalfleet.kube.objects import NAMESPACE, SECRET, Ref, is_true, label, merge
from support.bare_metal import fleet
from support.direct import DirectStack
from support.rancher import eventually, run_rancher
from support.settings import on
from support.workload_cluster import BONDED, on_metal, pool, site

pytestmark = pytest.mark.timeout(900)
SHOP = kinds.CLUSTER.ref("shop", "metal3")
THEIRS = kinds.CAPI_PROVIDER.ref("their-bootstrap", "default")
APPS = {"name": "apps", "replicas": 2, "machine": {"hostSelector": {"role": "apps"}}}
SERVERS = pool("shop", 2, "ab", labels={"role": "server"})
WORKERS = pool("apps", 3, labels={"pool": "shop", "role": "apps"}, cleaning=True)


class Site:
    def __init__(self, sandbox, manager):
        self.sandbox, self.manager, self.api, self.stack = sandbox, manager, manager.api, DirectStack(sandbox)
        self.settings = on_metal(
            "shop",
            labels={"tier": "shop"},
            infrastructure={"networks": BONDED, "endpoint": {"address": "192.0.2.11"}},
            controlPlane={"spreadBy": "rack", "machine": {"hostSelector": {"role": "server"}}},
            workers=[APPS],
            healthChecks={"reboot": True},
        )

    def config(self, **edits):
        return on(self.sandbox, mgmt=self.manager) | site(merge(self.settings, edits), SERVERS + WORKERS)

    def up(self, **edits):
        self.stack.up(self.config(**edits))
        self.settings = merge(self.settings, edits)

    def hosts(self, role="apps"):
        return [each.name for each in nodes.nodes(self.api, SHOP) if label(each.host, "role") == role]

    def workload(self):
        [found] = (each for each in self.sandbox.clusters() if each.name.startswith("capi-shop"))
        return found

    def login(self):
        return Api(*kubeconfig.select(self.stack.outputs["shop"]["kubeconfig"], None))


@pytest.fixture(scope="module")
def life(sandbox, start_cluster):
    manager = start_cluster("capi")
    return Site(sandbox, manager)


def test_a_manager_without_turtles_is_refused_by_the_preview(life):
    with pytest.raises(Failure, match="its manager has no Turtles"):
        life.stack.preview(life.config())


def test_it_is_built_imported_and_reached_with_the_providers_that_were_missing(life):
    run_rancher(life.manager)
    eventually(lambda: life.api.serves(kinds.CAPI_PROVIDER))
    theirs = life.api.apply(
        THEIRS.type.new(*THEIRS[2:], spec={"name": "rke2", "type": "bootstrap", "version": "v0.25.0"})
    )
    life.up()
    assert (len(life.hosts("server")), len(life.hosts())) == (1, 2)
    installed = {
        each["metadata"]["name"]: each["metadata"]["generation"]
        for each in life.api.list(kinds.CAPI_PROVIDER)
    }
    assert sorted(installed) == ["cluster-api", "metal3", "rke2-control-plane", THEIRS.name]
    assert installed[THEIRS.name] == theirs["metadata"]["generation"]
    record = life.api.get(rancher.MANAGEMENT_CLUSTER.ref(rancher.cluster_id("shop")))
    assert (is_true(record, "Connected"), label(record, "tier")) == (True, "shop")
    assert life.login().get(NAMESPACE.ref("cattle-system"))


def test_a_refresh_finds_nothing_to_do(life):
    life.stack.refresh()
    assert life.stack.preview(life.config()) == {}


def test_a_provider_of_somebody_elses_cannot_be_upgraded_from_here(life):
    with pytest.raises(
        Failure, match="somebody else has installed it as CAPIProvider default/their-bootstrap"
    ):
        life.stack.preview(life.config(providers={"rke2": {"version": "v0.26.0"}}))


def test_a_selector_that_reaches_another_stacks_host_is_refused(life):
    other = DirectStack(life.sandbox)
    stranger = pool("stranger", 1, labels={"pool": "shop", "role": "apps"})
    other.up(on(life.sandbox, mgmt=life.manager) | {"bareMetal": fleet(*stranger, mode="existing")})
    with pytest.raises(Failure, match="a hostSelector reaches stranger1, of another stack"):
        life.stack.preview(life.config(replaceMachines=1))
    other.destroy()


@pytest.mark.parametrize(
    ("changes", "undo", "reason"),
    [
        ({"metadata": {"annotations": {"capm3.metal3.io/unhealthy": ""}}}, {"metadata": {"annotations": {"capm3.metal3.io/unhealthy": None}}}, "needs 1 more hosts and can take 0"),
        ({"spec": {"consumerRef": {"name": "other"}}}, {"spec": {"consumerRef": None}}, "of another stack or cluster"),
        ({"status": {"hardware": {"nics": [{"name": "ens1f0"}]}}}, {"status": {"hardware": None}}, "has no interface ens1f1"),
    ],
)  # fmt: skip
def test_a_rollout_needs_a_spare_that_can_really_be_taken(life, changes, undo, reason):
    [spare] = (HOST.ref(each["name"], "metal3") for each in WORKERS if each["name"] not in life.hosts())
    life.api.patch(spare, changes, status="status" in changes)
    with pytest.raises(Failure, match=reason):
        life.stack.preview(life.config(replaceMachines=1))
    life.api.patch(spare, undo, status="status" in changes)


def test_a_paused_cluster_gets_no_new_machines(life):
    life.api.patch(SHOP, {"spec": {"paused": True}})
    with pytest.raises(Failure, match="unpause that first"):
        life.stack.preview(life.config(replaceMachines=1))
    life.api.patch(SHOP, {"spec": {"paused": None}})


def test_a_range_that_is_lent_cannot_move_to_another_pool(life):
    lent = {"status": {"indexes": {"one": "192.0.2.200"}}}
    life.api.patch(kinds.IP_POOL.ref("shop-bond0.100", "metal3"), lent, status=True)
    moved = [BONDED[0], BONDED[1] | {"pool": "nodes"}, BONDED[2]]
    with pytest.raises(Failure, match=r"set `pool: bond0\.100` to keep that pool"):
        life.stack.preview(life.config(infrastructure={"networks": moved}))


def test_nothing_may_delete_a_machine_whose_host_is_in_maintenance(life):
    held = next(each for each in nodes.nodes(life.api, SHOP) if each.name == life.hosts()[0])
    life.api.patch(Ref.of(held.machine), {"metadata": {"annotations": {MAINTENANCE: held.name}}})
    for edit in ({"replaceMachines": 1}, {"replicas": 1}, {"replicas": 1, "leaving": [held.name]}):
        with pytest.raises(Failure, match=f"{held.name}, which is in maintenance"):
            life.stack.preview(life.config(workers=[APPS | edit]))
    life.stack.preview(life.config(workers=[APPS | {"replicas": 1, "leaving": life.hosts()[1:]}]))
    life.api.patch(Ref.of(held.machine), {"metadata": {"annotations": {MAINTENANCE: None}}})


def test_the_host_that_is_named_leaves(life, capsys):
    [spare] = {each["name"] for each in WORKERS} - {*life.hosts()}
    with pytest.raises(Failure, match=f"`leaving` names {spare}, but its machines are"):
        life.stack.preview(life.config(workers=[APPS | {"replicas": 1, "leaving": [spare]}]))
    # Left to itself, the simulator takes the Machine whose name comes first.
    workers = (each for each in nodes.nodes(life.api, SHOP) if each.name in life.hosts())
    stays, leaves = (each.name for each in sorted(workers, key=lambda each: Ref.of(each.machine)))
    life.up(workers=[APPS | {"replicas": 1, "leaving": [leaves]}])
    assert life.hosts() == [stays]
    assert (
        f"destructive: {leaves}: is deprovisioned and powered off, and returns to the pool; the partition table"
        in capsys.readouterr().err
    )


def test_machines_are_replaced_with_no_other_edit_and_the_control_plane_first(life):
    before = len(life.workload().events("machines"))
    life.up(replaceMachines=1)
    events = [each.rpartition("-")[0] for each in life.workload().events("machines")[before:]]
    assert events == [
        f"{verb} shop-{group}" for group in ("control-plane", "apps") for verb in ("created", "destroyed")
    ]


def test_a_rotated_token_works_and_the_old_one_is_revoked(life):
    old = life.login()
    life.up(tokenRotation=1)
    secrets = [Ref.of(each).name for each in life.login().list(SECRET, "kube-system")]
    assert [name for name in secrets if name.startswith("metalfleet-token")] == ["metalfleet-token-1"]

    def is_refused():
        try:
            old.get(NAMESPACE.ref("default"))
        except RejectedError:
            return True

    eventually(is_refused)
    assert life.stack.preview(life.config()) == {}


def test_a_kubeconfig_on_the_manager_runs_no_program_here(life):
    text = yaml.safe_dump(
        kubeconfig.single({"server": "https://shop.invalid"}, {"exec": {"command": "true"}})
    )
    life.api.apply(SECRET.new("odd-kubeconfig", "default", stringData={"value": text}))
    with pytest.raises(Failure, match="odd-kubeconfig has `exec`"):
        admin_login(life.api, kinds.NamedCluster(name="odd", namespace="default"))


def test_a_rancher_that_manages_it_is_not_uninstalled(life):
    installed = RancherSettings(existing=False, stays=False)
    [found] = RancherLifecycle(installed, life.api).judge(Change(installed, None))
    assert (found.level, found.effect.partition(",")[0]) == (
        Level.REFUSED,
        "manages the machines of metal3/shop",
    )


def test_health_checks_go_when_they_are_taken_out_and_so_do_their_reboots(life):
    for name in ("shop", "other"):
        life.api.apply(kinds.REMEDIATION.new(name, "metal3", labels={kinds.CLUSTER_NAME: name}))
    life.up(healthChecks=None, deletionProtection=False, secrets={"login": {"token": "s3cret"}})
    assert life.api.list(kinds.HEALTH_CHECK) + life.api.list(kinds.REMEDIATION_TEMPLATE) == []
    assert [Ref.of(each).name for each in life.api.list(kinds.REMEDIATION)] == ["other"]


def test_one_destroy_returns_the_hosts_before_it_lets_go_of_them(life):
    used = life.hosts("server") + life.hosts()
    life.stack.destroy()
    assert life.api.list(kinds.CLUSTER) + life.api.list(kinds.MACHINE) + life.api.list(HOST) == []
    assert life.api.get(SECRET.ref("login", "metal3")) is None
    assert life.api.get(rancher.MANAGEMENT_CLUSTER.ref(rancher.cluster_id("shop"))) is None
    for name in used:
        events = life.manager.events(name)
        assert events.count("deprovisioned") == events.count("imaged") > 0
    assert life.api.get(THEIRS)
