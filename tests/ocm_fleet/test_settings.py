"""What `check` refuses, and what `render` shows."""

import hashlib

import pytest

from metalfleet.stacks.environment import Environment
from metalfleet.stacks.rendering import declared_by, render
from support.ocm_fleet import EKS, HUB_ARN, HUB_URL, PEM, add_on, fleet, kubeconfig, rendered, spoke
from support.settings import ROOT, environment, mistakes

ARN = "arn:aws:eks:eu-west-1:444455556666:cluster/a"
AGENT = [{"configName": "fleetconfig-controller-agent"}]


def refused(config, start):
    [mistake] = mistakes(config)
    assert mistake.startswith(f"ocmFleet.{start}"), mistake


@pytest.mark.parametrize("name", ["ocm-fleet", "ocm-eks", "ocm-gke"])
def test_examples_render_offline_without_credentials(name):
    text = "".join(render(Environment.from_file(ROOT / "examples" / f"{name}.yaml")))
    assert "kind: Hub" in text
    assert "kind: Spoke" in text
    assert "placeholder" not in text


@pytest.mark.parametrize(
    ("hub", "start"),
    [
        ({"hubAddOns": [{"name": "argocd"}] * 2}, "hubAddOns[1]: is listed twice"),
        ({"hubAddOns": [{"name": "flux"}]}, "hubAddOns[0].name: must be 'argocd' or"),
        ({"addOnConfigs": [add_on("v1")] * 2}, "addOnConfigs[1]: repeats a name and version"),
        (
            {"hubAddOns": [{"name": "argocd"}], "addOnConfigs": [add_on("v1") | {"name": "argocd"}]},
            "addOnConfigs[0].name: argocd is a built-in",
        ),
        ({"addOnConfigs": [{"name": "probe"}]}, "addOnConfigs[0]: give either"),
        (
            {"addOnConfigs": [add_on("v1") | {"manifestsURL": "https://example.com/a"}]},
            "addOnConfigs[0]: give either",
        ),
        (
            {"addOnConfigs": [{"name": "probe", "manifestsURL": "ftp://example.com/a"}]},
            "addOnConfigs[0].manifestsURL: 'ftp",
        ),
        ({"addOnConfigs": [add_on("v1", "absent.yaml")]}, "addOnConfigs[0].manifests: cannot read"),
        (
            {"registrationAuth": {"driver": "awsirsa", "hubClusterARN": HUB_ARN, "grpc": {"server": "a"}}},
            "registrationAuth.grpc: goes with",
        ),
        ({"registrationAuth": {"driver": "grpc", "grpc": {}}}, "registrationAuth.grpc.server: is required"),
        (
            {
                "registrationAuth": {
                    "driver": "grpc",
                    "grpc": {"server": "a", "autoApprovedIdentities": ["b"]},
                }
            },
            "featureGates: automatic approval needs",
        ),
        (
            {"resources": {"requests": {"memory": "1Gi"}, "limits": {"memory": "900M"}}},
            "resources.requests.memory: 1Gi is over",
        ),
        ({"namespace": "fleetconfig-system"}, "namespace: would let every spoke read"),
        ({"values": {"images": {"tag": "v1"}}}, "values.images.tag: cannot be overridden"),
    ],
)
def test_the_rules_of_the_hub_webhook_are_checked_first(hub, start):
    refused(fleet(hub=hub), f"hub.{start}")


@pytest.mark.parametrize(
    ("settings", "start"),
    [
        ({"addOns": ["probe"]}, ".addOns: probe is not in hub.hubAddOns"),
        ({"addOns": ["fleetconfig-controller-agent"]}, ".addOns: fleetconfig-controller-agent is added"),
        ({"klusterlet": {"values": {"grpcConfig": "x"}}}, ".klusterlet.values.grpcConfig: cannot be"),
        ({"name": "hub-as-spoke"}, ": hub-as-spoke is the hub itself"),
        ({"name": "a.b"}, ".name: 'a.b' is not a valid name"),
        ({"cluster": "mgmt"}, ": give either `cluster` or `kubeconfig`"),
        ({"namespace": "shared"}, ".namespace: is only for `adopt: true`"),
        ({"clusterSet": "edge"}, ".clusterSet: edge is no set"),
        ({"clusterARN": ARN}, ".clusterARN: is only for"),
        ({"server": "https://localhost:6443"}, ".server: https://localhost:6443 is a loopback"),
    ],
)
def test_the_rules_of_the_spoke_webhook_are_checked_first(settings, start):
    refused(fleet(spoke("a") | settings), f"spokes[0]{start}")


