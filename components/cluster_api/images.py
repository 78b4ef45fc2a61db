"""A cluster with a mirror: its providers, RKE2, and what runs before Rancher does."""

import base64
import gzip
import shlex
from typing import TYPE_CHECKING
from urllib.parse import quote

from metalfleet.catalog import artifacts, versions
from metalfleet.catalog.artifacts import Chart, Manifest
from metalfleet.catalog.images import IMAGE_LINE, Image, Registry
from metalfleet.catalog.sources import Sources
from metalfleet.components.cluster_api.fixes import DOCKER_DIGEST
from metalfleet.components.cluster_api.infrastructure.base import Parts, Place
from metalfleet.components.cluster_api.providers import Provider
from metalfleet.kube.apply.registry import login_objects, mirrored, pull_secrets
from metalfleet.kube.objects import CONFIG_MAP, HELM_CHART, SECRET, Object, dig, merge, without_none

if TYPE_CHECKING:
    pass

_RELEASES = {
    "cluster-api": "kubernetes-sigs/cluster-api",
    "docker": "kubernetes-sigs/cluster-api",
    "rke2": "rancher/cluster-api-provider-rke2",
    "aws": "kubernetes-sigs/cluster-api-provider-aws",
    "vsphere": "kubernetes-sigs/cluster-api-provider-vsphere",
    "metal3": "metal3-io/cluster-api-provider-metal3",
    "harvester-harvester": "rancher-sandbox/cluster-api-provider-harvester",
}
_IPAM = "metal3-io/ip-address-manager"
_LABEL = "provider.cluster.x-k8s.io"
_CLOUD_CONTROLLERS = {
    "aws-cloud-controller-manager": "registry.k8s.io/provider-aws/cloud-controller-manager",
    "vsphere-cpi": "registry.k8s.io/cloud-pv-vsphere/cloud-provider-vsphere",
}
_RKE2_FILES = {
    "/opt/install.sh": "https://raw.githubusercontent.com/rancher/rke2/{version}/install.sh",
    **{
        f"/opt/rke2-artifacts/{file}": artifacts.github_release("rancher/rke2", file)
        for file in ("rke2.linux-amd64.tar.gz", "sha256sum-amd64.txt")
    },
}
"""Where the RKE2 provider looks for them on an air-gapped node."""


def manifests(provider: Provider) -> tuple[Manifest, Manifest]:
    """A provider's components and metadata, where clusterctl would find them."""
    type_ = {"controlPlane": "control-plane"}.get(provider.type, provider.type)
    repository = _IPAM if type_ == "ipam" else _RELEASES[provider.name]
    file = f"{type_}-components{'-development' * (provider.name == 'docker')}.yaml"
    name = f"{type_}-{provider.name}"
    return (
        Manifest(name, provider.version, artifacts.github_release(repository, file)),
        Manifest(f"{name}-metadata", provider.version, artifacts.github_release(repository, "metadata.yaml")),
    )


def preloaded(provider: Provider, sources: Sources) -> Provider:
    """With the ConfigMap that `clusterctl-operator preload` would print, unless it has a source of its own."""
    if sources.registry is None:
        return provider
    objects, login = login_objects(sources, provider.namespace), pull_secrets(sources)
    spec: Object = {"deployment": login} if login else {}
    if "fetchConfig" not in provider.spec:
        files = [sources.manifest_file(each) for each in manifests(provider)]
        components, metadata = (file.read_text("utf-8") if file else "" for file in files)
        components = IMAGE_LINE.sub(lambda line: line[1] + sources.image(line[2]), components)
        labels = {f"{_LABEL}/name": provider.name, f"{_LABEL}/type": provider.type.lower()}
        config = CONFIG_MAP.new(
            f"{provider.type.lower()}-{provider.name}-{provider.version}",
            provider.namespace,
            labels={**labels, f"{_LABEL}/version": provider.version},
            # Several are over the megabyte that a ConfigMap can hold.
            annotations={f"{_LABEL}/compressed": "true"},
            data={"metadata": metadata},
            binaryData={
                "components": base64.b64encode(gzip.compress(components.encode(), 6, mtime=0)).decode()
            },
        )
        objects.append(config)
        spec["fetchConfig"] = {"selector": {"matchLabels": labels}}
    return provider._replace(preloaded={"objects": objects, "spec": spec})


