"""What needs no cluster: mistakes, the objects, and the review of two revisions."""

import pulumi
import pytest
from pydantic import SecretStr

from metalfleet.base.consequence import Level
from metalfleet.base.errors import Failure
from metalfleet.components import (
    BareMetalOperator,
    BareMetalOperatorArgs,
    WorkloadCluster,
    WorkloadClusterArgs,
)
from metalfleet.components.common.metal3 import FAILURE_DOMAIN
from metalfleet.kube import Cluster
from metalfleet.kube.objects import dig, label, merge
from metalfleet.review.offline import compared, declare
from metalfleet.stacks.declarations import objects_of
from metalfleet.stacks.mock_run import run_with_mocks
from support import self_managed_rancher
from support.bare_metal import IMAGED, fleet, host
from support.rancher import SERVER
from support.reviews import assert_found
from support.self_managed_rancher import INFRASTRUCTURE, NEXT_KUBERNETES
from support.settings import environment, mistakes
from support.workload_cluster import BONDED, on_metal, pool, site, virtual

HOSTS = [*pool("shop", 4), *pool("lab", 2)]
APPS = {"name": "apps", "replicas": 2}
SHARED = {"infrastructure": {"sharedHosts": True, "machine": {"hostSelector": {"pool": "shop"}}}}
SPREAD = {"controlPlane": {"replicas": 3, "spreadBy": "rack"}}


def shop(hosts=HOSTS, **settings):
    return site([on_metal("shop", **settings)], hosts)


def networks(*listed):
    return shop(infrastructure={"networks": [*listed], "endpoint": {"address": "192.0.2.11"}})


def under_a_self_managed_rancher(clusters, hosts=(), **settings):
    config = self_managed_rancher.config(
        "metal3", [*pool("rancher", 4, labels={"role": "rancher"}), *hosts], **settings
    )
    return config | {
        "workloadCluster": [each | {"namespace": self_managed_rancher.NAMESPACE} for each in clusters]
    }


def resources(config):
    return declare(environment(config)).resources


def objects(config, kind):
    return [obj for each in resources(config).values() for obj in objects_of(each) if obj["kind"] == kind]


def reviewed(before, after):
    return compared(declare(environment(before)), declare(environment(after)), "prod")