def test_an_annotation_takes_no_prefix_but_upstreams_own():
    def annotated(key):
        return fleet(spoke("a", klusterlet={"annotations": {key: "x"}}))

    assert rendered(annotated("agent.open-cluster-management.io/owner"), "Spoke")
    assert mistakes(annotated("agent.open-cluster-management.io/owner")) == []
    refused(annotated("example.com/owner"), "spokes[0].klusterlet.annotations: example.com/owner cannot have")


def test_aks_is_refused_as_upstream_lacks_it():
    refused(
        fleet(kubernetesProvider="aks"), "kubernetesProvider: fleetconfig-controller does not support AKS"
    )


@pytest.mark.parametrize("url", [None, "http://hub.example.com", "https://127.0.0.1:6443", "https://[::1]"])
def test_a_hub_that_spokes_cannot_reach_is_refused(url):
    refused(fleet(spoke("a"), hub={"apiServer": url}), "hub.apiServer: ")


def test_an_eks_hub_that_would_issue_no_certificates_is_refused():
    refused(fleet(kubernetesProvider="EKS"), "hub.registrationAuth.driver: EKS issues no certificates")
    refused(fleet(spoke("a"), **EKS), "spokes[0].clusterARN: is required")
    refused(fleet(spoke("a", clusterARN=f"{ARN}_b"), **EKS), "spokes[0].clusterARN: 'arn")
    refused(fleet(**EKS, addonMode=True), "addonMode: upstream has no addon mode on EKS")


def test_an_eks_spoke_keeps_the_annotations_that_iam_registration_reads():
    spec = rendered(fleet(spoke("a", clusterARN=ARN), **EKS), "Spoke")["a"]["spec"]
    suffix = hashlib.md5(b"111122223333#hub#444455556666#a").hexdigest()
    assert sorted(spec["klusterlet"]["annotations"].values()) == sorted([ARN, suffix])
    assert "addOns" not in spec


@pytest.mark.parametrize(("auth", "warnings"), [(None, 1), ("token", 0)])
def test_add_ons_that_cannot_register_with_an_eks_hub_get_a_warning(auth, warnings, monkeypatch):
    said = []
    monkeypatch.setattr("pulumi.log.warn", lambda message, resource: said.append(message))
    klusterlet = {"addonKubeClientRegistrationAuth": auth}
    config = fleet(spoke("a", clusterARN=ARN, addOns=["argocd"], klusterlet=klusterlet), **EKS)
    config["ocmFleet"]["hub"]["hubAddOns"] = [{"name": "argocd"}]
    declared_by(environment(config))
    assert sum("addonKubeClientRegistrationAuth: token" in each for each in said) == warnings


def test_gate_changes_that_would_be_refused_or_lost_are_caught():
    refused(
        fleet(hub={"featureGates": {"ClusterProfiles": True}}),
        "hub.featureGates.ClusterProfiles: is no feature gate here; did you mean ClusterProfile?",
    )
    refused(
        fleet(spokeDefaults={"klusterlet": {"featureGates": {"ResourceCleanup": True}}}),
        "spokeDefaults.klusterlet.featureGates.ResourceCleanup: is no feature gate here; it belongs in hub.",
    )
    refused(fleet(controller={"version": "0.3.4"}), "controller.version: 0.3.4 loses changes")


def test_a_bundle_must_be_one_that_the_controller_knows():
    refused(fleet(bundleVersion="1.1.2"), "bundleVersion: the controller cannot install 1.1.2")
    refused(fleet(bundleVersion="latest"), "bundleVersion: 'latest' is not an exact version")
    refused(fleet(bundleVersion="v1.4.0"), "bundleVersion: the controller cannot install")
    assert not mistakes(fleet(bundleVersion="v1.4.0", controller={"version": "0.4.0"}))


def test_colliding_names_and_two_spokes_for_one_api_server_are_refused():
    refused(fleet(spoke("a"), spoke("a")), "spokes[1].name: a is taken")
    twin = spoke("b", server="https://A.example.com.:6443/")
    refused(fleet(spoke("a"), twin), "spokes[1]: has the same API server as spoke a")
    refused(fleet(spoke("a", server=HUB_URL)), "spokes[0]: has the hub's own API server")
    refused(fleet({"name": "a", "cluster": "mgmt"}), "spokes[0].cluster: mgmt is the hub")
    clusters = {"mgmt": {"kubeconfig": "absent"}, "again": {"kubeconfig": kubeconfig("a")}}
    config = {"clusters": clusters, **fleet(spoke("a"), {"name": "b", "cluster": "again"})}
    refused(config, "spokes[1]: has the same API server as spoke a")


