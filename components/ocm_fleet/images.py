"""OCM with a mirror: the controller, its agent, the hub's operators and every klusterlet."""

from typing import Any

from metalfleet.base.errors import Failure
from metalfleet.catalog.images import Image
from metalfleet.catalog.sources import Sources
from metalfleet.components.ocm_fleet.args import OcmFleetArgs
from metalfleet.components.ocm_fleet.pins import IMAGES, UPSTREAM
from metalfleet.kube.apply.registry import PULL_SECRET, has_login
from metalfleet.kube.objects import dig

_AWS_CLI = "docker.io/amazon/aws-cli:latest"


def controller_values(args: OcmFleetArgs, sources: Sources) -> dict[str, Any]:
    """To lay over the chart's other values."""
    if sources.registry is None:
        return {}
    image = dig(args.controller.values, "image", default={})
    repository = image.get("repository", f"{UPSTREAM}/fleetconfig-controller")
    tag = image.get("tag", f"v{args.chart.value.removeprefix('v')}")
    # The agent always runs the image without the cloud's suffix.
    suffix = {"EKS": "-eks", "GKE": "-gke"}.get(args.kubernetes_provider, "")
    names = [sources.image(f"{repository}:{each}") for each in (tag, f"{tag}{suffix}")]
    values: dict[str, Any] = {"image": {"repository": Image.parse(names[0]).repository}}
    if has_login(sources):
        theirs = args.controller.values.get("imagePullSecrets", [])
        values["imagePullSecrets"] = [{"name": PULL_SECRET}, *theirs]
    return values


def with_mirror(name: str, args: OcmFleetArgs, sources: Sources) -> OcmFleetArgs:
    if sources.registry is None:
        return args
    if has_login(sources) and args.registry_login is None:
        raise Failure(
            f"{name}: registryLogin: is required, as OCM takes a registry's login only as plain text. Give the "
            "login to the nodes of the hub and of every spoke, and set `registryLogin: nodes`"
        )
    for each in args.hub.hub_add_ons:
        sources.unmirrored.append(
            f"{name}: hub.hubAddOns: clusteradm takes {each.name} from the internet, whatever the registry; "
            "install its chart with hub.chartAddOns, or install it yourself and name it in hub.otherAddOns"
        )
    if args.uses_iam and args.resolved_spokes.spokes:
        sources.need(Image.parse(_AWS_CLI))
        if not sources.is_inside("docker.io"):
            sources.unmirrored.append(
                f"{name}: with `awsirsa`, every klusterlet pulls {_AWS_CLI}, whatever the registry; make the "
                "registry the nodes' mirror of docker.io, and add docker.io to metalfleet:inside"
            )
    upstream = (args.registry or UPSTREAM).rstrip("/")
    names = [sources.image(f"{upstream}/{image}:{args.tag}") for image in IMAGES.values()]
    return args.model_copy(update={"registry": names[0].rpartition("/")[0]})
