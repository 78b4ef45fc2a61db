"""How the Hub behaves on a cluster: when it is ready, and which changes it cannot take."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.base.errors import Failure
from metalfleet.base.versions import Versioned, numbers
from metalfleet.components.common.lifecycle import ComponentLifecycle, ComponentSettings
from metalfleet.components.ocm_fleet.hub import ca as hub_ca
from metalfleet.components.ocm_fleet.kinds import CLUSTER_ADD_ON, CLUSTER_MANAGER, HUB, HUB_AS_SPOKE
from metalfleet.components.ocm_fleet.lifecycle import (
    THE_HUB,
    FleetLifecycle,
    FleetSettings,
    as_adopted,
    dropped_by_adoption,
    names_in,
    progress,
)
from metalfleet.components.ocm_fleet.removal import cluster_name, spokes_of, unmanaged_spokes
from metalfleet.kube.apply.lifecycle import State
from metalfleet.kube.apply.ownership import OWNER
from metalfleet.kube.edits import ASSESSED, DELETED, DROPPED, HARMLESS, Rule, immutable
from metalfleet.kube.lifecycle import Change, MemberChange, Versions
from metalfleet.kube.objects import CONFIG_MAP, Object, Ref, dig, label, merge

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_RESTARTS = Rule(Level.DISRUPTIVE, "restarts its controllers; workloads are not affected")
_BUNDLE = ("spec", "clusterManager", "source", "bundleVersion")


class OcmSettings(ComponentSettings):
    name: str
    namespace: str
    adopt: bool
    find_ca_of: str | None = None
    """The hub's address, if no CA is given for it."""


class OcmLifecycle(ComponentLifecycle):
    """For the Guard that comes before everything."""

    settings: OcmSettings

    def assess(self, change: Change[OcmSettings]) -> Iterator[Consequence]:
        yield from super().assess(change)
        if (new := change.new) is None:
            return
        if new.recorded.get("registryLogin") == "spec":
            yield refusal(
                "registryLogin",
                "`spec` is withdrawn, as it shows the login to whoever reads the Hub or a Spoke; give the login to "
                "the nodes of the hub and of every spoke, set `registryLogin: nodes`, and then change the password",
            )
        if self.online and change.old is None:
            yield from _other_hubs(new, self.api)
        if self.online and new.find_ca_of:
            yield from hub_ca.consequences(
                self.api, self.api.get(HUB.ref(new.name, new.namespace)), new.find_ca_of
            )


def _other_hubs(new: OcmSettings, api: "Api") -> Iterator[Consequence]:
    """Every Hub on a cluster drives the one ClusterManager, and deleting any of them removes it."""
    hubs = api.list(HUB, metadata_only=True)
    for hub in hubs:
        ref = Ref.of(hub)
        if (ref.name, ref.namespace) != (new.name, new.namespace) or not (new.adopt or label(hub, OWNER)):
            yield refusal(
                str(ref),
                "exists already, and a cluster can have one hub; to manage it set `adopt: true`, "
                f"`hub.name: {ref.name}` and `hub.namespace: {ref.namespace}`",
            )
    if not hubs and not new.adopt and api.get(CLUSTER_MANAGER):
        yield refusal(
            str(CLUSTER_MANAGER), "exists already, so this is a hub; set `adopt: true` to manage it"
        )


class HubSettings(FleetSettings):
    moved_from: str | None = None
    remove_add_ons: list[str]
    bundle: Versioned
    enabled_add_ons: list[str]


