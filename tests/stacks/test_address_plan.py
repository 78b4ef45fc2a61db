"""The addresses of a stack, checked as one plan."""

import ipaddress
from itertools import combinations

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import SecretStr

from metalfleet.base.consequence import Level
from metalfleet.base.errors import Failure
from metalfleet.cli.main import main
from metalfleet.components import HarvesterMcm, SelfManagedRancher
from metalfleet.components.common.address_plan import Plan, clashes, spans
from metalfleet.components.harvester_mcm.args import HarvesterMcmArgs
from metalfleet.components.self_managed_rancher.args import SelfManagedRancherArgs
from metalfleet.kube.objects import merge
from metalfleet.review.revisions import compare
from support import harvester_mcm as mcm
from support.direct import DirectStack
from support.ocm_fleet import fleet
from support.reviews import Repository, assert_found
from support.self_managed_rancher import config
from support.settings import environment, mistakes

PROXY = {"url": SecretStr("http://proxy.example.com:3128")}
CLUSTERS = {"clusters": {name: {"kubeconfig": name} for name in ("mgmt", "harvester")}}


def installer(net="198.51.100", **fields):
    nodes = [{**node, "ip": f"{net}.{111 + index}"} for index, node in enumerate(mcm.INSTALLER["nodes"])]
    static = {"vip": f"{net}.110", "subnet": f"{net}.0/24", "gateway": f"{net}.1", "nodes": nodes}
    return {**mcm.INSTALLER, **static, "dnsNameservers": ["192.0.2.53"], **fields}


def harvester(*guests, **keys):
    return CLUSTERS | {"harvesterMcm": mcm.settings(*guests, **keys)}


def moved(**keys):
    return harvester(installer=installer(config={"install": keys}))


def routed(cidr):
    return [mcm.NETWORK | {"route": {"cidr": cidr, "gateway": str(ipaddress.ip_network(cidr)[1])}}]


def guest(cni="calico", variables=None, **ranges):
    spec = {"rkeConfig": {"machineGlobalConfig": {f"{key}-cidr": cidr for key, cidr in ranges.items()}}}
    spec |= {"agentEnvVars": [{"name": name, "value": value} for name, value in (variables or {}).items()]}
    return mcm.guest("web", mcm.pool(quantity=3), cni=cni, spec=spec)


def lending(subnet, **range_):
    return [{"name": "lb", "network": "vlan100", "guests": ["web"], "ranges": [{"subnet": subnet, **range_}]}]


def managed(**keys):
    """A Harvester under the self-managed Rancher."""
    return config("metal3") | harvester(manager="rancher", **keys)


