"""With the air gap declared, nothing rendered points outside, and `check` names what does."""

import base64
import gzip
import json
import re
from pathlib import Path

import pytest
import yaml

from metalfleet.base.errors import Failure
from metalfleet.catalog.artifacts import BootFile
from metalfleet.components.common.fields import leaves
from metalfleet.components.harvester_mcm.installer import args as installer
from metalfleet.components.harvester_mcm.installer.files import files
from metalfleet.components.harvester_mcm.installer.images import installer_with_mirror
from metalfleet.kube.objects import CRD, dig
from metalfleet.sandbox import bundle
from metalfleet.sandbox.served import upstream
from metalfleet.stacks import air_gap, stack_file
from metalfleet.stacks.builder import StackBuilder
from metalfleet.stacks.declarations import objects_of
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.rendering import declared_by
from support import harvester_mcm, ocm_fleet, rancher_vcluster, self_managed_rancher
from support.air_gap import BUNDLE_URL, CA, PASSWORD, REGISTRY, mirror
from support.bare_metal import HINTS, fleet, host
from support.settings import ROOT, environment, mistakes

EXAMPLES = sorted(ROOT.glob("examples/*.yaml"))
PUBLIC = re.compile(
    r"\b(?:(?:quay|ghcr|docker|gcr|registry\.k8s|github|jetstack|rke2)\.io|github(?:usercontent)?\.com|rancher\.com|opendev\.org|loft\.sh)\b"
)
IMAGE_VALUES = {"cert-manager": "webhook.image.repository", "rancher": "systemDefaultRegistry", "rancher-vcluster": "controlPlane.advanced.defaultImageRegistry", "fleetconfig-controller": "image.repository"}  # fmt: skip


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    bundle.write_all(folder)
    return str(folder)


def behind_the_gap(example, folder):
    config = stack_file.read(example)["config"]
    config |= {
        f"metalfleet:{key}": value
        for key, value in mirror(bundle=folder, inside=["example.com", "amazonaws.com"]).items()
    }
    fleets = config.get("metalfleet:ocmFleet", [])
    for each in fleets if isinstance(fleets, list) else [fleets]:
        each["registryLogin"] = "nodes"
    return Environment.from_config(config, example.parent)


def said(mirrored):
    try:
        air_gap.check(mirrored)
    except Failure as failure:
        return str(failure).splitlines()
    return []


def complaints(config, **keys):
    return said(environment({**mirror(**{"inside": ["example.com", "invalid"], **keys}), **config}))


def objects(config):
    return [obj for each in declared_by(environment({**mirror(), **config})) for obj in objects_of(each)]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda file: file.stem)
def test_no_image_or_url_that_an_example_renders_points_outside(example, stand_ins):
    mirrored = behind_the_gap(example, stand_ins)
    resources = declared_by(mirrored)
    rendered = [obj for each in resources for obj in objects_of(each) if obj["kind"] != CRD.kind]
    plans = [json.loads(each.inputs["stdin"]) for each in resources if "stdin" in each.inputs]
    # First without the product's own scanner.
    for path, value in (each for each in leaves([rendered, plans]) if "openAPIV3Schema" not in each[0]):
        text = re.sub(rf"{BUNDLE_URL}/\S+", "", str(value))
        assert not PUBLIC.search(text), path
        assert PASSWORD not in text
        assert path[-1] != "image" or text.startswith("registry.example.com"), path
    for release in (obj for obj in rendered if obj["kind"] == "HelmRelease"):
        assert release["spec"]["chart"].startswith(stand_ins)
        if key := IMAGE_VALUES.get(release["metadata"]["name"]):
            assert dig(release["spec"]["values"], *key.split(".")).startswith(REGISTRY)
    # All that is left is what an example asks for by name, and no mirror can give.
    asked_for = "Let's Encrypt|hubAddOns|aws-cli|AuthConfig azuread"
    assert [line for line in said(mirrored) if not re.search(asked_for, line)] == []