class HubLifecycle(FleetLifecycle):
    settings: HubSettings
    awaited = (HUB.kind,)
    rules = {
        HUB.kind: {
            # The webhook lets `registrationAuth` change, but only the first start and each join read it.
            "spec.*": immutable("remove the hub on purpose and declare it anew"),
            "spec.ca": immutable("leave `hub.ca` out, which keeps the Hub's own"),
            "spec.kubeconfig.* spec.timeout spec.logVerbosity": HARMLESS,
            "spec.apiServer spec.clusterManager.source.bundleVersion spec.hubAddOns spec.hubAddOns[] "
            f"spec.addOnConfigs.* {DELETED}": ASSESSED,
            "spec.hubAddOns[].*": Rule(Level.DISRUPTIVE, "uninstalls an add-on, and installs it again"),
            "spec.addOnConfigs[].clusterRoleBinding spec.addOnConfigs[].hubRegistration": Rule(
                Level.NOTICE, "upstream reads an add-on's settings only for a new `version`"
            ),
            "spec.clusterManager.featureGates spec.clusterManager.source.registry": _RESTARTS,
            "spec.clusterManager.values.*": _RESTARTS._replace(is_whole=False),
        },
        CONFIG_MAP.kind: {f"data.* {DELETED} {DROPPED}": ASSESSED},
    }

    def as_sent(self, new: Object, current: Object) -> Object:
        return _with_ca(new, dig(new, "spec", "ca") or dig(current, "spec", "ca"))

    def desired(self, obj: Object, live: Object | None) -> Object:
        if obj["kind"] != HUB.kind:
            return obj
        if live:
            obj = self.as_sent(obj, live)
        elif not dig(obj, "spec", "ca"):
            obj = _with_ca(obj, self._new_ca(obj))
        takes_over = live is None and self.settings.adopt
        return as_adopted(obj) if takes_over and self.api.get(CLUSTER_MANAGER) else obj

    def _new_ca(self, hub: Object) -> str:
        try:
            return hub_ca.verified_ca(self.api, dig(hub, "spec", "apiServer"))
        except Failure as failure:
            raise Failure(f"hub.ca: {failure}") from None

    def state(self, live: Object) -> State:
        state = progress(live)
        # The status has no `observedGeneration`, so just after an edit `Running` is the old news.
        running = self._running_bundle() if state.done else None
        overridden = dig(live, "spec", "clusterManager", "values", "images", "overrides")
        if running and not overridden and numbers(running) != numbers(dig(live, *_BUNDLE)):
            return State("Upgrading", message=f"the ClusterManager is still at {running}")
        return state

    def _running_bundle(self) -> str | None:
        image = dig(self.api.get(CLUSTER_MANAGER), "spec", "registrationImagePullSpec", default="")
        tag = str(image).rpartition(":")[2]
        return tag if any(numbers(tag)) and "/" not in tag else None

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        versions = change.of(HUB)
        if versions.new is None:
            yield from self._removal(versions)
            return
        current = versions.live if self.online else versions.old
        yield from self._upgrade(current, versions.new)
        if current:
            yield from self._move(current, versions.new)
            yield from self._add_ons(current, versions.new, adopting=not change.old)
            yield from _edited_manifests(change)

    def _removal(self, versions: Versions) -> Iterator[Consequence]:
        if versions.live:
            yield from unmanaged_spokes(spokes_of(self.api, Ref.of(versions.live)))
        effect = "is uninstalled, with OCM's CRDs and every Placement, policy and ManifestWork"
        yield Consequence(Level.DESTRUCTIVE, effect, THE_HUB)

    def _upgrade(self, current: Object | None, new: Object) -> Iterator[Consequence]:
        bundle, was = self.settings.bundle, dig(current, *_BUNDLE, default="")
        if not any(numbers(was)):
            was = self._running_bundle() if self.online else None
        if not was or numbers(was) == numbers(bundle.value):
            return
        yield from bundle.refusals(was)
        effect = f"goes from {was} to {bundle.value}, and every klusterlet follows at once"
        yield Consequence(Level.IRREVERSIBLE, effect, THE_HUB)
        for name in names_in(current, "hubAddOns", "name") & names_in(new, "hubAddOns", "name"):
            yield Consequence(Level.DISRUPTIVE, "is uninstalled and installed again for the new bundle", name)
        if not self.settings.addon_mode:
            effect = "with addonMode false, upstream may leave remote klusterlets as they are; check them"
            yield Consequence(Level.NOTICE, effect, THE_HUB)

    def _move(self, current: Object, new: Object) -> Iterator[Consequence]:
        was, now = (dig(each, "spec", "apiServer") for each in (current, new))
        if was and was != now:
            if self.settings.moved_from != was and self._has_remote_spokes(new):
                yield refusal(
                    "hub.apiServer",
                    f"joined spokes would go on dialling {was}; put it back, or set `hub.movedFrom` to that",
                )
            effect = f"moves; spokes that have joined go on dialling {was}, and go offline when it stops"
            yield Consequence(Level.DISRUPTIVE, effect, THE_HUB)

    def _has_remote_spokes(self, hub: Object) -> bool:
        return not self.online or any(
            cluster_name(spoke) and spoke["metadata"]["name"] != HUB_AS_SPOKE
            for spoke in spokes_of(self.api, Ref.of(hub))
        )

    def _add_ons(self, current: Object, new: Object, *, adopting: bool) -> Iterator[Consequence]:
        gone = names_in(current, "hubAddOns", "name") - names_in(new, "hubAddOns", "name")
        before, now = _templates(current), _templates(new)
        dropped = before.keys() - now.keys()
        if adopting:
            yield from dropped_by_adoption(THE_HUB, gone | dropped)
            return
        for name in sorted(gone):
            if name not in self.settings.remove_add_ons:
                yield refusal(name, "would be uninstalled; put it back, or name it in `hub.removeAddOns`")
            yield Consequence(Level.DESTRUCTIVE, "is uninstalled from the hub, with what it manages", name)
        latest_before, latest = ({name: each for each, name in side.items()} for side in (before, now))
        for name in (name for name in latest if latest_before.get(name, latest[name]) != latest[name]):
            yield Consequence(Level.DISRUPTIVE, f"rolls to {latest[name]} on every spoke that has it", name)
            if latest[name] in before:
                yield refusal(
                    name, "upstream acts only on a new version; add one to go back to older manifests"
                )
        for template in sorted(dropped):
            name = before[template]
            assumed = template == latest_before[name] and name in self.settings.enabled_add_ons
            if users := self._users(template) if self.online else ["spokes"] * assumed:
                yield refusal(
                    template,
                    f"still runs on {abbreviate(users)}; keep it listed until an `up` has moved them to a later "
                    "version or taken the add-on off them",
                )

    def _users(self, template: str) -> list[str]:
        return [
            add_on["metadata"]["namespace"]
            for add_on in self.api.list(CLUSTER_ADD_ON)
            for each in dig(add_on, "status", "configReferences", default=[])
            if template in (each.get("name"), dig(each, "lastAppliedConfig", "name"))
        ]


def _with_ca(hub: Object, ca: str | None) -> Object:
    return merge(hub, {"spec": {"ca": ca}}) if ca else hub


def _templates(hub: Object) -> dict[str, str]:
    """By the name of each AddOnTemplate, that of its add-on; in the Hub's order."""
    configs = dig(hub, "spec", "addOnConfigs", default=[])
    return {f"{each['name']}-{each['version']}": each["name"] for each in configs}


def _edited_manifests(change: MemberChange) -> Iterator[Consequence]:
    applied = {Ref.of(obj): obj.get("data") for obj in change.old}
    for obj in change.new:
        if obj["kind"] == CONFIG_MAP.kind and applied.get(Ref.of(obj)) not in (None, obj["data"]):
            yield refusal(
                obj["metadata"]["name"].removeprefix("fleet-addon-"),
                "upstream ignores edited manifests; put them back, and list the edit as a new `version`",
            )
