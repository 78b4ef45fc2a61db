"""Guests and what they need, under a Rancher elsewhere."""

import json
from types import SimpleNamespace
from unittest import mock

import pytest
import yaml

from metalfleet.base.consequence import Level
from metalfleet.base.errors import Failure
from metalfleet.components.harvester_mcm.guests.readiness import NamedGuest, deployments, is_ready
from metalfleet.components.harvester_mcm.kinds import (
    IMAGE,
    IP_POOL,
    LOAD_BALANCER,
    MACHINE_CONFIG,
    NETWORK,
    VLAN_CONFIG,
    VM,
)
from metalfleet.components.harvester_mcm.networks.objects import ROUTE
from metalfleet.components.harvester_mcm.vm_images import ImageArgs
from metalfleet.components.rancher import harvester as harvesters
from metalfleet.components.rancher import kinds
from metalfleet.kube.apply.writer import Writer
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.client.api import Api, ApiError
from metalfleet.kube.client.connection import client
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import (
    CONFIG_MAP,
    CRD,
    NAMESPACE,
    SECRET,
    SERVICE_ACCOUNT,
    VOLUME_CLAIM,
    Kind,
    Ref,
    annotation,
    secret_text,
)
from metalfleet.kube.resources.removal import removal_consequences
from support import harvester_mcm as given
from support.harvester_mcm import guest, pool, provisioning_cluster, settings
from support.rancher import deny_once, eventually, fails_until_woken, gives_up

UPLINK = {"name": "data", "mtu": 9000, "uplinks": [{"nics": ["eno2"]}]}
VLAN = {**given.NETWORK, "clusterNetwork": "data"}
RANGE = {"subnet": "192.0.2.0/24", "rangeStart": "192.0.2.100", "rangeEnd": "192.0.2.120"}
LENDER = {"name": "lb", "network": "vlan100", "guests": ["web"], "ranges": [RANGE]}
SERVERS, WORKERS = pool("servers"), pool("workers", roles=["worker"])
WEB = guest("web", SERVERS, WORKERS)


@pytest.fixture(scope="module")
def site(config):
    def build(*guests, **keys):
        needs = {
            "clusterNetworks": [UPLINK],
            "networks": [VLAN],
            "ipPools": [LENDER],
            "deleteNamespaces": True,
        }
        return config(settings(*(guests or [WEB]), **{**needs, **keys}))

    return build


@pytest.fixture
def running(stack, site):
    stack.up(site())
    return stack


def vms(harvester, namespace="web"):
    return {each["metadata"]["name"] for each in harvester.api.list(VM, namespace)}


def test_a_guest_gets_all_that_it_needs_and_controllers_cause_no_diff(running, site, harvester, rancher):
    assert len(vms(harvester)) == 2
    network = harvester.api.get(NETWORK.ref("vlan100", "default"))
    assert (
        json.loads(network["spec"]["config"]).items()
        >= {"bridge": "data-br", "vlan": 100, "mtu": 9000}.items()
    )
    assert "connectivity" in annotation(network, ROUTE)
    assert harvester.api.get(IP_POOL.ref("lb"))["spec"]["selector"] == {
        "network": "default/vlan100",
        "scope": [{"project": "*", "namespace": "web", "guestCluster": "web"}],
    }
    for config in rancher.api.list(MACHINE_CONFIG):
        assert yaml.safe_load(config["userData"])["packages"] == ["qemu-guest-agent"]
    assert harvester.events("registration") == ["verified"]
    running.refresh()
    assert running.preview(site()) == {}


def test_the_cloud_provider_can_act_only_in_the_guests_namespace(running, harvester, rancher):
    text = secret_text(rancher.api.get(SECRET.ref("web-cloud-provider", kinds.FLEET_DEFAULT)), "credential")
    cluster, user = kubeconfig.select(text, None)
    assert cluster["server"] == "https://127.0.0.1:6443"
    provider = Api({**cluster, "server": harvester.api.server}, user)
    assert len(provider.list(VOLUME_CLAIM, "web")) == 2
    with pytest.raises(ApiError, match="forbidden"):
        provider.list(VOLUME_CLAIM, "default")


def test_another_component_can_use_a_guest_through_its_kubeconfig(running, site, sandbox):
    assert not [each for each in sandbox.clusters() if each.name.startswith("guest-")]
    running.up(site(content={"projects": [{"name": "shop", "cluster": "web", "namespaces": ["shop"]}]}))
    [inside] = [each for each in sandbox.clusters() if each.name.startswith("guest-web")]
    assert annotation(inside.api.get(NAMESPACE.ref("shop")), kinds.PROJECT_ID).startswith(
        kinds.cluster_id("web")
    )


