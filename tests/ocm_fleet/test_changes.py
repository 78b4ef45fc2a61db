"""What each edit is said to do, with no cluster to ask."""

from functools import cache

import pulumi
import pytest
from pydantic import SecretStr

from metalfleet.base.consequence import Level
from metalfleet.base.errors import Failure
from metalfleet.components import OcmFleet, OcmFleetArgs
from metalfleet.kube import Cluster
from metalfleet.kube.resources.guard import GuardProvider
from metalfleet.kube.resources.object_set import ObjectSetProvider
from metalfleet.stacks.mock_run import run_with_mocks
from metalfleet.stacks.rendering import declared_by
from support.ocm_fleet import BEFORE, EDITS, HUB_URL, PEM, add_on, edited, fleet, kubeconfig, spoke
from support.settings import environment, mistakes

PROVIDERS = {"ObjectSet": ObjectSetProvider(), "Guard": GuardProvider()}
A, B, C = BEFORE["ocmFleet"]["spokes"]


def resources(config):
    return {
        (kind, each.name): each
        for each in declared_by(environment(config))
        if (kind := each.type.rpartition(":")[2]) in PROVIDERS
    }


@cache
def applied():
    return resources(BEFORE)


def consequences(after, before=None):
    old, new = resources(before) if before else applied(), resources(after)
    found = []
    for key, was in old.items():
        provider = PROVIDERS[key[0]]
        if key in new:
            found += provider.consequences(was.inputs, new[key].inputs, None)
        else:
            found += provider.removal(was, None, ()).consequences
    return found


def refusals(after, before=None):
    found = consequences(after, before)
    return "\n".join(f"{each.subject}: {each.effect}" for each in found if each.level is Level.REFUSED)


@pytest.mark.parametrize(
    ("after", "level", "phrase"), [row[2:] for row in EDITS], ids=[row[0] for row in EDITS]
)
def test_a_disruptive_edit_is_allowed_and_named(after, level, phrase):
    found = consequences(after)
    assert any(each.level is level and phrase in each.effect for each in found), found
    assert max(each.level for each in found) < Level.REFUSED


def test_adding_a_spoke_disturbs_nothing():
    assert consequences(edited(spokes=[A, B, C, spoke("d", labels={"a": "b"})])) == []


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ({"bundleVersion": "v1.2.0"}, "is a downgrade from v1.2.1"),
        ({"bundleVersion": None}, "v1.2.1 is installed, but the default is now"),
        ({"hub": {"hubAddOns": []}}, "argocd: would be uninstalled"),
        ({"addonMode": False}, "addonMode: cannot change"),
        ({"hub": {"name": "other"}}, "hub.name: cannot change"),
        ({"hub": {"resources": {"bestEffort": True}}}, "clusterManager.resources.qosClass` cannot change"),
        (
            {"hub": {"registrationAuth": {"driver": "grpc", "grpc": {"server": "a"}}}},
            'registrationAuth.driver` cannot change from "csr" to "grpc" in place; put it back',
        ),
        ({"hub": {"addOnConfigs": [add_on("v1", "kind: Pod\n")]}}, "upstream ignores edited manifests"),
        ({"hub": {"addOnConfigs": [add_on("v2")]}}, "probe-v1: still runs on"),
        (
            {"spokeDefaults": {"klusterlet": {"featureGates": {"MultipleHubs": True}}}},
            "a: `spec.klusterlet.featureGates` cannot change from unset to",
        ),
        ({"spokeDefaults": {"proxyUrl": "http://proxy.example.com"}}, "proxyUrl` cannot change"),
        ({"spokeDefaults": {"adopt": True, "namespace": "shared"}}, "cannot move to another namespace"),
    ],
)
def test_a_frozen_field_or_a_downgrade_is_refused(settings, phrase):
    assert phrase in refusals(edited(**settings))


def test_a_new_hub_certificate_or_address_does_not_take_clusters_offline_unasked():
    assert "hub: `spec.ca` cannot change" in refusals(edited(hub={"ca": PEM.replace("MIIB", "MIIC")}))
    assert f"would go on dialling {HUB_URL}" in refusals(edited(hub={"apiServer": "https://192.0.2.1"}))


def said(after, before):
    return "\n".join(
        f"{each.level.name} {each.subject}: {each.effect}" for each in consequences(after, before)
    )


def with_values(values, **settings):
    return fleet(spoke("a", klusterlet={"values": values}), hub={"values": values}, **settings)


def test_a_review_refuses_an_upgrade_while_spokes_keep_a_hub_add_on():
    def at(version, *add_ons):
        return edited(bundleVersion=version, spokeDefaults={"addOns": [*add_ons]})

    assert "argocd: has to be uninstalled first" in refusals(at("v1.3.1", "argocd"), at("v1.2.1", "argocd"))
    assert not refusals(at("v1.3.1"), at("v1.2.1", "argocd")) + refusals(at("v1.3.1", "argocd"), at("v1.2.1"))


def test_an_agent_that_would_register_by_token_is_refused():
    token = {"klusterlet": {"addonKubeClientRegistrationAuth": "token"}}
    assert "a: with `klusterlet.addonKube" in refusals(fleet(spoke("a", **token)), fleet())
    assert not refusals(fleet(hubAsSpoke=True, spokeDefaults=token), fleet())
    assert not refusals(fleet(spoke("a", **token), addonMode=False), fleet(addonMode=False))


INVALID = kubeconfig("a", {"token": "t", "username": "u", "password": "p"})