@pytest.mark.parametrize(
    "name",
    [
        "rancher/charts/cert-manager",
        "vcluster/charts/vcluster",
        "ocm/charts/fleetconfig-controller",
        "cluster-api/charts/cluster-api-operator",
    ],
)
def test_each_value_that_a_mirror_adds_is_one_of_upstreams_chart(name):
    def values(keys):
        config = {
            **self_managed_rancher.config(),
            "rancherVcluster": rancher_vcluster.settings(),
            **ocm_fleet.fleet(registryLogin="nodes"),
        }
        resources = declared_by(environment({**keys, **config, "bundle": "bundle"}))
        charts = [
            obj["spec"] for each in resources for obj in objects_of(each) if obj["kind"] == "HelmRelease"
        ]
        for each in (
            json.loads(each.inputs["stdin"])["plan"] for each in resources if "stdin" in each.inputs
        ):
            charts += [{**chart, "chart": chart["location"]} for chart in each.get("charts", ())]
        return dict(
            leaves(next(each["values"] for each in charts if f"/{Path(name).name}-" in each["chart"]))
        )

    added = values(mirror()).keys() - values({}).keys()
    assert added
    if folder := upstream():
        defaults = yaml.load((folder / name / "values.yaml").read_bytes(), yaml.CSafeLoader)
        assert [path for path in added if dig(defaults, *(path[:-2] if 0 in path else path)) is None] == []


def test_check_names_each_thing_that_points_outside_with_its_place():
    disk = {"url": "https://cloud-images.ubuntu.com/noble.img", "checksum": "0" * 64}
    values = {"webhook": {"image": {"repository": "quay.io/acme/webhook"}}}
    machines = fleet(host("n", image=disk, rootDeviceHints=HINTS), certManager={"values": values})
    [by_host, by_chart] = complaints({"bareMetal": machines})
    assert by_host.startswith(f"BareMetalHost metal3/n: spec.image.url: {disk['url']} is outside the air gap")
    assert f"write {BUNDLE_URL}/files/cloud-images.ubuntu.com/noble.img" in by_host
    assert by_chart.startswith("HelmRelease cert-manager/cert-manager: spec.values.webhook.image.repository")
    assert complaints({"bareMetal": machines}, inside=["ubuntu.com", "quay.io"]) == []
    assert complaints({"bareMetal": machines}, airGapped=False) == []


@pytest.mark.parametrize(
    ("config", "keys", "phrase"),
    [
        ({"bareMetal": fleet()}, {"bundleUrl": None}, "bundleUrl: is required, as the site would download https://tarballs.opendev.org"),
        ({"bareMetal": fleet(operator={"deployKernelUrl": "http://8.8.8.8/k", "deployRamdiskUrl": "http://10.0.0.1/r"})}, {}, "http://8.8.8.8/k is outside"),
        ({"rancherVcluster": rancher_vcluster.settings(hostname="r.example.com", tls={"source": "letsEncrypt", "email": "a@example.com"})}, {}, "Let's Encrypt is outside"),
        ({"rancherVcluster": rancher_vcluster.settings(content={"gitRepos": [{"name": "a", "repo": "https://notexample.com/a", "clusters": ["local"]}]})}, {}, "https://notexample.com/a is outside"),
        ({"rancherVcluster": rancher_vcluster.settings(registry={"host": "registry.rancher.com"})}, {}, "systemDefaultRegistry: registry.rancher.com is outside"),
        (self_managed_rancher.config(providers={"core": {"spec": {"fetchConfig": {"oci": "ghcr.io/acme/core:v1"}}}}), {}, "ghcr.io/acme/core:v1 is outside"),
        (ocm_fleet.fleet(registryLogin="nodes", hub={"hubAddOns": [{"name": "argocd"}]}), {}, "takes argocd from the internet"),
        (ocm_fleet.fleet(registryLogin="nodes", hub={"addOnConfigs": [ocm_fleet.add_on("v1", "kind: Pod\nspec:\n  containers:\n  - image: busybox\n")]}), {}, "busybox is outside"),
        (ocm_fleet.fleet(), {}, "registryLogin: is required"),
    ],
)  # fmt: skip
def test_check_names(config, keys, phrase):
    [line] = complaints(config, **keys)
    assert phrase in line