def test_a_version_that_is_newer_than_ranchers_default_is_named(running, site, rancher, capfd):
    default = kinds.SETTING.new("rke2-default-version", value="1.35.9+rke2r1")
    rancher.api.apply(default)
    for version, is_named in (("v1.35.9+rke2r1", False), ("v1.35.99+rke2r9", True)):
        running.preview(site({**WEB, "kubernetesVersion": version}))
        assert ("newer than Rancher's default of v1.35.9+rke2r1" in capfd.readouterr().err) is is_named
    rancher.api.delete(kinds.SETTING.ref("rke2-default-version"))


def test_scaling_and_upgrading_rebuild_nothing(running, site, harvester, rancher, capfd):
    before = vms(harvester)
    larger = guest("web", SERVERS, {**WORKERS, "quantity": 3}, kubernetesVersion="v1.35.9+rke2r1")
    running.up(site(larger))
    assert before < vms(harvester)
    assert len(vms(harvester)) == 4
    assert "rebuilds" not in capfd.readouterr().err
    record = rancher.api.get(kinds.MANAGEMENT_CLUSTER.ref(kinds.cluster_id("web")))
    assert record["status"]["version"]["gitVersion"] == "v1.35.9+rke2r1"
    with pytest.raises(Failure, match="is a downgrade"):
        running.preview(site())
    rancher.api.patch(
        kinds.PROVISIONING_CLUSTER.ref("web", kinds.FLEET_DEFAULT),
        {"spec": {"kubernetesVersion": WEB["kubernetesVersion"]}},
    )


@pytest.mark.parametrize(
    ("guests", "keys", "reason"),
    [
        ([guest("other")], {"ipPools": None}, "guest web: is protected"),
        ([{**WEB, "namespace": "elsewhere"}], {}, r"guests\[web\].namespace: cannot change"),
        ([{**WEB, "cni": "cilium"}], {}, "cni: cannot change"),
        ([{**WEB, "kubernetesVersion": "v1.37.0+rke2r1"}], {}, "skips a minor version"),
        ([guest("web", pool("renamed"), WORKERS)], {}, "would lose every etcd machine"),
        ([guest("web", SERVERS, pool("workers", roles=["controlPlane"]))], {}, "cannot change its roles"),
        (
            [guest("web", SERVERS, {**WORKERS, "image": "default/nothing"})],
            {},
            "default/nothing: does not exist",
        ),
        ([WEB], {"networks": [{**VLAN, "vlan": 101}]}, "stop its VMs first"),
        ([WEB], {"networks": [given.NETWORK]}, "cannot leave data"),
        ([WEB], {"clusterNetworks": [{**UPLINK, "mtu": 1500}]}, "stop the VMs on data first"),
        (
            [WEB],
            {"clusterNetworks": [UPLINK, {"name": "b", "uplinks": [{"nics": ["c"], "miimon": 0}]}]},
            "miimon",
        ),
        ([WEB], {"uiExtension": {"version": "1.7.1"}}, "older than Harvester v1.8.2"),
        ([WEB], {"installed": False, "installer": given.INSTALLER}, "cannot go back to false"),
    ],
)
def test_an_edit_that_would_break_a_running_guest_is_refused_in_the_preview(
    running, site, guests, keys, reason
):
    with pytest.raises(Failure, match=reason):
        running.preview(site(*guests, **keys))


def test_a_new_image_is_ready_before_the_vms_move_and_the_old_goes_last(running, site, harvester, capfd):
    [old] = [each["metadata"]["name"] for each in harvester.api.list(IMAGE)]
    before, seen = vms(harvester), len(harvester.events("images"))
    running.preview(site(images=[given.NEWER_IMAGE]))
    assert (
        "guest web pool servers, guest web pool workers: its machines are replaced" in capfd.readouterr().err
    )
    running.up(site(images=[given.NEWER_IMAGE]))
    [new] = harvester.api.list(IMAGE)
    assert not before & vms(harvester)
    assert {each["spec"]["storageClassName"] for each in harvester.api.list(VOLUME_CLAIM)} == {
        new["status"]["storageClassName"]
    }
    assert harvester.events("images")[seen:] == [f"imported {new['metadata']['name']}", f"deleted {old}"]


