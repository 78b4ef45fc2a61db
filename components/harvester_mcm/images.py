"""HarvesterMcm with a mirror: guests, workloads, the UI extension and the installer."""

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import SecretStr

from metalfleet.base.consequence import Consequence, refusal
from metalfleet.catalog import artifacts
from metalfleet.catalog.artifacts import Chart, ChartFile
from metalfleet.catalog.images import Image, Registry
from metalfleet.catalog.sources import Sources
from metalfleet.components.rancher import kinds
from metalfleet.kube.apply.registry import mirrored
from metalfleet.kube.objects import SECRET, Object, dig, encode, merge, without_none

if TYPE_CHECKING:
    from metalfleet.components.harvester_mcm.guest_args import GuestArgs
    from metalfleet.components.harvester_mcm.installer import InstallerArgs


def guest_with_mirror(guest: "GuestArgs", sources: Sources) -> tuple["GuestArgs", list[Object]]:
    """The settings, and the Secret that they then name."""
    registry = sources.registry
    if registry is None:
        return guest, []
    version = guest.kubernetes_version
    # Rancher's own list has only the RKE2 releases that were out when it was made.
    installer = Image.parse(f"rancher/system-agent-installer-rke2:{version.replace('+', '-')}")
    sources.need(artifacts.RKE2_IMAGES.at(version), installer)
    login = SECRET.new(
        f"{guest.name}-registry",
        kinds.FLEET_DEFAULT,
        annotations={"v2prov-secret-authorized-for-cluster": guest.name},
        type="rke.cattle.io/auth-config",
        stringData={"username": registry.username, "password": registry.password},
    )
    config = without_none(
        {
            "authConfigSecretName": login["metadata"]["name"] if registry.password else None,
            "caBundle": registry.ca and encode(registry.ca),
        }
    )
    rke = {
        "machineGlobalConfig": {"system-default-registry": registry.host},
        **({"registries": {"configs": {registry.host: config}}} if config else {}),
    }
    spec = merge({"rkeConfig": rke}, guest.spec)
    return guest.model_copy(update={"spec": spec}), [login] if registry.password else []


def outside_images(
    subject: str, objects: Sequence[Object], registry: str, inside: Sequence[str]
) -> Iterator[Consequence]:
    """For a workload's chart. Only its author knows which of its values name its images."""
    sources = Sources(registry=Registry(registry), inside=inside)
    mirrored(objects, sources)
    for image in map(str, sources.needs):
        yield refusal(
            subject,
            f"{image} is outside the air gap; set the chart's `values` so that it pulls {sources.image(image)}",
        )


def extension_values(chart: Chart, values: dict[str, Any], sources: Sources) -> dict[str, Any]:
    """The chart only tells Rancher where to download the pages, which by default is GitHub."""
    if (
        sources.registry is None
        or dig(values, "plugin", "compressedEndpoint")
        or dig(values, "plugin", "endpoint")
    ):
        return values
    url = sources.served(ChartFile(chart, "plugin.compressedEndpoint"))
    # Rancher turns to `endpoint` only if the archive fails.
    return merge({"plugin": {"compressedEndpoint": url, "endpoint": url}}, values) if url else values


def installer_with_mirror(args: "InstallerArgs", sources: Sources) -> "InstallerArgs":
    """Harvester's own images are in its ISO. The registry is for Rancher's agent and for workloads."""
    registry = sources.registry
    if registry is None:
        return args
    settings = dict(args.system_settings)
    if registry.ca:
        theirs = settings.get("additional-ca", "")
        text = theirs.get_secret_value() if isinstance(theirs, SecretStr) else theirs
        settings["additional-ca"] = f"{text.strip()}\n{registry.ca}".lstrip()
    if registry.password:
        settings.setdefault("containerd-registry", _containerd_login(registry, registry.password))
    iso = sources.boot_file(args.iso_url or artifacts.HARVESTER_ISO.format(version=args.release))
    return args.model_copy(update={"iso_url": iso, "system_settings": settings})


def _containerd_login(registry: Registry, password: SecretStr) -> SecretStr:
    login = {"Username": registry.username, "Password": password.get_secret_value()}
    return SecretStr(json.dumps({"Configs": {registry.host: {"Auth": login}}}))