@pytest.mark.parametrize(
    ("config", "said"),
    [
        (shop(pool("shop", 1)), "workloadCluster.controlPlane.maxSurge: a rollout needs a spare host"),
        (shop(workers=[APPS | {"replicas": 4}]), "workloadCluster.workers[0].replicas: is 4, but 4 new hosts"),
        (shop([*HOSTS, host("db", state="running", labels={"pool": "shop"})]), "hostSelector: reaches db, which is `running`"),
        (shop([*HOSTS, host("web", labels={"pool": "shop"}, **IMAGED)]), "reaches web, which has an image of its own"),
        (site([on_metal("shop"), on_metal("lab", 2, **SHARED)], HOSTS), "workloadCluster[0].infrastructure.machine.hostSelector: reaches shop1, shop2, shop3, shop4, which cluster lab may take too"),
        (site([on_metal("shop", **SHARED), on_metal("lab", 2, **SHARED)], HOSTS[:3]), "other pools may take 2 of them"),
        (under_a_self_managed_rancher([on_metal("rancher-2", infrastructure={"machine": {"hostSelector": {"pool": "rancher"}}})]), "which cluster rancher may take too"),
        (site([on_metal("shop"), on_metal("lab")], HOSTS), "10.1.1.10 clashes with the cluster's endpoint"),
        (site([on_metal("shop"), on_metal("lab", infrastructure={"endpoint": {"address": "10.1.1.11"}})], HOSTS), "10.1.1.20-10.1.1.39 clashes with the nodes' range"),
        (shop([*HOSTS, host("other", networkData={"address": "10.1.1.21/24"})]), "clashes with"),
        (shop(podCidr="10.1.0.0/16"), "podCidr: the pod range 10.1.0.0/16 overlaps"),
        (shop(None), "Metal3 needs hosts; add metalfleet:bareMetal with `cluster: mgmt`"),
        (site([on_metal("shop")], HOSTS, namespace="racks"), "namespace: Cluster API claims only hosts in its own namespace; set it to racks"),
        (shop(infrastructure={"networks": []}), "infrastructure.networks: is required, as shop1"),
        (shop(infrastructure={"machine": {"spec": {"hostSelector": {"matchLabels": {"pool": "lab"}}}}}), "so that the hosts can be planned"),
        (shop(controlPlane={"leaving": ["shop9"]}), "leaving: there is no host shop9; did you mean"),
        (shop(**SPREAD), "shop1, shop2, shop3, shop4 may be taken, and has no label rack"),
        (shop(pool("shop", 4, "a"), **SPREAD), "all its hosts have rack=a"),
        (shop(pool("shop", 5, "abc"), **SPREAD), "it can count on 1 hosts with rack=c and needs 2"),
        (shop(pool("shop", 8, "abc"), workers=[APPS], **SPREAD), "it can count on 1 hosts with rack=a and needs 2"),
        (shop(pool("shop", 6, "abc", labels={FAILURE_DOMAIN: "x"}), **SPREAD), f"must have the label {FAILURE_DOMAIN}=a"),
        (networks(BONDED[0] | {"interface": "uplink"}), "networks[0].interface: cloud-init will call it bond0"),
        (networks(BONDED[0], BONDED[1] | {"interface": "vlan100"}), "networks[1].interface: cloud-init will call it bond0.100"),
        (networks(BONDED[1]), "networks[0].vlan.link: bond0 is no listed interface or bond"),
        (networks(BONDED[0] | {"mtu": 1500}, *BONDED[1:]), "networks[2].mtu: is more than the 1500 of bond0"),
        (networks(BONDED[0] | {"mtu": 9216}), "takes at most 9000"),
        (networks(*BONDED, {"interface": "ens1f0"}), "ens1f0 has an entry of its own"),
        (networks(BONDED[0], BONDED[2] | {"routes": [{"to": "198.51.100.0/24", "via": "192.0.2.1"}]}), "routes[0].via: 192.0.2.1 is outside 203.0.113.0/24"),
        (shop(infrastructure={"networks": BONDED, "endpoint": {"address": "192.0.2.11", "interface": "ens1f0"}}), "endpoint.interface: is part of bond0"),
        (shop(workers=[APPS | {"machine": {"networks": [{"interface": "eno1", "cidr": "10.2.0.0/24", "start": "10.2.0.5", "end": "10.2.0.9"}]}}]), "workers[0].machine.networks[0].pool: infrastructure.networks[0] has another range in eno1"),
        (site([virtual("shop", healthChecks={"reboot": True})]), "healthChecks.reboot: is only for Metal3"),
        (shop(infrastructure={"endpoint": {"address": "192.0.2.1"}, "networks": BONDED}), "endpoint.address: is a router on bond0.100"),
        (shop(infrastructure={"endpoint": {"address": "10.9.9.9"}}), "endpoint.address: is not on the network of eno1"),
        (shop(infrastructure={"endpoint": {"address": "192.0.2.9", "interface": "bond0.200"}, "networks": BONDED}), "is not on the network of bond0.200"),
        (shop(infrastructure={"endpoint": {"interface": "eno2"}}), "endpoint.interface: eno2 is not in `networks`"),
        (networks(*BONDED[:2], BONDED[2] | {"gateway": "203.0.113.1"}), "networks[2].gateway: bond0.100 has the default route already"),
        (shop(infrastructure={"spec": {"controlPlaneEndpoint": {"host": "10.1.2.10"}}}), "controlPlaneEndpoint: cannot be overridden"),
        (shop(healthChecks={"reboot": True, "replace": True}), "healthChecks.replace: would never happen"),
        (site([virtual("shop", healthChecks={})]), "healthChecks: does nothing"),
        (site([virtual("shop", manager="mgnt")]), "manager: there is no cluster mgnt; did you mean mgmt?"),
        (site([virtual("shop")]) | {"clusters": {}}, "manager: is required unless"),
        (site([virtual("shop", manager="lab"), virtual("lab", manager="shop")]), "manager: lab needs shop itself"),
        (site([virtual("mgmt")]), "makes a cluster mgmt, but that name is taken"),
        (site([virtual("local")]), "Rancher keeps the name `local`"),
        (site([virtual("shop", rollout={"maxUnavailable": 1}), virtual("lab", rollout={"maxUnavailable": 2})]), "workloadCluster[1].rollout: shop gives it for all clusters of mgmt"),
        (site([virtual("shop", rollout={"down": ["lap"]}), virtual("lab")]), "rollout.down[0]: there is no lap; did you mean lab?"),
        (under_a_self_managed_rancher([virtual("shop", providers={"rke2": {"version": "v0.26.0"}})]), "providers.rke2: rancher shares that provider"),
        (under_a_self_managed_rancher([virtual("shop", kubernetesVersion="v1.37.0+rke2r1")]), "Rancher 2.15.0 manages Kubernetes 1.34 to 1.36"),
        (under_a_self_managed_rancher([virtual("shop")], content={"projects": [{"name": "A", "cluster": "shap"}]}), "this Rancher does not manage shap; did you mean shop?"),
        (site([virtual("shop")]) | {"rancher": {"server": SERVER | {"features": {"turtles": False}}}}, "has `turtles` turned off"),
    ],
)  # fmt: skip
def test_a_mistake_is_named(config, said):
    assert said in "\n".join(mistakes(config))