def test_putting_back_a_machine_config_that_was_edited_in_rancher_is_a_rebuild(running, site, rancher, capfd):
    [config] = [each for each in rancher.api.list(MACHINE_CONFIG) if "-workers-" in each["metadata"]["name"]]
    rancher.api.patch(Ref.of(config), {"memorySize": "16"})
    capfd.readouterr()
    running.preview(site({**WEB, "labels": {"harmless": "edit"}}))
    assert "destructive: guest web pool workers: its machines are replaced" in capfd.readouterr().err
    rancher.api.patch(Ref.of(config), {"memorySize": config["memorySize"]})


def test_reverting_a_pool_that_a_failed_run_added_deletes_its_vms(running, site, harvester, capfd):
    failing = mock.patch.object(Writer, "remove", side_effect=Failure("killed"))
    with failing, pytest.raises(Failure, match="killed"):
        running.up(site(guest("web", SERVERS, WORKERS, pool("extra", roles=["worker"]))))
    capfd.readouterr()
    running.up(site())
    assert "destructive: guest web pool extra: drains and deletes 1 of its machines" in capfd.readouterr().err


def test_a_guest_is_not_ready_while_a_pool_still_has_old_machines(running, rancher):
    pools = deployments(rancher.api, "web")
    [workers] = [each for each in pools if each["metadata"]["name"] == "web-workers"]
    source = workers["spec"]["template"]["spec"]["infrastructureRef"]
    ref = Kind(f"{source['apiGroup']}/v1", source["kind"]).ref(source["name"], kinds.FLEET_DEFAULT)
    template = rancher.api.get(ref)
    api = SimpleNamespace(
        get=lambda asked: template if asked == ref else rancher.api.get(asked), list=lambda *_, **__: pools
    )
    assert is_ready(api, NamedGuest(guest="web")) is None
    for part, stale in (
        (workers["status"], {"upToDateReplicas": 0}),
        (workers["spec"], {"replicas": 2}),
        (template["spec"]["template"]["spec"], {"cpuCount": "1"}),
    ):
        with mock.patch.dict(part, stale), pytest.raises(Pending, match="replacing the VMs of web-workers"):
            is_ready(api, NamedGuest(guest="web"))


def test_an_edit_that_rancher_has_only_marked_as_seen_is_not_done(running, site, harvester, rancher):
    before, larger = vms(harvester), site(guest("web", SERVERS, {**WORKERS, "memoryGib": 8}))
    fails_until_woken(rancher.asleep("RKEControlPlane"), lambda: running.up(larger), "edit")
    assert vms(harvester) != before
    tuned = site({**WEB, "spec": {"rkeConfig": {"machineGlobalConfig": {"etcd-expose-metrics": True}}}})
    fails_until_woken(rancher.fault("RKEControlPlane/web", "stall"), lambda: running.up(tuned), "edit")


def test_a_rebuild_is_not_done_before_its_machine_deployment_has_rolled_out(
    running, site, harvester, rancher
):
    before, larger = vms(harvester), site(guest("web", SERVERS, {**WORKERS, "memoryGib": 8}))
    with rancher.fault("MachineDeployment/web-workers", "stall"):
        with rancher.asleep("MachineDeployment"):
            gives_up(lambda: running.up(larger), "replacing the VMs of web-workers")
        eventually(
            lambda: any(
                each["metadata"]["generation"] != each["status"]["observedGeneration"]
                for each in deployments(rancher.api, "web")
            )
        )
        gives_up(lambda: running.up(larger), "replacing the VMs of web-workers")
    running.up(larger)
    assert vms(harvester) != before


def test_an_amount_that_rancher_spells_in_its_own_way_does_not_hold_up_a_guest(running, site):
    agent = {"overrideResourceRequirements": {"limits": {"cpu": 1}}}
    running.up(site({**WEB, "spec": {"clusterAgentDeploymentCustomization": agent}}, timeout=30))


@pytest.mark.long
def test_a_larger_pool_and_a_second_uplink_are_not_done_before_harvester_has_acted(running, site, harvester):
    wider = site(ipPools=[{**LENDER, "ranges": [{"subnet": "192.0.2.0/25"}]}])
    fails_until_woken(harvester.asleep("IPPool"), lambda: running.up(wider), "pool lb")

    def spare(name):
        network = {"name": "spare", "uplinks": [{"name": name, "nics": ["eno3"]}]}
        return running.up(site(clusterNetworks=[UPLINK, network]))

    spare("old")
    fails_until_woken(
        harvester.fault("VlanConfig/spare-new", "stall"), lambda: spare("new"), "cluster network spare"
    )


