"""Which changes to the virtual cluster are safe, and what they do."""

import hashlib
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.versions import Versioned, order
from metalfleet.components.rancher.projects import project_key
from metalfleet.components.rancher_vcluster import addon, host, keys, volume
from metalfleet.components.rancher_vcluster.args import RancherVclusterArgs, unsupported_pair
from metalfleet.components.rancher_vcluster.objects import vcluster_values
from metalfleet.kube.resources.guard import Settings

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_SUBJECT = "the virtual cluster"
_FIXED = ("vcluster.distribution", "vcluster.backingStore")


def runs(args: RancherVclusterArgs) -> dict[str, str]:
    """By setting, what leaves its mark on the data."""
    return {
        "vcluster.distribution": args.distribution,
        "vcluster.backingStore": args.vcluster.backing_store,
        **{each.setting: each.value for each in (args.vcluster_version, args.kubernetes_version)},
    }


def summary(args: RancherVclusterArgs) -> dict[str, Any]:
    """The settings that `changes` compares."""
    # A secret reads as asterisks here, so the digest says nothing of it.
    values = json.dumps(vcluster_values(args), default=str, sort_keys=True)
    return {
        "route": args.route,
        "enabled": args.enabled,
        "namespace": args.vcluster.namespace,
        "runs": runs(args),
        "versions": [args.vcluster_version._asdict(), args.kubernetes_version._asdict()],
        "values": hashlib.sha256(values.encode()).hexdigest()[:12],
        "rancher": args.chart_version,
        "harvester": args.harvester_minor,
        "imports": args.import_harvester,
        "content": [
            *(f"content.{key}" for key in args.content.changed_keys() if key != "adopt"),
            *(f"the import of {each.cluster}" for each in args.content.imports),
            *map(project_key, args.content.projects),
        ],
        "ingressClass": args.ingress_class,
        "deleteOnRemoval": args.storage.delete_on_removal,
        "dns": {
            "hostname": args.hostname,
            "address": args.ingress_address,
            "split": args.split_dns,
            "verify": args.verify_url,
        },
    }


def changes(old: Settings | None, new: Settings | None, api: "Api | None") -> Iterator[Consequence]:
    running = old if old and old["enabled"] else None
    if old and new and not (running and new["enabled"]):
        for part in sorted({*old["content"]} - {*new["content"]}):
            yield refusal(
                part, "cannot be taken out of a Rancher that is stopped; do that while it is enabled"
            )
    if api and new:
        yield from keys.effects(api, new["namespace"], starting=new["enabled"] and not running)
    if new is None or not new["enabled"]:
        yield from _stopping(running, api) if running else ()
        return
    # The volume knows best: it outlives a removal, and does not count an upgrade that never started.
    ran = volume.last_run(api, new["namespace"]) if api else old and old["runs"]
    yield from _upgrades(ran or {}, new)
    if running and ran:
        yield from _restarts(running, new)
    if api is None:
        return
    if new["route"] == "addon":
        yield from addon.recovery(api, may_delete=new["deleteOnRemoval"])
    if running is None or running["dns"] != new["dns"]:
        yield from host.dns_problems(new["dns"], api)
    if running != new:
        yield from host.ingress_problems(new["ingressClass"], api)
        yield from host.harvester_problems(new, api, installing=not ran)


def _upgrades(ran: Settings, new: Settings) -> Iterator[Consequence]:
    """vcluster checks these only inside its pod, after Helm has reported success."""
    for setting in _FIXED:
        if (was := ran.get(setting)) not in (None, new["runs"][setting]):
            yield refusal(
                setting, f"Rancher's data was written by {was}, and cannot be moved; set it to {was}"
            )
    for version in (Versioned(**fields) for fields in new["versions"]):
        was = ran.get(version.setting)
        if refusals := list(version.refusals(was)):
            yield from refusals
        elif was and order(was) != order(version.value):
            yield Consequence(Level.IRREVERSIBLE, f"goes from {was} to {version.value}", version.setting)


def _restarts(old: Settings, new: Settings) -> Iterator[Consequence]:
    setting = "vcluster.kubernetesVersion"
    kubernetes = new["runs"][setting]
    if kubernetes != old["runs"][setting] and (reason := unsupported_pair(old["rancher"], kubernetes)):
        yield refusal(setting, f"{reason}; upgrade Rancher with one `up`, and Kubernetes with the next")
    if (old["values"], old["runs"]) != (new["values"], new["runs"]):
        yield Consequence(Level.DISRUPTIVE, "restarts its control plane, and Rancher pauses", _SUBJECT)


def _stopping(old: Settings, api: "Api | None") -> Iterator[Consequence]:
    effect = "stops: nobody can log in to Rancher or reach a cluster through it; their workloads keep running"
    yield Consequence(Level.DISRUPTIVE, effect, _SUBJECT)
    if old["imports"]:
        effect = "loses Rancher's agent, and its API restarts; virtual machines keep running"
        yield Consequence(Level.DISRUPTIVE, effect, "the host Harvester")
    if api:
        yield from volume.inner_losses(api, old["namespace"], may_delete=old["deleteOnRemoval"])


def removal(old: Settings | None, new: Settings | None, api: "Api | None") -> Iterator[Consequence]:
    """The rule of a Guard that is deleted before the control plane, and so can still refuse."""
    if old and new is None and api:
        yield from volume.inner_losses(api, old["namespace"], may_delete=old["deleteOnRemoval"])
        yield from () if old["deleteOnRemoval"] else keys.removal_effects(api, old["namespace"])
