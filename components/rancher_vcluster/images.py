"""The virtual cluster with a mirror. Rancher and cert-manager in it get theirs as on any cluster."""

import json
from typing import Any

from metalfleet.base.versions import numbers
from metalfleet.catalog import artifacts
from metalfleet.catalog.artifacts import Rendering
from metalfleet.catalog.images import Image
from metalfleet.catalog.sources import Sources
from metalfleet.components.rancher_vcluster.args import RancherVclusterArgs
from metalfleet.components.rancher_vcluster.objects import vcluster_values
from metalfleet.kube.apply.registry import pull_secrets
from metalfleet.kube.objects import dig, merge

_COREDNS = {30: "1.11.3", 31: "1.11.3", 32: "1.11.3", 33: "1.12.0", 34: "1.12.1", 35: "1.14.1", 36: "1.14.2"}
"""By Kubernetes minor, from vcluster's pkg/constants. Its published list has only the default version's."""
_HOSTS_IMAGE = ("sync", "toHost", "pods", "rewriteHosts", "initContainer", "image")
_ALPINE = {"registry": "mirror.gcr.io", "repository": "library/alpine", "tag": "3.20"}
"""It is the init container of each pod that has a subdomain, such as a StatefulSet's. No list or template has it."""


def with_mirror(args: RancherVclusterArgs, sources: Sources) -> RancherVclusterArgs:
    if sources.registry is None:
        return args
    chart = artifacts.VCLUSTER.at(args.vcluster_version.value, args.vcluster.repository)
    sources.need(
        chart,
        artifacts.VCLUSTER_IMAGES.at(f"v{chart.version.removeprefix('v')}"),
        Rendering(chart, json.dumps(vcluster_values(args), default=lambda _: "secret")),
    )
    if tag := _COREDNS.get(numbers(args.kubernetes_version.value)[1]):
        sources.need(Image.parse(f"coredns/coredns:{tag}"))
    hosts = {key: dig(args.vcluster.values, *_HOSTS_IMAGE, key, default=_ALPINE[key]) for key in _ALPINE}
    sources.need(Image.parse("{registry}/{repository}:{tag}".format(**hosts).lstrip("/")))
    advanced: dict[str, Any] = {"defaultImageRegistry": sources.registry.host}
    if login := pull_secrets(sources):
        # Every pod of the virtual cluster runs on the host under the second account.
        advanced |= {"serviceAccount": login, "workloadServiceAccount": pull_secrets(sources)}
    update: dict[str, Any] = {"values": merge({"controlPlane": {"advanced": advanced}}, args.vcluster.values)}
    if args.route == "addon":
        # Harvester downloads the chart itself.
        update["repository"] = sources.repository(chart)
    return args.model_copy(update={"vcluster": args.vcluster.model_copy(update=update)})
