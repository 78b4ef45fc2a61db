"""How Ironic behaves on a cluster: when it is ready, and which changes it cannot take."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pydantic import SecretStr

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.versions import numbers
from metalfleet.components.bare_metal.hosts.marks import is_ours
from metalfleet.components.bare_metal.ironic.restarts import RESTARTS, pass_on_stamps, readiness, stamped
from metalfleet.components.bare_metal.kinds import BMC_CA, OUR_IRONIC
from metalfleet.components.bare_metal.lifecycle import UNINSTALLED
from metalfleet.components.common.metal3 import IRONIC, IRONIC_ELSEWHERE
from metalfleet.kube.apply.lifecycle import Apply, SetLifecycle, State
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.edits import ASSESSED, DELETED, HARMLESS
from metalfleet.kube.lifecycle import MemberChange, Settings
from metalfleet.kube.objects import (
    NAMESPACE,
    NODE,
    SECRET,
    Kind,
    Object,
    Ref,
    annotation,
    dig,
    secret_text,
)

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


_SERVICE_MONITOR = Kind("monitoring.coreos.com/v1", "ServiceMonitor")
_ANY_NODE = {"kubernetes.io/os": "linux"}


class IronicLifecycle(SetLifecycle):
    rules = {
        IRONIC.kind: {
            "spec.version spec.networking.* spec.nodeSelector.* spec.tls.* spec.database.* spec.highAvailability "
            "spec.prometheusExporter.* spec.networkingService.* spec.apiCredentialsName spec.images.* "
            "spec.overrides.agentImages.* spec.deployRamdisk.disableDownloader": RESTARTS,
            "spec.*": RESTARTS._replace(is_whole=False),
            DELETED: UNINSTALLED,
        },
        "Secret Certificate Issuer": {"data.*": ASSESSED, "spec.*": RESTARTS, DELETED: HARMLESS},
    }
    awaited = (IRONIC.kind, "Certificate")
    removed_whole = {IRONIC.kind: ["spec.prometheusExporter", "spec.networkingService"]}

    def state(self, live: Object) -> State:
        return readiness(live)

    def desired(self, obj: Object, live: Object | None) -> Object:
        if obj["kind"] != IRONIC.kind:
            return stamped(obj, live)
        # Without the block, the ports lose their defaults and the pod can never be made.
        spec: Object = {"networking": {}}
        if live and is_ours(live, "nodeSelector"):
            # The operator never takes a selector off the pod, but it replaces one.
            spec["nodeSelector"] = _ANY_NODE
        return obj | {"spec": spec | obj["spec"]}

    def write(self, change: MemberChange, apply: Apply) -> None:
        for obj in change.new:
            live = change.live.get(Ref.of(obj))
            edited = any(secret_text(live, key) != text for key, text in obj.get("stringData", {}).items())
            apply(stamped(obj, live, anew=edited and Ref.of(obj) != BMC_CA), live)
            if obj["kind"] == IRONIC.kind:
                pass_on_stamps(self.api)  # One restart then serves for both.

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        old, new, _ = change.of(SECRET)
        repaired = any(path.startswith("data.") for paths in change.repairs.values() for path in paths)
        if old and new and (old != new or change.secret_changed or repaired):
            if Ref.of(new) == BMC_CA:
                yield Consequence(Level.NOTICE, "Ironic picks it up by itself, and keeps its pod", change.key)
            else:
                yield Consequence(Level.DISRUPTIVE, RESTARTS.effect, change.key)
        old, new, live = change.of(IRONIC)
        if new and (current := live or old):
            yield from _database_effects(current["spec"], new["spec"])
        if new and self.online:
            yield from self._placement_refusals(new["spec"])
            yield from self._second_dhcp_refusals(new)
            exporter = new["spec"].get("prometheusExporter", {})
            monitored = exporter.get("enabled") and not exporter.get("disableServiceMonitor")
            if monitored and not self.api.serves(_SERVICE_MONITOR):
                yield refusal(
                    "ironic.prometheusExporter",
                    "the cluster serves no ServiceMonitor, so Ironic would never be ready; "
                    "install the Prometheus operator first, or set `disableServiceMonitor: true`",
                )
            if annotation(self.api.get(NAMESPACE.ref(str(OUR_IRONIC.namespace))), IRONIC_ELSEWHERE):
                yield refusal("Ironic", "runs on a temporary cluster for a teardown; finish `pulumi destroy`")

    def _placement_refusals(self, spec: Object) -> Iterator[Consequence]:
        selector = ",".join(f"{key}={value}" for key, value in spec.get("nodeSelector", {}).items())
        for node in self.api.list(NODE, labels=selector):
            taints = dig(node, "spec", "taints", default=[])
            # Kubernetes' own taints come and go with a node's health.
            lasting = [each for each in taints if not each["key"].startswith("node.kubernetes.io/")]
            if all(each["effect"] == "PreferNoSchedule" for each in lasting):
                return
        yield refusal(
            "ironic.nodeSelector",
            f"no untainted node matches {selector or 'it'}, and Ironic's pod tolerates no taint; "
            "label or untaint a node on the provisioning network",
        )

    def _second_dhcp_refusals(self, ours: Object) -> Iterator[Consequence]:
        from metalfleet.components.bare_metal.ironic.networking import shared_network

        for other in self.api.list(IRONIC):
            if Ref.of(other) != Ref.of(ours) and (network := shared_network(_served(ours), _served(other))):
                yield refusal(
                    "ironic.networking.dhcp",
                    f"{Ref.of(other)} serves DHCP on {network} already; remove it first",
                )


def _served(ironic: Object) -> list[str]:
    dhcp = dig(ironic, "spec", "networking", "dhcp", default={})
    return [each["networkCIDR"] for each in (dhcp, *dhcp.get("extraRanges", ())) if "networkCIDR" in each]


def _database_effects(current: Object, wanted: Object) -> Iterator[Consequence]:
    if not wanted.get("database"):
        return
    was, now = current.get("version", "latest"), wanted["version"]
    if not current.get("database"):
        if was == now:
            yield Consequence(
                Level.DISRUPTIVE,
                "gets its tables only with a new `ironic.version`, and Ironic cannot start on an empty one; "
                "raise the version in the same edit, or first run `ironic-dbsync upgrade` on it",
                "ironic.database",
            )
        return
    if current["database"] != wanted["database"]:
        yield refusal(
            "ironic.database", "cannot be edited; remove it with one `up`, and add it with the next"
        )
    if now != "latest" and (was == "latest" or numbers(now) < numbers(was)):
        yield refusal(
            "ironic.version", f"{now} is older than {was}, and a database cannot go back; keep {was}"
        )


def ironic_login(api: "Api", params: Settings) -> dict[str, Any]:
    """The login, which the operator may have generated, and the certificate to trust."""
    spec = dig(api.get(OUR_IRONIC), "spec", default={})
    names = spec.get("apiCredentialsName"), dig(spec, "tls", "certificateName")
    login, tls = (api.get(SECRET.ref(name, OUR_IRONIC.namespace)) if name else None for name in names)
    found = {key: SecretStr(text) for key in ("username", "password") if (text := secret_text(login, key))}
    if len(found) < 2:
        raise Pending("Ironic has no login yet")
    return {**found, "ca": secret_text(tls, "tls.crt")}