REFUSED = [
    (config("metal3", serviceCidr="192.0.2.0/24"), "serviceCidr: the service range 192.0.2.0/24 overlaps the nodes' network"),
    (config("metal3", podCidr="192.0.0.0/16"), "podCidr: the pod range 192.0.0.0/16 overlaps the nodes' network"),
    (merge(config("metal3", serviceCidr="172.22.0.0/16"), {"selfManagedRancher": {"allowedOverlaps": ["172.22.0.0/25"]}}), "172.22.0.0/24"),
    (config("vsphere", infrastructure={"server": "10.45.0.9"}), "overlaps the provider's server 10.45.0.9"),
    (config("vsphere", infrastructure={"endpoint": {"address": "10.46.3.1"}}), "overlaps the cluster's endpoint"),
    (config("aws", podCidr="10.0.0.0/16"), "overlaps the VPC 10.0.0.0/16"),
    (config("aws", infrastructure={"spec": {"network": {"vpc": {"cidrBlock": "10.44.0.0/14"}}}}), "overlaps the VPC"),
    (config(podCidr="10.45.0.0/23"), "has room for 2 of 4 nodes"),
    (config(podCidr="10.45.0.0/25", cni="calico"), "has room for 0 of its nodes"),
    (config(podCidr="fd00::/40", serviceCidr="fd01::/112"), "use at most a /48"),
    (config(serviceCidr="10.46.0.0/29"), "has no tenth address"),
    (config(serviceCidr="fd01::/112"), "must have the IP families of the pod range"),
    (config(serviceCidr="100.64.0.0/16", rancher={"proxy": PROXY}), "rancher.proxy.noProxy: must have 100.64.0.0/16"),
    (config("metal3", infrastructure={"endpoint": {"address": "172.22.0.150"}}), "clashes with Ironic's DHCP range"),
    (config() | {"ocmFleet": fleet(cluster="rancher", hub={"apiServer": "https://10.46.0.5"})["ocmFleet"]}, "the hub's address"),
    (harvester(installer=installer("10.52.0")), "the pod range 10.52.0.0/16 overlaps Harvester's subnet"),
    (harvester(installer={**mcm.INSTALLER, "vip": "10.53.1.1"}), "the service range 10.53.0.0/16 overlaps Harvester's VIP"),
    (harvester(installer=installer(vip="198.51.100.1")), "installer.vip: 198.51.100.1 is the gateway"),
    (harvester(installer=installer(vip="198.51.100.255")), "is the first or last address"),
    (harvester(installer=installer(systemSettings={"storage-network": {"range": "10.52.8.0/24"}})), "storage-network"),
    (harvester(installer=installer(systemSettings={"http-proxy": {"httpProxy": PROXY["url"]}})), "noProxy: must have 198.51.100.111, 198.51.100.112"),
    (moved(clusterPodCidr="198.51.0.0/16"), "the pod range 198.51.0.0/16 overlaps Harvester's subnet"),
    (moved(cluster_pod_cidr="10.52.0.0/24"), "has room for 1 of 2 nodes"),
    (moved(cluster_service_cidr="10.63.0.0/16"), "cluster_dns: 10.53.0.10 is outside the service range"),
    (harvester(mcm.guest(), networks=routed("10.42.7.0/24")), "guests[0].spec.rkeConfig.machineGlobalConfig.cluster-cidr: the pod range 10.42.0.0/16 overlaps the VMs' network"),
    (harvester(mcm.guest(), installer=installer("10.43.0")), "the service range 10.43.0.0/16 overlaps Harvester's subnet"),
    (harvester(mcm.guest(), ipPools=lending("10.43.9.0/24")), "overlaps the load balancers' range"),
    (harvester(mcm.guest(), installer=installer(), ipPools=lending("198.51.100.0/24", rangeStart="198.51.100.112")), "clashes with"),
    (harvester(guest(cluster="10.43.0.0/16")), "overlaps the pod range"),
    (harvester(guest("canal", cluster="10.42.0.0/23")), "has room for 2 of 3 nodes"),
    (harvester(guest(variables={"HTTPS_PROXY": "http://p", "NO_PROXY": ".svc"})), "NO_PROXY: must have 10.43.0.0/16"),
    (managed(installer=installer("10.45.0")), "selfManagedRancher.podCidr: the pod range 10.45.0.0/16 overlaps Harvester's subnet"),
    (managed(installer=installer("192.0.2", vip="192.0.2.10")), "192.0.2.10 clashes with"),
    (managed(installer=installer("172.22.0")), "clashes with Ironic's DHCP range"),
]  # fmt: skip
ACCEPTED = [
    config("metal3", serviceCidr="172.22.0.0/16", allowedOverlaps=["172.22.0.0/24"]),
    config("aws", podCidr="10.0.0.0/16", infrastructure={"spec": {"network": {"vpc": {"id": "vpc-1"}}}}),
    config(podCidr="10.45.0.0/22"),
    config(podCidr="10.45.0.0/24", controlPlane={"spec": {"serverConfig": {"kubeControllerManager": {"extraArgs": ["node-cidr-mask-size=26"]}}}}),
    config(serviceCidr="100.64.0.0/16", rancher={"proxy": PROXY | {"noProxy": ["100.64.0.0/10"]}}),
    config(rancher={"proxy": PROXY}),
    harvester(installer=installer("10.52.0", config={"install": {"cluster_pod_cidr": "10.62.0.0/16"}})),
    harvester(installer=installer("10.52.0"), allowedOverlaps=["10.52.0.0/24"]),
    harvester(installer=installer(systemSettings={"http-proxy": {"httpProxy": "http://p", "noProxy": "a.example.com, 198.51.100.0/24"}})),
    harvester(guest(cluster="10.52.0.0/16,fd00::/56", service="10.53.0.0/16,fd01::/112"), installer=installer()),
    harvester(mcm.guest(), networks=[mcm.NETWORK, routed("10.42.7.0/24")[0] | {"name": "unused", "vlan": 7}]),
    config("metal3") | harvester(installer=installer("10.45.0")),
    managed(installer=installer()),
]  # fmt: skip


