"""What needs no cluster: mistakes, chart values, and the consequences of edits."""

import json

import jsonschema
import pytest
import trustme
import yaml
from hypothesis import given, strategies
from hypothesis import settings as budget
from pydantic import SecretStr

from metalfleet.base.consequence import Level
from metalfleet.catalog import versions
from metalfleet.components import RancherVclusterArgs
from metalfleet.components.rancher_vcluster.objects import image_tag, vcluster_values
from metalfleet.kube.objects import dig, merge
from metalfleet.kube.resources.removal import removal_consequences
from metalfleet.kube.resources.state import provider_of
from metalfleet.sandbox.served import upstream
from metalfleet.sandbox.systems.vcluster import chart
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.rendering import declared_by, render
from support.rancher_vcluster import EDITS, PASSWORD, settings
from support.settings import ROOT, environment, mistakes

ADDON = {"route": "addon"}
_CA = trustme.CA()
_OTHER_NAME = _CA.issue_cert("other.example.com")
_FOR_ANOTHER_NAME = {
    "source": "secret",
    "certificate": _OTHER_NAME.cert_chain_pems[0].bytes().decode(),
    "key": SecretStr(_OTHER_NAME.private_key_pem.bytes().decode()),
    "ca": _CA.cert_pem.bytes().decode(),
}


def values(*edits, **keys):
    return vcluster_values(RancherVclusterArgs.model_validate(settings(*edits, **keys)))


def extra(**chart_values):
    return {"vcluster": {"values": chart_values}}


@pytest.mark.parametrize("route", ["chart", "addon"])
def test_a_hostname_and_a_password_are_enough(route):
    assert mistakes({"rancherVcluster": settings(route=route)}) == []
    assert mistakes({"rancherVcluster": {"route": route}}) == [
        "rancherVcluster.hostname: is required",
        "rancherVcluster.bootstrapPassword: is required",
    ]


MISTAKES = {
    "pitfall 1 keys of the form": (extra(hostname="a.example.com"), "values.hostname: cannot be overridden"),
    "pitfall 2 a pair": ({"version": "2.14.0"}, "supports Kubernetes 1.33 to 1.35, not v1.36.0"),
    "pitfall 3 and 10 chart 0.19": ({"vcluster": {"version": "0.19.0"}}, "use 0.30 or later"),
    "pitfall 3 Harvester 1.6": (ADDON | {"harvesterVersion": "1.6"}, "not 1.6; use `route: chart`"),
    "pitfall 4 a small volume": ({"storage": {"sizeGib": 5}}, "sizeGib: must be greater"),
    "pitfall 6 a number": ({"bootstrapPassword": 123456789012}, "must be text; put it in quotes"),
    "pitfall 9 strict": ({"tls": {"source": "external"}, "agentTlsMode": "strict"}, "crash without a CA"),
    "a certificate": ({"tls": _FOR_ANOTHER_NAME}, "is for other.example.com, not rancher.localhost"),
    "an address": ({"hostname": "192.0.2.10"}, "is an address"),
    "one label": (ADDON | {"hostname": "rancher"}, "wants a full name"),
    "k3s": ({"vcluster": {"distribution": "k3s"}}, "has no k3s"),
    "k3s by default": (ADDON | {"vcluster": {"version": "v0.33.0"}}, "has no k3s"),
    "1.10 as a number": (ADDON | {"harvesterVersion": 1.1}, "put it in quotes"),
    "Harvester on the chart": ({"harvesterVersion": "1.8"}, "set `route: addon`"),
    "the addon's namespace": (ADDON | {"vcluster": {"namespace": "x"}}, "always rancher-vcluster"),
    "OCI": (ADDON | {"vcluster": {"repository": "oci://r.example.com/c"}}, "takes no OCI"),
    "a secret in the Addon": (ADDON | extra(external={"key": SecretStr("s")}), "external.key: is a secret"),
    "the host's cert-manager": ({"certManager": {"existing": True}}, "cannot use the host's"),
    "SQLite twice": (extra(controlPlane={"statefulSet": {"highAvailability": {"replicas": 3}}}), "set it to etcd"),
    "retention": (
        extra(controlPlane={"statefulSet": {"persistence": {"volumeClaim": {"retentionPolicy": "Delete"}}}}),
        "use `storage`",
    ),
    "its own cluster": ({"content": {"imports": ["rancher-vcluster"]}}, "knows it as `local`"),
    "the host twice": ({"importHarvester": True, "content": {"imports": ["mgmt"]}}, "is the host"),
    "a stranger": ({"content": {"projects": [{"name": "p", "cluster": "mgmt"}]}}, "does not manage mgmt"),
}  # fmt: skip


@pytest.mark.parametrize("title", MISTAKES)
def test_a_mistake_is_named(title):
    edit, words = MISTAKES[title]
    [said] = mistakes({"rancherVcluster": settings(edit)})
    assert words in said


def test_two_on_one_host_need_their_own_names_and_namespaces():
    first, second = settings(name="a", importHarvester=True), settings(name="b", importHarvester=True)
    said = mistakes({"rancherVcluster": [first, second]})
    assert [each.split(":")[0].removeprefix("rancherVcluster[1].") for each in said] == [
        "hostname",
        "vcluster.namespace",
        "importHarvester",
    ]
    apart = settings(name="b", hostname="b.localhost", vcluster={"namespace": "b"})
    assert declared_by(environment({"rancherVcluster": [first, apart]}))


def test_a_cluster_that_another_component_runs_on_cannot_be_stopped():
    guest = settings(name="guest", cluster="rancher-vcluster", hostname="b.localhost")
    assert mistakes({"rancherVcluster": [settings(enabled=False), guest]}) == [
        "rancherVcluster[0].enabled: guest needs the virtual cluster; remove that first"
    ]


