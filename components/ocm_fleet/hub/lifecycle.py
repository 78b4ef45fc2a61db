"""How the Hub behaves on a cluster: when it is ready, and which changes it cannot take."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.base.errors import Failure
from metalfleet.base.versions import Versioned, numbers
from metalfleet.components.common.lifecycle import ComponentLifecycle, ComponentSettings
from metalfleet.components.ocm_fleet import pins
from metalfleet.components.ocm_fleet.chart_record import lost_objects, restore
from metalfleet.components.ocm_fleet.hub import add_ons
from metalfleet.components.ocm_fleet.hub import ca as hub_ca
from metalfleet.components.ocm_fleet.hub.readiness import outstanding, running_image, templates
from metalfleet.components.ocm_fleet.hub.work_gate import stranded
from metalfleet.components.ocm_fleet.kinds import CLUSTER_ADD_ON, CLUSTER_MANAGER, HUB, HUB_AS_SPOKE, RELEASE
from metalfleet.components.ocm_fleet.lifecycle import (
    THE_HUB,
    FleetLifecycle,
    FleetSettings,
    as_adopted,
    dropped_by_adoption,
    names_in,
    progress,
    unless,
)
from metalfleet.components.ocm_fleet.removal import cluster_name, spokes_of, unmanaged_spokes
from metalfleet.kube.apply.lifecycle import Apply, State
from metalfleet.kube.apply.ownership import OWNER
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.edits import ASSESSED, DELETED, DROPPED, HARMLESS, Rule, immutable
from metalfleet.kube.lifecycle import Change, MemberChange, Versions
from metalfleet.kube.objects import CONFIG_MAP, Object, Ref, dig, label, merge

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_RESTARTS = Rule(Level.DISRUPTIVE, "restarts its controllers; workloads are not affected")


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
    controller_namespace: str = ""


class HubLifecycle(FleetLifecycle):
    settings: HubSettings
    awaited = (HUB.kind,)
    rules = {
        HUB.kind: {
            # The webhook lets `registrationAuth` change, but only the first start and each join read it.
            "spec.*": immutable("remove the hub on purpose and declare it anew"),
            "spec.ca": immutable("leave `hub.ca` out, which keeps the Hub's own"),
            "spec.kubeconfig.* spec.timeout spec.logVerbosity": HARMLESS,
            "spec.apiServer spec.clusterManager.source.bundleVersion spec.hubAddOns.* "
            "spec.clusterManager.values.images.overrides.* "
            f"spec.addOnConfigs.* {DELETED}": ASSESSED,
            "spec.hubAddOns[].createNamespace": Rule(
                Level.NOTICE, "counts when the add-on is next installed"
            ),
            "spec.addOnConfigs[].clusterRoleBinding spec.addOnConfigs[].hubRegistration": Rule(
                Level.NOTICE, "upstream reads an add-on's settings only for a new `version`"
            ),
            "spec.clusterManager.featureGates": _RESTARTS,
            "spec.clusterManager.source.registry": Rule(
                Level.DISRUPTIVE, "restarts its controllers and every klusterlet; workloads are not affected"
            ),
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

    def write_object(self, obj: Object, live: Object | None, apply: Apply) -> None:
        if obj["kind"] == HUB.kind and live is None:
            restore(self.api, self.settings.controller_namespace)
        if obj["kind"] == HUB.kind and self._leaves_a_port(obj):
            # Given a version, the controller would fail on the old images before it replaced them.
            same = {"spec": {"hubAddOns": dig(live, "spec", "hubAddOns", default=[])}}
            super().write_object(merge(pins.by_name(obj), same), live, apply)

            def moved() -> None:
                if self._leaves_a_port(obj):
                    raise Pending(f"the ClusterManager is still at {self._running_image()}")

            until("the hub's new images", self.settings.timeout, moved)
            live = self.api.get(Ref.of(obj))
        super().write_object(obj, live, apply)

    def _leaves_a_port(self, new: Object) -> bool:
        return not pins.has_port(pins.images_of(new)["registrationImage"]) and pins.has_port(
            self._running_image()
        )

    def _running_image(self) -> str:
        return running_image(self.api.get(CLUSTER_MANAGER)) if self.online else ""

    def state(self, live: Object) -> State:
        leaving = {each.name for each in add_ons.installed(live) - add_ons.wanted(live)}
        if (leaving := leaving - {*self.settings.enabled_add_ons}) and any(
            leaving & names_in(each, "addOns", "configName") for each in self._own_spokes(live)
        ):
            # It cannot go on until the spokes are written. A Wait that follows them asks again.
            return State("waiting for the spokes", done=True)
        return unless(progress(live), outstanding(self.api, live))

    def _own_spokes(self, hub: Object) -> list[Object]:
        return [each for each in spokes_of(self.api, Ref.of(hub)) if self.owner.same_stack(each)]

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        yield from super().assess(change)
        for old, new, live in (member.of(HUB) for member in change.members):
            if new and (live or (old and not self.online)):
                had = add_ons.installed(live) if self.online else add_ons.wanted(old or {})
                yield from self._uninstalls(had, new, change.old.enabled_add_ons if change.old else ())

    def _uninstalls(
        self, had: set[add_ons.Installation], new: Object, were_enabled: Collection[str]
    ) -> Iterator[Consequence]:
        for name in sorted(each.name for each in had - add_ons.wanted(new)):
            is_enabled = name in self.settings.enabled_add_ons
            if self.online:
                yield from add_ons.blockers(self.api, name, self._own_spokes(new), is_enabled=is_enabled)
            elif is_enabled and name in were_enabled:
                yield add_ons.in_use(name, "spokes")
            if name in names_in(new, "hubAddOns", "name"):
                yield Consequence(Level.DISRUPTIVE, "is uninstalled and installed again", name)
        if any(each.bundle != pins.UNPINNED for each in had) and self._leaves_a_port(new):
            yield refusal("registry", "cannot lose its port before an `up` with it has made the Hub healthy")

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        versions = change.of(HUB)
        if versions.new is None:
            yield from self._removal(versions)
            return
        current = versions.live if self.online else versions.old
        yield from self._upgrade(current)
        if (
            self.online
            and not current
            and (lost := lost_objects(self.api, self.settings.controller_namespace))
        ):
            effect = (
                f"gets back what went with the last Hub: {abbreviate([str(Ref.of(each)) for each in lost])}; "
                f"restart {RELEASE} afterwards for cluster set `spokes`"
            )
            yield Consequence(Level.NOTICE, effect, f"Helm release {RELEASE}")
        if versions.live:
            yield from stranded(self.api, versions.new, versions.live)
        if current:
            yield from self._move(current, versions.new)
            yield from self._add_ons(current, versions.new, adopting=not change.old)
            yield from _edited_manifests(change)

    def _removal(self, versions: Versions) -> Iterator[Consequence]:
        if versions.live:
            yield from unmanaged_spokes(spokes_of(self.api, Ref.of(versions.live)))
        effect = (
            "is uninstalled, with OCM's CRDs, every Placement and ManifestWork, and all in namespace "
            "open-cluster-management; policies and their CRDs stay"
        )
        yield Consequence(Level.DESTRUCTIVE, effect, THE_HUB)

    def _upgrade(self, current: Object | None) -> Iterator[Consequence]:
        images = (pins.images_of(current)["registrationImage"], self._running_image())
        tags = (pins.source(current, "bundleVersion"), *(each.rpartition(":")[2] for each in images))
        bundle, was = self.settings.bundle, next((tag for tag in tags if any(numbers(tag))), None)
        if not was or numbers(was) == numbers(bundle.value):
            return
        yield from bundle.refusals(was)
        effect = f"goes from {was} to {bundle.value}, and every klusterlet follows at once"
        yield Consequence(Level.IRREVERSIBLE, effect, THE_HUB)
        if not self.settings.addon_mode:
            effect = "with addonMode false, upstream may leave remote klusterlets as they are; check them"
            yield Consequence(Level.NOTICE, effect, THE_HUB)
        elif not self.settings.pinned_images:
            effect = "no Spoke reports its version, so `up` may end first; run `metalfleet status` some minutes later"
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
        before, now = templates(current), templates(new)
        dropped = before.keys() - now.keys()
        if adopting:
            yield from dropped_by_adoption(THE_HUB, gone | dropped)
            return
        for name in sorted(gone):
            if name not in self.settings.remove_add_ons:
                yield refusal(name, "would be uninstalled; put it back, or name it in `hub.removeAddOns`")
            # The webhook takes a config that is named after the add-on for a use of it.
            if self.online and (users := self._users(name)):
                yield refusal(
                    name,
                    f"has a `deploymentConfig` on {abbreviate(users)}, so upstream refuses to drop it; take it out "
                    "of every spoke's `addOns` with one `up`, and drop it with the next",
                )
            yield Consequence(
                Level.DESTRUCTIVE,
                "is uninstalled from the hub, and nothing acts on its policies or applications any more",
                name,
            )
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

    def _users(self, config: str) -> list[str]:
        """The clusters whose add-ons refer to a template, or any other config, of that name."""
        return [
            add_on["metadata"]["namespace"]
            for add_on in self.api.list(CLUSTER_ADD_ON)
            for each in dig(add_on, "status", "configReferences", default=[])
            if config in (each.get("name"), dig(each, "lastAppliedConfig", "name"))
        ]


def _with_ca(hub: Object, ca: str | None) -> Object:
    return merge(hub, {"spec": {"ca": ca}}) if ca else hub


def _edited_manifests(change: MemberChange) -> Iterator[Consequence]:
    applied = {Ref.of(obj): obj.get("data") for obj in change.old}
    for obj in change.new:
        if obj["kind"] == CONFIG_MAP.kind and applied.get(Ref.of(obj)) not in (None, obj["data"]):
            yield refusal(
                obj["metadata"]["name"].removeprefix("fleet-addon-"),
                "upstream ignores edited manifests; put them back, and list the edit as a new `version`",
            )
