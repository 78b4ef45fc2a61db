"""What the host must offer before anything is installed: a DNS record, and a Harvester that fits."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.versions import numbers
from metalfleet.catalog import versions
from metalfleet.components.rancher import harvester, web
from metalfleet.components.rancher_vcluster.args import addon_unsupported, minor
from metalfleet.components.rancher_vcluster.kinds import INGRESS_CLASS
from metalfleet.kube.resources.guard import Settings

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_DEPRECATED_FROM = (1, 9)


def vip(api: "Api") -> str | None:
    return harvester.vip(api) if harvester.is_harvester(api) else None


def released_version(api: "Api") -> str | None:
    """Harvester's minor version; None for another cluster, or for a development build."""
    found = harvester.version(api) if harvester.is_harvester(api) else ""
    return minor(found) if any(numbers(found)) else None


def read_vip(api: "Api", params: Mapping[str, Any]) -> dict[str, str | None]:
    return {"vip": vip(api)}


def dns_problems(wanted: Settings, api: "Api") -> Iterator[Consequence]:
    """Harvester never checks the name, and reports success for a Rancher that nobody can reach."""
    hostname, host_vip = wanted["hostname"], vip(api)
    expected, server = wanted["address"] or host_vip, urlsplit(api.server)
    if server.hostname == hostname and (host_vip or server.path.startswith("/k8s/clusters/")):
        yield refusal(
            "hostname",
            f"the host's kubeconfig goes through {hostname}, which Rancher takes over; give Rancher a name of "
            "its own, and point the kubeconfig at the host itself",
        )
    elif wanted["split"]:
        if not expected and wanted["verify"]:
            yield refusal("ingressAddress", "is required with splitDns, as the host has no Harvester VIP")
    elif not (found := web.addresses(hostname)) or (expected and expected not in found):
        record = (
            f"{hostname}. IN {'AAAA' if ':' in (expected or '') else 'A'} {expected or '<ingress address>'}"
        )
        yield refusal(
            "hostname",
            f"{hostname} {'resolves to ' + ', '.join(found) if found else 'does not resolve'}; create the DNS "
            f"record `{record}`, or set `splitDns: true` if only this machine sees it otherwise",
        )


def ingress_problems(name: str | None, api: "Api") -> Iterator[Consequence]:
    classes = [each["metadata"]["name"] for each in api.list(INGRESS_CLASS, metadata_only=True)]
    if name and name not in classes:
        yield refusal("ingressClass", f"the host has no class {name}; it has: {', '.join(classes) or 'none'}")


def harvester_problems(new: Settings, api: "Api", *, installing: bool) -> Iterator[Consequence]:
    addon = new["route"] == "addon"
    if not harvester.is_harvester(api):
        if addon:
            yield refusal("route", "the host is not a Harvester, so it has no addons; use `route: chart`")
        if new["imports"]:
            yield refusal("importHarvester", "the host is not a Harvester; remove the setting")
        return
    yield from harvester.upgrade_refusals(api)
    if (running := released_version(api)) is None:
        return
    if addon and installing and running not in versions.VCLUSTER_ADDON:
        yield refusal("route", addon_unsupported(running))
    elif addon and installing and running != new["harvester"]:
        yield refusal("harvesterVersion", f'the host runs {running}; set it to "{running}"')
    elif addon and numbers(running) >= _DEPRECATED_FROM:
        yield Consequence(Level.NOTICE, "Harvester deprecates the addon from 1.9; prefer the chart", "route")
    floor = harvester.oldest_rancher(running)
    if new["imports"] and numbers(new["rancher"])[:2] < (2, floor):
        yield refusal("version", f"Harvester {running} needs Rancher 2.{floor} or later to manage it")


def nothing(api: "Api", params: Mapping[str, Any]) -> None:
    """The probe of a Wait that acts only when it is deleted."""