def test_what_harvesters_webhook_denies_until_its_cache_has_caught_up_is_sent_again(
    running, site, monkeypatch
):
    left = deny_once(
        monkeypatch,
        apply={
            VLAN_CONFIG.kind: "it refers to a none-existing cluster network spare or error",
            NETWORK.kind: "nad MTU 9000 does not match cluster network MTU 1500",
        },
        delete={"ClusterNetwork": "vlanconfig(s) [spare-all] under this clusternetwork are still existing"},
    )
    uplinks = [UPLINK, {"name": "spare", "uplinks": [{"nics": ["eno3"]}]}]
    running.up(site(clusterNetworks=uplinks, networks=[VLAN, {"name": "other", "vlan": 7}]))
    running.up(site())
    assert left == {"apply": {}, "delete": {}}


def test_an_image_is_stored_in_a_class_that_is_not_longhorns(running, site, harvester):
    harvester.api.apply(Kind("storage.k8s.io/v1", "StorageClass").new("lvm", provisioner="lvm.example.com"))
    local = {"name": "local", "url": "https://images.example.com/local.img", "storageClass": "lvm"}
    running.up(site(images=[given.IMAGE, local]))
    ref = IMAGE.ref(ImageArgs(**local).object_name, "default")
    assert harvester.api.get(ref)["status"]["storageClassName"] == "lvm"
    for edit, reason in (
        ({"checksum": "0" * 128}, "verifies no `checksum`"),
        ({"storageClass": "x"}, "no class x"),
    ):
        with pytest.raises(Failure, match=reason):
            running.preview(site(images=[given.IMAGE, local | edit]))
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    unrelated = harvester.api.apply(
        VOLUME_CLAIM.new("data", "default", spec=claim | {"storageClassName": "lvm"})
    )
    running.up(site())
    assert harvester.api.get(ref) is None
    harvester.api.delete(Ref.of(unrelated))


def test_an_image_that_backs_somebody_elses_volume_stays(running, site, harvester):
    extra = {"name": "extra", "url": "https://images.example.com/extra.img"}
    running.up(site(images=[given.IMAGE, extra]))
    [image] = [each for each in harvester.api.list(IMAGE) if each["metadata"]["name"].startswith("extra")]
    claim = {
        "accessModes": ["ReadWriteMany"],
        "resources": {"requests": {"storage": "1Gi"}},
        "storageClassName": image["status"]["storageClassName"],
    }
    harvester.api.apply(VOLUME_CLAIM.new("theirs", "default", spec=claim))
    running.up(site())
    assert harvester.api.get(Ref.of(image))
    harvester.api.delete(Ref.of(image))
    harvester.api.delete(VOLUME_CLAIM.ref("theirs", "default"))


def test_a_failed_download_or_uplink_is_reported_in_harvesters_words(running, site, harvester):
    harvester.set_fault("VlanConfig/spare-all", "link eno9 not found")
    with pytest.raises(Failure, match="link eno9 not found"):
        running.up(site(clusterNetworks=[UPLINK, {"name": "spare", "uplinks": [{"nics": ["eno9"]}]}]))
    broken = {"name": "broken", "url": "https://images.example.com/missing.img"}
    harvester.set_fault(f"{IMAGE.kind}/{ImageArgs(**broken).object_name}", "got 404 Not Found")
    with pytest.raises(Failure, match="got 404 Not Found; check `url`"):
        running.up(site(images=[given.IMAGE, broken]))
    running.up(site())
    assert len(harvester.api.list(IMAGE)) == 1
    assert [each["metadata"]["name"] for each in harvester.api.list(VLAN_CONFIG)] == ["data-all"]


def test_a_renamed_uplink_is_never_beside_its_old_self(running, site, harvester, monkeypatch):
    """As Harvester's webhook demands, which the sandbox does not run."""
    apply = Api.apply

    def checked(api, obj, **options):
        if obj["kind"] == VLAN_CONFIG.kind:
            assert not api.get(VLAN_CONFIG.ref("spare-old"))
        return apply(api, obj, **options)

    def spare(name):
        return site(
            clusterNetworks=[UPLINK, {"name": "spare", "uplinks": [{"name": name, "nics": ["eno3"]}]}]
        )

    running.up(spare("old"))
    assert harvester.api.get(VLAN_CONFIG.ref("spare-old"))
    monkeypatch.setattr(Api, "apply", checked)
    running.up(spare("new"))
    assert harvester.api.get(VLAN_CONFIG.ref("spare-new"))