def test_clusters_behind_one_rancher_are_different_spokes():
    spokes = [spoke(name, server=f"https://rancher.example.com/k8s/clusters/{name}") for name in "ab"]
    assert set(rendered(fleet(*spokes), "Spoke")) == {"a", "b"}


def test_a_cluster_has_one_hub_and_joins_one():
    first = fleet(spoke("a"))["ocmFleet"]
    assert mistakes({"ocmFleet": [first, first | {"name": "second"}]}) == [
        "ocmFleet[1].cluster: ocm-fleet has its hub on mgmt, and a cluster can have one"
    ]
    clusters = {name: {"kubeconfig": "absent"} for name in ("mgmt", "other")}
    second = first | {"name": "second", "cluster": "other"}
    assert mistakes({"clusters": clusters, "ocmFleet": [first, second]}) == [
        "ocmFleet[1].spokes[0]: is a spoke of ocm-fleet too, and a cluster can join one hub"
    ]


def test_a_placement_cannot_select_nothing_for_want_of_a_binding():
    placement = {"name": "all", "namespace": "apps", "clusterSets": ["edge", "global"]}
    bindings = rendered(
        fleet(clusterSets=[{"name": "edge"}], placements=[placement]), "ManagedClusterSetBinding"
    )
    assert {name: (each["metadata"]["namespace"], each["spec"]) for name, each in bindings.items()} == {
        "edge": ("apps", {"clusterSet": "edge"}),
        "global": ("apps", {"clusterSet": "global"}),
    }
    refused(fleet(placements=[placement]), "placements[0].clusterSets: there is no edge")
    refused(fleet(clusterSets=[{"name": "spokes"}]), "clusterSets[0].name: spokes is built in")


def test_no_spoke_shares_a_namespace_with_another_or_with_the_hub():
    names = ["a", "x" * 62 + "1", "x" * 62 + "2"]
    secrets = rendered(fleet(*map(spoke, names)), "Secret").values()
    namespaces = {each["metadata"]["namespace"] for each in secrets}
    assert len(namespaces - {"ocm-hub", "fleetconfig-system"}) == 3
    assert max(map(len, namespaces)) == 63


@pytest.mark.parametrize(("mode", "add_ons"), [(None, AGENT), (False, None)])
def test_only_remote_spokes_in_addon_mode_get_the_agent(mode, add_ons):
    config = fleet(spoke("a"), hubAsSpoke=True, addonMode=mode)
    spokes = {name: each["spec"] for name, each in rendered(config, "Spoke").items()}
    assert spokes["a"].get("addOns") == add_ons
    assert "addOns" not in spokes["hub-as-spoke"]
    assert spokes["hub-as-spoke"]["kubeconfig"] == {"inCluster": True}
    assert spokes["hub-as-spoke"]["cleanupConfig"]["purgeKlusterletOperator"] is False
    values = rendered(config, "HelmRelease")["fleetconfig-controller"]["spec"]["values"]
    assert (values["addonMode"], values["fleetConfig"]) == (mode is None, {"enabled": False})


def test_a_spokes_maps_merge_over_the_defaults():
    defaults = {"labels": {"a": "1"}, "proxyCa": PEM, "klusterlet": {"featureGates": {"MultipleHubs": True}}}
    own = spoke("a", labels={"b": "2"}, klusterlet={"featureGates": {"ClusterClaim": False}})
    config = fleet(own, spokeDefaults=defaults)
    spec = rendered(config, "Spoke")["a"]["spec"]
    assert (spec["proxyCa"], spec["klusterlet"]) == (
        PEM,
        {"featureGates": "ClusterClaim=false,MultipleHubs=true"},
    )
    [patch] = rendered(config, "ManagedCluster").values()
    assert patch["metadata"]["labels"] == {"a": "1", "b": "2"}


def test_a_cluster_that_is_only_a_spoke_costs_no_resource():
    clusters = {"mgmt": {"kubeconfig": "absent"}, "a": {"kubeconfig": "absent"}, "b": {"stack": "org/p/s"}}
    config = {"clusters": clusters, **fleet({"name": "a", "cluster": "a"}, {"name": "b", "cluster": "b"})}
    assert set(rendered(config, "Spoke")) == {"a", "b"}
    assert {each.urn for each in declared_by(environment(config))} == {
        each.urn for each in declared_by(environment(fleet()))
    } | {each.urn for each in declared_by(environment(config)) if each.name == "ocm-fleet-spokes-ready"}
