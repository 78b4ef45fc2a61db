"""The cluster that the virtual one runs on: what it must offer, and what it loses when the virtual one stops."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from metalfleet.base.consequence import Consequence, refusal
from metalfleet.base.versions import numbers
from metalfleet.components.rancher import harvester, web
from metalfleet.components.rancher.registration import leave, removals
from metalfleet.components.rancher.vcluster_keys import TIES, tie_to_claim
from metalfleet.components.rancher_vcluster.args import minor
from metalfleet.components.rancher_vcluster.kinds import INGRESS_CLASS
from metalfleet.kube.edits import ASSESSED, DELETED
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.resources.hook import HOOK_KIND, HookLifecycle

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


class Dns(Settings):
    hostname: str
    address: str | None
    split: bool
    verify: bool


def vip(api: "Api") -> str | None:
    return harvester.vip(api) if harvester.is_harvester(api) else None


def released_version(api: "Api") -> str | None:
    """Harvester's minor version; None for another cluster, or for a development build."""
    found = harvester.version(api) if harvester.is_harvester(api) else ""
    return minor(found) if any(numbers(found)) else None


def read_vip(api: "Api", params: Settings) -> dict[str, str | None]:
    return {"vip": vip(api)}


def dns_problems(wanted: Dns, api: "Api") -> Iterator[Consequence]:
    """Harvester never checks the name, and reports success for a Rancher that nobody can reach."""
    hostname, host_vip = wanted.hostname, vip(api)
    expected, server = wanted.address or host_vip, urlsplit(api.server)
    if server.hostname == hostname and (host_vip or server.path.startswith("/k8s/clusters/")):
        yield refusal(
            "hostname",
            f"the host's kubeconfig goes through {hostname}, which Rancher takes over; give Rancher a name of "
            "its own, and point the kubeconfig at the host itself",
        )
    elif wanted.split:
        if not expected and wanted.verify:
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


class Withdrawal(Settings):
    url: str
    id: str
    removes_agent: bool
    """False where the host is imported like any other cluster."""
    home: Any = None
    """The virtual cluster's uid, if its Rancher has backups and so may be restored elsewhere."""

    @classmethod
    def upgrade(cls, saved: dict[str, Any], version: int) -> dict[str, Any]:
        return saved | {"removesAgent": saved["onDelete"]}


class WithdrawalHook(HookLifecycle):
    """When the whole stops, the host loses its agent. Rancher keeps the host's projects and bindings."""

    settings: Withdrawal
    rules = {HOOK_KIND.kind: {DELETED: ASSESSED}}
    """By the component's first Guard, which knows whether the host is imported."""

    def on_delete(self) -> list[str]:
        return [TIES, *removals(is_harvester=True)] if self.settings.removes_agent else []

    def delete(self) -> None:
        tie_to_claim(self.api, None)
        leave(self.api, self.settings.id, self.settings.url, is_harvester=True, home=self.settings.home)