@pytest.mark.parametrize("store", ["sqlite", "etcd"])
@pytest.mark.parametrize(
    "route", [{}, *(ADDON | {"harvesterVersion": each} for each in versions.VCLUSTER_ADDON)], ids=str
)
def test_every_row_of_pins_fits_and_its_values_pass_the_real_schema(route, store):
    args = RancherVclusterArgs.model_validate(
        settings(route, vcluster={"backingStore": store, "nodePort": 30043})
    )
    ours = vcluster_values(args)
    assert ours["sync"]["toHost"]["ingresses"]["enabled"]
    if folder := upstream():
        real = folder / chart(args.vcluster_version.value).real_values
        schema = jsonschema.Draft202012Validator(json.loads((real / "values.schema.json").read_text()))
        merged = merge(yaml.load((real / "values.yaml").read_text(), yaml.CSafeLoader), ours)
        schema.validate(merged)
        assert not schema.is_valid(merged | {"hostname": args.hostname})


def test_pitfall_1_the_hostname_is_where_harvesters_webhook_reads_it():
    assert values(ADDON)["global"] == {"hostname": "rancher.localhost"}


def test_pitfall_5_the_control_plane_gets_8gi():
    assert dig(values(), "controlPlane", "statefulSet", "resources", "limits") == {"memory": "8Gi"}


def test_pitfall_8_every_repository_can_be_a_mirror():
    mirror = {"repository": "https://mirror.example.com/charts"}
    config = {"rancherVcluster": settings(ADDON, mirror, vcluster=mirror, certManager=mirror)}
    assert "".join(render(environment(config))).count(mirror["repository"]) == 3


@pytest.mark.parametrize("example", ["rancher-vcluster.yaml", "rancher-vcluster-addon.yaml"])
def test_pitfall_10_nothing_that_vcluster_syncs_is_declared_on_the_host(example):
    rendered = render(Environment.from_file(ROOT / "examples" / example))
    kinds = {yaml.safe_load(each)["kind"] for each in rendered if " on cluster harvester\n" in each}
    assert {"PersistentVolumeClaim"} <= kinds <= {"Namespace", "PersistentVolumeClaim", "Addon", "Hook"}


def test_the_password_is_in_no_rendered_object():
    assert PASSWORD not in "".join(render(environment({"rancherVcluster": settings(ADDON)})))


@budget(derandomize=True, max_examples=50, deadline=None)
@given(
    strategies.tuples(*[strategies.integers(0, 99)] * 3),
    strategies.sampled_from(["", "v"]),
    strategies.sampled_from(["", "+k3s2", "-k3s2"]),
)
def test_a_kubernetes_version_in_any_spelling_gives_a_real_tag(version, prefix, suffix):
    dotted = ".".join(map(str, version))
    assert image_tag("k8s", prefix + dotted + suffix) == f"v{dotted}"
    assert image_tag("k3s", prefix + dotted + suffix) == f"v{dotted}-k3s{2 if suffix else 1}"


def consequences(before, after):
    """With no cluster to ask."""
    old, new = ({each.urn: each for each in declared_by(environment(config))} for config in (before, after))
    for resource in (each for each in old.values() if "__provider" in each.inputs):
        resource.inputs["__provider"] = revealed(resource.inputs["__provider"])
    gone = [each for urn, each in old.items() if urn not in new]
    found = [each for each, _ in removal_consequences(gone, [], None)]
    for urn in old.keys() & new.keys():
        if provider := provider_of(old[urn]):
            found += provider.consequences(old[urn].inputs, new[urn].inputs)
    return found


def revealed(text):
    return text.get_secret_value() if isinstance(text, SecretStr) else text


@pytest.mark.parametrize(
    ("title", "before", "after", "level", "phrase"), EDITS, ids=[row[0] for row in EDITS]
)
def test_a_disruptive_edit_says_what_it_does(title, before, after, level, phrase):
    found = consequences(before, after)
    # With no cluster to ask, a stop is taken to lose the volumes that `deleteOnRemoval` lets go.
    assert max(each.level for each in found) is (Level.DESTRUCTIVE if title == "disable" else level)
    assert any(phrase in each.effect for each in found if each.level is level)


def test_removal_destroys_nothing_by_default():
    found = consequences({"rancherVcluster": settings(importHarvester=True)}, {})
    assert {each.level for each in found} == {Level.DISRUPTIVE}


def test_rancher_is_upgraded_before_a_kubernetes_that_it_does_not_support():
    before = settings(version="2.14.0", vcluster={"kubernetesVersion": "v1.35.4"})
    after = settings(version="2.15.0", vcluster={"kubernetesVersion": "v1.36.0"})
    [refusal] = [
        each
        for each in consequences({"rancherVcluster": before}, {"rancherVcluster": after})
        if each.level is Level.REFUSED
    ]
    assert "upgrade Rancher with one `up`" in refusal.effect


def test_an_upgraded_harvester_upgrades_nothing_by_itself():
    before, after = ({"rancherVcluster": settings(ADDON, harvesterVersion=each)} for each in ("1.7", "1.8"))
    refused = {each.subject for each in consequences(before, after) if "the default is now" in each.effect}
    assert refused == {"version", "vcluster.kubernetesVersion"}


def test_an_upgrade_that_skips_the_newest_patch_says_so():
    [(_, before, after, *_)] = [row for row in EDITS if row[0] == "upgrade Rancher"]
    said = [
        each.level for each in consequences(before, after) if "go to 2.14.4 or a later patch" in each.effect
    ]
    assert said == [Level.DISRUPTIVE]