@pytest.mark.parametrize(
    "config",
    [
        site([on_metal("shop", **SHARED), on_metal("lab", 2, **SHARED)], HOSTS[:4]),
        shop(pool("shop", 6, "abc"), **SPREAD),
        shop(pool("shop", 4, "abcd"), **SPREAD),
        shop(pool("shop", 3, "abc"), **merge(SPREAD, {"controlPlane": {"maxSurge": 0}})),
        self_managed_rancher.config("metal3", [*pool("n", 4, labels={"role": "rancher"}), host(state="running", labels={"role": "rancher"})]),
        *(site(virtual("shop", provider)) for provider in INFRASTRUCTURE if provider != "metal3"),
    ],
)  # fmt: skip
def test_these_are_no_mistakes(config):
    assert mistakes(config) == []
    assert objects(config, "RKE2ControlPlane")


def test_bonds_and_vlans_reach_the_data_template_and_each_range_gets_a_pool():
    config = networks(*BONDED)
    [data] = (each["spec"]["networkData"] for each in objects(config, "Metal3DataTemplate"))
    links = {each["id"]: each for sort in data["links"].values() for each in sort}
    assert {name: each.get("mtu") for name, each in links.items()} == {
        "ens1f0": 9000,
        "ens1f1": 9000,
        "bond0": 9000,
        "bond0.100": None,
        "bond0.200": 9000,
    }
    assert (links["bond0"]["bondLinks"], links["bond0.200"]["vlanLink"]) == (["ens1f0", "ens1f1"], "bond0")
    assert links["bond0.200"]["macAddress"] == {"fromHostInterface": "ens1f0"}
    assert [*data["networks"]] == ["ipv4"]
    assert data["networks"]["ipv4"][1]["routes"] == [
        {"network": "198.51.100.0", "prefix": 24, "gateway": {"string": "203.0.113.1"}}
    ]
    pools = [each["metadata"]["name"] for each in objects(config, "IPPool")]
    assert (
        pools
        == [each["ipAddressFromIPPool"] for each in data["networks"]["ipv4"]]
        == ["shop-bond0.100", "shop-bond0.200"]
    )
    [control_plane] = objects(config, "RKE2ControlPlane")
    assert control_plane["spec"]["preRKE2Commands"] == ["echo 100 > /sys/class/net/bond0/bonding/miimon"]


def test_a_pool_on_other_hardware_has_its_own_interfaces_and_can_share_the_addresses():
    [network] = on_metal("shop")["infrastructure"]["networks"]
    config = shop(
        workers=[APPS | {"machine": {"networks": [network | {"interface": "ens5", "pool": "eno1"}]}}]
    )
    assert (len(objects(config, "Metal3DataTemplate")), len(objects(config, "IPPool"))) == (2, 1)


@pytest.mark.parametrize(
    "config",
    [
        shop([*pool("shop", 6, "abc"), host("other")], **SPREAD),
        self_managed_rancher.config(
            "metal3", [*pool("shop", 6, "abc", labels={"role": "rancher"}), host("other")], **SPREAD
        ),
    ],
)
def test_a_spread_control_plane_labels_its_hosts_for_the_provider(config):
    [cluster] = objects(config, "Metal3Cluster")
    assert cluster["spec"]["failureDomains"] == [{"name": rack, "controlPlane": True} for rack in "abc"]
    assert [label(each, FAILURE_DOMAIN) for each in objects(config, "BareMetalHost")] == [None, *"abcabc"]