@pytest.mark.parametrize(("stack", "phrase"), REFUSED, ids=[phrase[-40:] for _, phrase in REFUSED])
def test_addresses_that_cannot_work_together_are_refused(stack, phrase):
    assert phrase in "\n".join(mistakes(stack))


@pytest.mark.parametrize("stack", ACCEPTED)
def test_addresses_that_never_meet_are_accepted(stack):
    assert mistakes(stack) == []


@pytest.mark.parametrize("vip", ["198.51.100.1", "198.51.100.255"])
def test_a_vip_that_the_release_accepted_still_loads(vip):
    [problem] = environment(harvester(installer=installer(vip=vip))).unworkable()
    assert problem.path == "harvesterMcm.installer.vip"


def test_a_component_with_no_stack_around_it_checks_its_own_addresses(sandbox):
    rancher = SelfManagedRancherArgs(**config("aws", podCidr="10.0.0.0/16")["selfManagedRancher"])
    with pytest.raises(Failure, match="overlaps the VPC"):
        DirectStack(sandbox).preview(lambda: SelfManagedRancher("rancher", rancher))
    args = HarvesterMcmArgs(installed=False, installer=installer("10.52.0"))
    with pytest.raises(Failure, match="overlaps Harvester's subnet"):
        DirectStack(sandbox).preview(lambda: HarvesterMcm("mcm", args, cluster="harvester"))


def test_a_review_refuses_an_overlap_between_components_and_takes_the_edit_that_allows_it(tmp_path):
    repository, overlapping = Repository(tmp_path), managed(installer=installer("10.45.0"))
    allowed = merge(overlapping, {"selfManagedRancher": {"allowedOverlaps": ["10.45.0.0/24"]}})
    base = repository.commit(overlapping)
    assert_found(compare(repository.file, base), Level.REFUSED, "overlaps Harvester's subnet")
    repository.write(allowed)
    assert Level.REFUSED not in {each.level for each in compare(repository.file, base).consequences}


def test_up_refuses_an_overlap_between_components_before_it_declares_anything(new_project):
    project = new_project()
    said = project.up(managed(installer=installer("10.45.0")), fails=True)
    assert "refused: selfManagedRancher.podCidr: the pod range" in said
    assert "metalfleet:index" not in project.state()


def test_check_warns_of_kubevirts_range_and_names_no_cluster_that_is_yet_to_be_installed(tmp_path, capsys):
    def checked(net):
        given = {
            "cluster": "new",
            "installed": False,
            "installer": installer(net, token="t", vip=f"{net}.111"),
        }
        given["installer"] |= {"vip": f"{net}.9"} if net == "10.0.2" else {}
        (file := tmp_path / "Pulumi.case.yaml").write_text(
            yaml.safe_dump({"config": {"metalfleet:harvesterMcm": given}})
        )
        return main(["check", str(file)]), capsys.readouterr().err

    status, said = checked("10.0.2")
    assert (status, "warning: harvesterMcm.installer.subnet: overlaps 10.0.2.0/24" in said) == (0, True)
    assert checked("192.0.2") == (
        1,
        "harvesterMcm.installer.nodes[0].ip: 192.0.2.111 is the VIP; give the node its own address\n",
    )


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.integers(0, 40), st.integers(0, 8), st.sampled_from(["", "a", "b"])), max_size=7)
)
def test_an_address_that_is_given_twice_is_found_exactly_when_there_is_one(ranges):
    plans = [
        Plan("c", assigned=spans(str(n), "", f"192.0.2.{first}-192.0.2.{first + more}"), family=family)
        for n, (first, more, family) in enumerate(ranges)
    ]
    twice = any(
        {*range(a, a + m + 1)} & {*range(b, b + n + 1)} and not (ours and ours == theirs)
        for (a, m, ours), (b, n, theirs) in combinations(ranges, 2)
    )
    assert bool([*clashes(plans)]) == twice