def test_a_pool_that_lends_an_address_names_the_holder_and_stays(running, site, harvester):
    harvester.api.patch(IP_POOL.ref("lb"), {"status": {"allocated": {"192.0.2.119": "web/shop"}}})
    with pytest.raises(Failure, match=r"still lends 192.0.2.119 \(web/shop\)"):
        running.preview(site(ipPools=[{**LENDER, "ranges": [{**RANGE, "rangeEnd": "192.0.2.110"}]}]))
    with pytest.raises(Failure, match="still lends"):
        running.up(site(ipPools=None))
    harvester.api.patch(IP_POOL.ref("lb"), {"status": {"allocated": None}})


def test_a_guests_load_balancer_does_not_hold_back_a_destroy_but_anothers_does(running, harvester):
    version = {
        "name": "v1beta1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object"}},
    }
    names = {"kind": "LoadBalancer", "plural": "loadbalancers"}
    spec = {
        "group": "loadbalancer.harvesterhci.io",
        "scope": "Namespaced",
        "names": names,
        "versions": [version],
    }
    harvester.api.apply(CRD.new("loadbalancers.loadbalancer.harvesterhci.io", spec=spec))
    harvester.api.patch(IP_POOL.ref("lb"), {"status": {"allocated": {"192.0.2.119": "web/front"}}})

    def refused(guest):
        harvester.api.apply(
            LOAD_BALANCER.new("front", "web", labels={"cloudprovider.harvesterhci.io/cluster": guest})
        )
        found = removal_consequences(running.saved(), [], client)
        return [
            each.effect for each, _ in found if each.level is Level.REFUSED and "protect" not in each.effect
        ]

    assert refused("web") == []
    assert [each[:23] for each in refused("another")] == ["still lends 192.0.2.119"]
    harvester.api.patch(IP_POOL.ref("lb"), {"status": {"allocated": None}})


def test_a_pool_may_not_overlap_one_that_exists(running, site, harvester):
    harvester.api.apply(IP_POOL.new("theirs", spec={"ranges": [{"subnet": "198.51.100.0/24"}]}))
    with pytest.raises(Failure, match="overlaps pool theirs"):
        running.preview(site(ipPools=[{**LENDER, "ranges": [RANGE, {"subnet": "198.51.100.128/25"}]}]))


def test_a_guest_that_never_comes_up_says_why_and_can_still_be_removed(running, site, harvester, rancher):
    rancher.set_fault("Cluster/stuck", "waiting for viable init node")
    with pytest.raises(Failure, match=r"(?s)viable init node.*DHCP.*qemu-guest-agent"):
        running.up(site(WEB, guest("stuck"), timeout=3))
    with pytest.raises(Failure, match="viable init node"):
        running.up(site(WEB, guest("stuck", protect=False), timeout=3))
    running.up(site())
    assert provisioning_cluster(rancher, "stuck") is None


def test_nothing_changes_while_harvester_upgrades(running, site, harvester):
    upgrade = harvesters.UPGRADE.new("hvst-upgrade", harvesters.SYSTEM_NAMESPACE, spec={"version": "v1.9.0"})
    harvester.api.apply(upgrade)
    with pytest.raises(Failure, match="Harvester is upgrading"):
        running.up(site(guest("web", SERVERS, {**WORKERS, "quantity": 2})))
    assert len(vms(harvester)) == 2
    harvester.api.apply(
        {
            **upgrade,
            "metadata": {**upgrade["metadata"], "labels": {"harvesterhci.io/upgradeState": "Succeeded"}},
        }
    )
    assert running.preview(site()) == {}


def test_teardown_goes_guests_credentials_namespaces_import(running, site, harvester, rancher):
    with pytest.raises(Failure, match="protected"):
        running.destroy()
    harvester.api.apply(CONFIG_MAP.new("left-behind", "web"))
    running.up(site({**WEB, "protect": False}))
    order = list(running.destroy())
    steps = ("guest-web-cluster", "guest-web-accounts", "namespace-web", "import-cluster", "import-agent")
    positions = [order.index(f"harvester-mcm-{step}") for step in steps]
    assert positions == sorted(positions)
    assert harvester.api.list(VM) == harvester.api.list(NETWORK) == rancher.api.list(MACHINE_CONFIG) == []
    assert harvester.api.get(NAMESPACE.ref("web")) is None
    assert harvester.api.list(SERVICE_ACCOUNT, "web") == rancher.api.list(SECRET, kinds.GLOBAL_DATA) == []
    assert kinds.registered_clusters(rancher.api) == []
    assert harvesters.imported_into(harvester.api) is None