def test_reboots_never_end_in_a_replacement_which_takes_a_setting_of_its_own():
    rebooted, replaced = (shop(healthChecks={key: True}) for key in ("reboot", "replace"))
    [template] = objects(rebooted, "Metal3RemediationTemplate")
    assert dig(template, "spec", "template", "spec", "strategy", "retryLimit") == 2**31 - 1
    assert [reviewed(shop(), each).worst for each in (rebooted, replaced)] == [
        Level.DISRUPTIVE,
        Level.DESTRUCTIVE,
    ]


def test_an_upgrade_shows_no_new_secret():
    review = reviewed(shop(), shop(kubernetesVersion=NEXT_KUBERNETES))
    assert not [field for change in review.changes for field in change.fields if "secret" in field.path]


def test_a_workload_cluster_on_docker_does_not_get_the_engines_socket():
    [template] = objects(site(virtual("shop")), "DevMachineTemplate")
    assert "extraMounts" not in dig(template, "spec", "template", "spec", "backend", "docker")


def test_each_provider_is_declared_once_and_the_managers_own_are_used():
    clusters = [on_metal("shop"), virtual("a", "aws"), virtual("b", "aws")]
    names = [
        each["metadata"]["name"]
        for each in objects(under_a_self_managed_rancher(clusters, HOSTS), "CAPIProvider")
    ]
    assert sorted(names) == ["aws", "cluster-api", "metal3", "metal3", "rke2-bootstrap", "rke2-control-plane"]


def test_clusters_that_share_a_provider_cannot_give_it_different_credentials():
    other = virtual("b", "aws", infrastructure={"credentials": SecretStr("other")})
    with pytest.raises(Failure, match=r"b: infrastructure\.credentials: differs"):
        resources(under_a_self_managed_rancher([virtual("a", "aws"), other]))


CONTENT = {
    "projects": [{"name": "Shop", "cluster": "shop", "namespaces": ["shop"]}],
    "clusterBindings": [{"cluster": "shop", "role": "cluster-owner", "subjects": ["github_team://7"]}],
    "gitRepos": [{"name": "apps", "repo": "https://git.example.com/apps", "selector": {"tier": "shop"}, "keepResources": False}],
}  # fmt: skip
MANAGERS = {
    "selfManagedRancher": lambda **cluster: under_a_self_managed_rancher([virtual("shop", **cluster)], content=CONTENT),
    "rancher": lambda **cluster: site(virtual("shop", **cluster)) | {"rancher": {"server": SERVER, "content": CONTENT}},
    "rancherVcluster": lambda **cluster: site(virtual("shop", manager="inner", **cluster)) | {"rancherVcluster": SERVER | {"name": "inner", "content": CONTENT}},
}  # fmt: skip


@pytest.mark.parametrize("key", MANAGERS)
def test_its_managers_content_names_it_like_any_cluster(key):
    before, after = (MANAGERS[key](labels={"tier": tier}) for tier in ("shop", "lab"))
    assert [each["metadata"]["name"] for each in objects(before, "Cluster")].count("shop") == 2
    assert_found(reviewed(before, after), Level.DESTRUCTIVE, "stops matching repository apps", "cluster shop")


def test_its_import_stays_when_the_stack_takes_up_its_rancher():
    before = site(virtual("shop"))
    assert reviewed(before, before | {"rancher": {"existing": True}}).worst in (None, Level.NOTICE)


def test_it_comes_after_the_managers_own_machines_and_goes_before_the_move_back():
    found = resources(under_a_self_managed_rancher([on_metal("shop")], HOSTS))
    todo, earlier = [urn for urn in found if urn.endswith("::rancher/workload-clusters")], set()
    while todo:
        todo += {*found[todo.pop()].dependencies} - earlier
        earlier |= {*todo}
    assert {"self-managed-workers-settled", "self-managed-return", "bare-metal-hosts"} <= {
        found[urn].name for urn in earlier
    }


LEAVING = {"workers": [APPS | {"replicas": 1, "leaving": ["shop3"]}]}