def test_the_settings_say_what_they_lack():
    assert mistakes({"airGapped": True}) == [
        f"{key}: is required with metalfleet:airGapped" for key in ("bundle", "registry")
    ]
    for wrong in ("https://r.example.com", "r.example.com/team", "registry"):
        assert "a registry's host with no scheme or path" in mistakes({"registry": {"host": wrong}})[0]
    assert mistakes({"registry": {"host": REGISTRY, "username": "a"}}) == [
        "registry.password: is required with `username`; give both or neither"
    ]


@pytest.mark.parametrize("prefix", ["https://", f"{BUNDLE_URL}/files/"])
def test_a_disk_image_is_bundled_by_either_of_its_urls(prefix):
    disk = {"url": f"{prefix}cloud-images.ubuntu.com/noble.img", "checksum": "0" * 64}
    needs = air_gap.needs(
        environment({**mirror(), "bareMetal": fleet(host(image=disk, rootDeviceHints=HINTS))})
    ).needs
    assert BootFile("https://cloud-images.ubuntu.com/noble.img") in needs


@pytest.mark.parametrize("choice", ["spec", "nodes"])
def test_ocm_never_gets_the_login(choice):
    rendered = {
        obj["kind"]: obj for obj in objects(ocm_fleet.fleet(ocm_fleet.spoke("a"), registryLogin=choice))
    }
    assert (
        rendered["Hub"]["spec"]["clusterManager"]["source"]["registry"]
        == f"{REGISTRY}/open-cluster-management"
    )
    assert "[secret]" not in str([rendered["Hub"], rendered["Spoke"]])


def test_the_image_that_eks_klusterlets_name_themselves_is_bundled_and_needs_a_mirror():
    config = ocm_fleet.fleet(registryLogin="nodes", hubAsSpoke=True, **ocm_fleet.EKS)
    [line] = complaints(config)
    assert "pulls docker.io/amazon/aws-cli:latest" in line
    assert complaints(config, inside=["example.com", "docker.io"]) == []
    assert "docker.io/amazon/aws-cli:latest" in map(str, air_gap.needs(environment(config)).needs)


def test_a_provider_with_its_own_source_is_not_preloaded():
    own = {"oci": f"{REGISTRY}/providers/docker:v1"}
    rendered = objects(
        self_managed_rancher.config(providers={"infrastructure": {"spec": {"fetchConfig": own}}})
    )
    sources = {
        obj["metadata"]["name"]: obj["spec"].get("fetchConfig")
        for obj in rendered
        if obj["kind"] == "CAPIProvider"
    }
    assert sources["docker"] == own
    assert sources["cluster-api"] is None  # Turtles has its own copy.
    maps = [obj for obj in rendered if obj["kind"] == "ConfigMap" and "binaryData" in obj]
    assert sorted(obj["metadata"]["namespace"] for obj in maps) == [
        "rke2-bootstrap-system",
        "rke2-control-plane-system",
    ]
    assert gzip.decompress(base64.b64decode(maps[0]["binaryData"]["components"])) == b""  # Not at hand.


def test_harvesters_installer_gets_the_iso_the_ca_and_the_login():

    sources = StackBuilder(environment(mirror()), fetch=False).sources
    args = installer_with_mirror(installer.InstallerArgs(**harvester_mcm.INSTALLER), sources)
    first = yaml.safe_load(files(args, {})["node1"])
    assert first["install"]["iso_url"].startswith(f"{BUNDLE_URL}/files/releases.rancher.com/harvester/")
    assert {each.url.rpartition(".2-")[2] for each in sources.needs if isinstance(each, BootFile)} == {
        "amd64.iso",
        "vmlinuz-amd64",
        "initrd-amd64",
        "rootfs-amd64.squashfs",
    }
    assert first["system_settings"]["additional-ca"] == CA
    assert (
        json.loads(first["system_settings"]["containerd-registry"])["Configs"][REGISTRY]["Auth"]["Password"]
        == PASSWORD
    )