def machine_spec(spec: Object, place: Place) -> Object:
    if not (name := dig(spec, "backend", "docker", "customImage")) or place.sources.registry is None:
        return spec
    name = place.sources.image(name)
    # The provider pulls, with no login, what Docker does not list. Docker lists by tag or by digest, never both.
    if DOCKER_DIGEST in place.fixes and (image := Image.parse(name)).digest:
        name = str(image._replace(tag=None))
    return merge(spec, {"backend": {"docker": {"customImage": name}}})


def with_mirror(parts: Parts, place: Place) -> Parts:
    sources, registry = place.sources, place.sources.registry
    if registry is None:
        return parts
    sources.need(artifacts.RKE2_IMAGES.at(place.kubernetes))
    cluster = parts.cluster
    if dig(cluster, "backend", "docker"):
        image = Image.parse(sources.image(f"kindest/haproxy:{versions.KIND_HAPROXY}"))
        balancer = {"imageRepository": image.repository.rpartition("/")[0], "imageTag": image.tag}
        cluster = merge(cluster, {"backend": {"docker": {"loadBalancer": balancer}}})
    secrets, config = _node_login(registry, place)
    nodes = {
        "agentConfig": {"systemDefaultRegistry": registry.host},
        **({"privateRegistriesConfig": config} if secrets else {}),
    }
    commands = _install_commands(place, sources)
    if sources.bundle_url:
        commands += parts.nodes.get("preRKE2Commands", [])
        nodes = merge(nodes, {"agentConfig": {"airGapped": True}, "preRKE2Commands": commands})
    return parts._replace(
        cluster=cluster,
        objects=[*parts.objects, *secrets],
        nodes=merge(parts.nodes, nodes),
        manifests={
            name: [_chart(each, sources) for each in mirrored(objects, sources, login=False)]
            for name, objects in parts.manifests.items()
        },
    )


def _node_login(registry: Registry, place: Place) -> tuple[list[Object], Object]:
    data = without_none({"username": registry.username, "password": registry.password, "ca.crt": registry.ca})
    secret = {"name": f"{place.name}-registry", "namespace": place.namespace}
    config = {
        "authSecret": secret if registry.password else None,
        "tls": registry.ca and {"tlsConfigSecret": secret},
    }
    secrets = [SECRET.new(secret["name"], place.namespace, stringData=data)] if data else []
    return secrets, {"configs": {registry.host: without_none(config)}}


def _install_commands(place: Place, sources: Sources) -> list[str]:
    """Each node fetches RKE2 as it starts, so any stock image serves, and an upgrade needs no new one."""
    commands = []
    for path, source in _RKE2_FILES.items():
        url = source.format(version=quote(place.kubernetes))
        command = f"curl -fsSL --retry 10 --create-dirs -o {path} {shlex.quote(sources.boot_file(url))}"
        if digest := sources.checksum(url):
            command += f" && echo {shlex.quote(f'{digest}  {path}')} | sha256sum -c -"
        commands.append(f"{command} || exit 1")
    return commands


def _chart(obj: Object, sources: Sources) -> Object:
    """A cloud controller, which RKE2 installs."""
    if obj["kind"] != HELM_CHART.kind:
        return obj
    spec = obj["spec"]
    tag = dig(spec, "valuesContent", "image", "tag", default=f"v{spec['version']}")
    repository = Image.parse(sources.image(f"{_CLOUD_CONTROLLERS[spec['chart']]}:{tag}")).repository
    values = (
        {"daemonset": {"image": repository, "tag": tag}}
        if spec["chart"] == "vsphere-cpi"
        else {"image": {"repository": repository}}
    )
    repo = sources.repository(Chart(spec["chart"], spec["version"], spec["repo"]))
    return merge(obj, {"spec": {"repo": repo, "valuesContent": values}})