@pytest.mark.parametrize(
    ("after", "level", "phrase"),
    [
        ({"kubernetesVersion": NEXT_KUBERNETES}, Level.IRREVERSIBLE, "control plane of cluster shop: Kubernetes goes from"),
        ({"kubernetesVersion": "v1.34.3+rke2r1"}, Level.REFUSED, "is a downgrade"),
        ({"replaceMachines": 1}, Level.DESTRUCTIVE, "pool apps of cluster shop: its machines are replaced"),
        (LEAVING, Level.DESTRUCTIVE, "shop3: leaves pool apps"),
        ({"workers": [APPS | {"leaving": ["shop3"]}]}, Level.REFUSED, "`replicas` is lowered by 0"),
        ({"workers": []}, Level.REFUSED, "still has machines"),
        ({"tokenRotation": 1}, Level.DISRUPTIVE, "old token is revoked"),
        ({"cni": "cilium"}, Level.REFUSED, "cni: cannot change"),
        ({"clusterName": "other"}, Level.REFUSED, "clusterName: cannot change"),
        ({"deletionProtection": False}, Level.NOTICE, "loses its deletion protection"),
        ({"infrastructure": {"networks": [on_metal("shop")["infrastructure"]["networks"][0] | {"interface": "eno2"}]}}, Level.REFUSED, "set `pool: eno1` to keep that pool"),
    ],
)  # fmt: skip
def test_an_edit_is_judged(after, level, phrase):
    assert_found(reviewed(shop(workers=[APPS]), shop(**{"workers": [APPS], **after})), level, phrase)


def test_one_pool_is_replaced_alone():
    review = reviewed(shop(workers=[APPS]), shop(workers=[APPS | {"replaceMachines": 1}]))
    assert {each.subject for each in review.consequences} == {"pool apps of cluster shop"}


def test_a_new_cluster_names_the_hosts_that_it_may_overwrite():
    review = reviewed({"bareMetal": fleet(*HOSTS)}, shop())
    assert [each.subject for each in review.consequences if "overwrites its root disk" in each.effect] == [
        f"shop{n}" for n in range(1, 5)
    ]


def test_removal_is_protected_and_then_names_the_hosts():
    hosts = pool("shop", 2, cleaning=True)
    without = {"bareMetal": fleet(*hosts)}
    assert_found(reviewed(shop(hosts), without), Level.REFUSED, "is protected")
    review = reviewed(shop(hosts, deletionProtection=False), without)
    assert review.worst is Level.DESTRUCTIVE
    assert_found(review, Level.DESTRUCTIVE, "the partition table of every disk is wiped", "shop2")


def test_it_cannot_move_to_another_manager():
    clusters = {"clusters": {name: {"kubeconfig": name} for name in "ab"}}
    before, after = (
        site(virtual("shop", manager=name, deletionProtection=False)) | clusters for name in "ab"
    )
    assert_found(reviewed(before, after), Level.REFUSED, "manager: cannot change")


def test_upgrades_go_in_waves_under_the_rollout_that_one_cluster_gives():
    def clusters(**settings):
        return site(
            [
                virtual(name, **settings, **({"rollout": {"maxUnavailable": 2}} if name == "b" else {}))
                for name in "abc"
            ]
        )

    review = reviewed(clusters(), clusters(kubernetesVersion=NEXT_KUBERNETES))
    waves = {each.subject: each.effect for each in review.consequences if "wave" in each.effect}
    assert waves == {
        "cluster a": "goes in wave 1 of 2",
        "cluster b": "goes in wave 1 of 2",
        "cluster c": "goes in wave 2 of 2",
    }


def test_a_program_of_ones_own_gets_the_same_plan():
    def program(*names):
        manager = Cluster("mgmt", kubeconfig="mgmt.kubeconfig")
        given = {key: value for key, value in fleet(*HOSTS, mode="existing").items() if key != "cluster"}
        metal = BareMetalOperator("metal", BareMetalOperatorArgs(**given), cluster=manager)
        for number, name in enumerate(names):
            given = {key: value for key, value in on_metal("shop", number).items() if key != "name"}
            made = WorkloadCluster(name, WorkloadClusterArgs(**given), manager=manager, hosts=metal.pool)
            assert isinstance(made.kubeconfig, pulumi.Output)

    declared = [obj for each in run_with_mocks(lambda: program("one")) for obj in objects_of(each)]
    assert [each["metadata"]["name"] for each in declared if each["kind"] == "Cluster"] == ["one", "one"]
    with pytest.raises(Failure, match=r"two: .*which cluster one may take too"):
        run_with_mocks(lambda: program("one", "two"))