def by_cluster(text, *others):
    clusters = {"mgmt": {"kubeconfig": "absent"}, "edge": {"kubeconfig": SecretStr(text)}}
    return {"clusters": clusters, **fleet(*others, {"name": "edge", "cluster": "edge"})}


@pytest.mark.parametrize(
    ("config", "phrase"),
    [
        (fleet(registryLogin="spec"), "registryLogin: `spec` is withdrawn"),
        (
            fleet(spoke("a"), spoke("b"), spokeDefaults={"klusterlet": {"annotations": {"a.com/b": "c"}}}),
            "spokeDefaults.klusterlet.annotations: a.com/b cannot have that prefix",
        ),
        (fleet(spoke("a", kubeconfig=SecretStr(INVALID))), "spokes[0]: it has both a token and a password"),
        (by_cluster(INVALID), "spokes[0]: it has both a token and a password"),
        (by_cluster(kubeconfig("a"), spoke("a")), "spokes[1]: has the same API server as spoke a"),
    ],
    ids=["login", "annotation", "kubeconfig", "cluster", "double"],
)
def test_what_cannot_work_is_refused_and_can_still_be_the_base_of_a_review(config, phrase):
    [mistake] = mistakes(config)
    assert mistake.startswith(f"ocmFleet.{phrase}")
    assert phrase in refusals(config, fleet())
    assert phrase not in refusals(fleet(spoke("a")), config)


def test_what_upstream_would_keep_or_overlook_is_named():
    before = with_values({"nodeSelector": {"a": "1", "b": "2"}, "replicaCount": 2})
    shown = said(with_values({"nodeSelector": {"a": "3"}}), before)
    assert [
        f"DISRUPTIVE {name}: keeps what its values nodeSelector.b have" in shown for name in ("hub", "a")
    ] == [True] * 2

    small, large = ({"resources": {"limits": {"memory": amount}}} for amount in ("1Gi", "2Gi"))
    assert refusals(with_values(large), with_values(small)).count("does not notice new amounts") == 2
    assert not refusals(with_values(large | {"replicaCount": 2}), with_values(small))

    noted = edited(spokes=[A | {"addOns": [{"configName": "probe", "annotations": {"k": "v"}}]}, B, C])
    assert "add-on probe keeps annotation k" in said(BEFORE, noted)


def test_without_agents_a_remote_spokes_values_cannot_change():
    def unified(values, **settings):
        return fleet(
            spoke("a"),
            hubAsSpoke=True,
            addonMode=False,
            spokeDefaults={"klusterlet": {"values": values}},
            **settings,
        )

    [line] = refusals(unified({"replicaCount": 2}), unified({})).splitlines()
    assert line.startswith("a: with addonMode false, upstream would apply")
    login = {"images": {"imageCredentials": {"userName": "puller"}}}
    assert not refusals(unified({}, registry="registry.example.com:5000/ocm"), unified(login))


@pytest.mark.parametrize(
    ("settings", "ending"),
    [
        ({}, "so are open-cluster-management, open-cluster-management-agent, open-cluster-management-agent-addon, whatever else they hold"),
        ({"addonMode": False}, "so are open-cluster-management-agent, open-cluster-management-agent-addon, whatever else they hold"),
        ({"spokeDefaults": {"cleanupConfig": {"purgeKlusterletOperator": False}}}, "on the hub are deleted"),
    ],
)  # fmt: skip
def test_an_unjoin_names_the_namespaces_that_go_on_the_spoke(settings, ending):
    assert said(fleet(**settings), fleet(spoke("a"), **settings)).endswith(ending)


def test_a_rejoin_under_a_new_name_must_wait_for_the_removal():
    assert "d: has the API server of Spoke ocm-spoke-b/b" in refusals(
        edited(spokes=[A, B | {"name": "d"}, C])
    )


def test_the_hub_is_protected_by_default():
    assert "set `hub.protect: false`" in refusals({}, fleet(spoke("a")))


def with_a_made_cluster(text):
    def program():
        made = Cluster("guest", kubeconfig=pulumi.Output.from_input(text))
        args = OcmFleetArgs.model_validate(
            {"hub": {"apiServer": HUB_URL}, "spokes": [spoke("a"), {"name": "guest", "cluster": "guest"}]}
        )
        OcmFleet("fleet", args, cluster=Cluster("hub", kubeconfig="absent"), spoke_clusters={"guest": made})

    return {(each.type.rpartition(":")[2], each.name): each for each in run_with_mocks(program)}


@pytest.mark.parametrize("text", [pulumi.output.UNKNOWN, kubeconfig("guest")], ids=["unknown", "known"])
def test_a_spoke_is_removed_before_its_cluster_is_destroyed(text):
    declared = with_a_made_cluster(text)
    spokes = declared["ObjectSet", "fleet-spokes"]
    assert declared["Access", "guest"].urn in spokes.dependencies
    assert set(spokes.inputs["members"]) == {"a", "guest"}
    assert "token-of" not in str(spokes.inputs)
    if isinstance(text, str):
        assert "token-of-guest" in SecretStr.get_secret_value(spokes.inputs["secrets"])


def test_a_made_clusters_kubeconfig_is_checked_once_it_is_known():
    with pytest.raises(Failure, match="spoke guest: has the same API server as spoke a"):
        with_a_made_cluster(kubeconfig("a"))
    with pytest.raises(Failure, match="spoke guest: its server is a loopback"):
        with_a_made_cluster(kubeconfig("guest", server="https://127.0.0.1"))
