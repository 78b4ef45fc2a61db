"""How Spokes are checked, awaited and removed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.base.errors import Failure
from metalfleet.base.masking import MASK
from metalfleet.components.common.existing_secret import existing_secret_refusals
from metalfleet.components.ocm_fleet import values
from metalfleet.components.ocm_fleet.kinds import (
    ADD_ON,
    AGENT,
    FORCE_DELETE,
    HUB,
    HUB_AS_SPOKE,
    MANAGED_CLUSTER,
    RELEASE,
    SERVER,
    SPOKE,
)
from metalfleet.components.ocm_fleet.lifecycle import (
    FleetLifecycle,
    FleetSettings,
    as_adopted,
    dropped_by_adoption,
    names_in,
    progress,
    unless,
)
from metalfleet.components.ocm_fleet.removal import blockers, cluster_name, drains, workloads
from metalfleet.components.ocm_fleet.spokes.readiness import SpokeProgress
from metalfleet.kube.apply.lifecycle import Apply, State
from metalfleet.kube.client import kubeconfig as kubeconfigs
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.client.servers import server_id
from metalfleet.kube.edits import ASSESSED, DELETED, DROPPED, HARMLESS, NOT_JUDGED, Rule, immutable
from metalfleet.kube.lifecycle import Change, MemberChange, Settings
from metalfleet.kube.objects import (
    SECRET,
    Object,
    Ref,
    annotation,
    condition,
    dig,
    merge,
    secret_text,
    without_none,
)

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_ADD_ON_TIMEOUT = 600
_LOOKUP, _GATES = "forceInternalEndpointLookup", "featureGates"
_REJOIN = "remove the spoke with one `up` and add it with the next"
_OTHER_ADDRESS = f"gets another address, but is not joined again; if it is another cluster, {_REJOIN}"
_WHERE_TO_LOOK = "on the spoke, `kubectl describe klusterlet` says whether it reaches and trusts the hub"
_FORBIDDEN = '"klusterlet" is forbidden'
_AS_ADMIN = (
    "its agent may not change the klusterlet's roles, so run `clusteradm upgrade klusterlet` once as the spoke's "
    "administrator, with the controller's clusteradm and the Hub's version and registry"
)


def _kubeconfig_of(spoke: Object) -> Any:
    return dig(spoke, "spec", "kubeconfig", "secretReference", "name")


class SpokesSettings(FleetSettings):
    other_add_ons: list[str]
    force_remove: list[str]
    removing_spokes: int | None = None
    distinct: list[str] = []
    """The spokes that may have another's address."""
    clusters: dict[str, str] = {}
    """By spoke, the cluster of the stack that it is. Its address may not be known in a review."""
    hub_lookup_is_set: bool = False
    """Whether the settings say which address hub-as-spoke dials."""


class SpokeLifecycle(FleetLifecycle):
    settings: SpokesSettings
    awaited = (SPOKE.kind,)
    created_only = {SPOKE.kind: ()}
    rules = {
        SPOKE.kind: {
            "spec.*": immutable(_REJOIN),
            "spec.kubeconfig.* spec.timeout spec.logVerbosity spec.klusterlet.annotations.*": HARMLESS,
            "spec.addOns[].annotations.*": Rule(Level.DISRUPTIVE, "the add-on's agent may restart"),
            "spec.klusterlet.values.images.overrides.*": ASSESSED,
            "spec.cleanupConfig.*": Rule(Level.NOTICE, "changes what removing it does"),
            f"spec.addOns spec.addOns[] metadata.annotations.{SERVER} {DELETED} {DROPPED}": ASSESSED,
            "spec.klusterlet.values.*": Rule(
                Level.DISRUPTIVE, "its klusterlet restarts; workloads are not affected", is_whole=False
            ),
            "spec.addOns[].deploymentConfig.*": NOT_JUDGED,
        },
        SECRET.kind: {f"data.kubeconfig {DELETED}": HARMLESS},
    }

    def desired(self, obj: Object, live: Object | None) -> Object:
        if obj["kind"] != SPOKE.kind:
            return obj
        if live and self._is_out_of_reach(obj):
            obj = _with_images_of(obj, live)
        if live:
            return self.as_sent(obj, live)
        return as_adopted(obj) if obj["metadata"]["name"] in self._joined else obj

    def as_sent(self, new: Object, current: Object) -> Object:
        was, now = (dig(each, "spec", "klusterlet", default={}) for each in (current, new))
        kept = {}
        # hub-as-spoke goes on dialling the address with which it joined, whatever the default has become.
        by_default = new["metadata"]["name"] == HUB_AS_SPOKE and not self.settings.hub_lookup_is_set
        if by_default and bool(was.get(_LOOKUP)) != bool(now.get(_LOOKUP)):
            kept[_LOOKUP] = bool(was.get(_LOOKUP))
        # The webhook compares the text, and an adopted Spoke may list the same gates in another order.
        if _GATES in now and {*now[_GATES].split(",")} == {*was.get(_GATES, "").split(",")}:
            kept[_GATES] = was[_GATES]
        return merge(new, {"spec": {"klusterlet": kept}}) if kept else new

    @cached_property
    def _joined(self) -> set[str]:
        """The controller takes over a ManagedCluster that has a Spoke's bare name, and later deletes it."""
        return {each["metadata"]["name"] for each in self.api.list(MANAGED_CLUSTER, metadata_only=True)}

    def state(self, live: Object) -> State:
        state = self._state(live)
        return state if state.done else state._replace(is_away=bool(self._progress.absence(live)))

    def _state(self, live: Object) -> State:
        state, joined = progress(live), condition(live, "SpokeJoined").get("status") == "True"
        if not joined and state.message:
            return state._replace(message=f"{state.message}; {_WHERE_TO_LOOK}")
        if self._is_out_of_reach(live):
            state = State("Joined", done=True) if joined and not state.done else state
        else:
            state = unless(state, filter(None, [values.unapplied(live)]))
        if _FORBIDDEN in state.message:
            return state._replace(message=f"{state.message}; {_AS_ADMIN}")
        return unless(state, self._progress.outstanding(live))

    @cached_property
    def _progress(self) -> SpokeProgress:
        return SpokeProgress(self.api, self.settings.other_add_ons)

    def _is_out_of_reach(self, spoke: Object) -> bool:
        """Without agents, the controller checks and upgrades the hub's klusterlet in place of a remote spoke's."""
        return not self.settings.addon_mode and spoke["metadata"]["name"] != HUB_AS_SPOKE

    def edited_values(self, name: str, old: Object, new: Object, paths: set[str]) -> Iterator[Consequence]:
        if not self._is_out_of_reach(new):
            yield from super().edited_values(name, old, new, paths)
        # A login may go all the same, since everybody who reads the Spoke sees it.
        elif any(
            not path.startswith("images.imageCredentials.") or path in values.own_values(new, {})
            for path in paths
        ):
            yield refusal(
                name,
                "with addonMode false, upstream would apply its `klusterlet.values` to the hub's klusterlet; "
                f"put them back, or {_REJOIN}",
            )

    def write(self, change: MemberChange, apply: Apply) -> None:
        """The webhook refuses an add-on that the hub lacks, and a Hub says `Running` before it has a new one."""
        wanted = names_in(change.new[-1], "addOns", "configName") - {AGENT}

        def offered() -> None:
            for name in sorted(wanted - self._offered):
                if not self.api.get(ADD_ON.ref(name)):
                    raise Pending(f"the hub has no {ADD_ON.ref(name)} yet; see the log of {RELEASE}")
                self._offered.add(name)

        until("the hub's add-ons", min(self.settings.timeout, _ADD_ON_TIMEOUT), offered)
        super().write(change, apply)

    @cached_property
    def _offered(self) -> set[str]:
        return set()

    def before_delete(self, changes: Sequence[MemberChange]) -> None:
        for change in changes:
            if change.key in self.settings.force_remove and (live := change.of(SPOKE).live):
                self.api.patch(Ref.of(live), {"metadata": {"annotations": {FORCE_DELETE: "true"}}})

    def deleting(self, live: Object) -> str:
        if live["kind"] != SPOKE.kind:
            return super().deleting(live)
        if condition(live, "CleanupFailed").get("status") == "True" and (works := workloads(self.api, live)):
            return f"blocked by {abbreviate(works, 50)}"
        return f"{super().deleting(live)}; if the cluster is dead, name it in `forceRemove`"

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        yield from super().assess(change)
        yield from existing_secret_refusals(change.members, _kubeconfig_of, "kubeconfigSecret", self.cluster)
        for name, cluster in change.old.clusters.items() if change.old else ():
            if self.settings.clusters.get(name, cluster) != cluster:
                yield Consequence(Level.DISRUPTIVE, _OTHER_ADDRESS, name)
        declared = [member for member in change.members if member.new]
        removed = [member for member in change.members if not member.new]
        yield from self._removals(removed)
        lost = len({member.key for member in removed if not member.is_stray} - {*self.settings.force_remove})
        if change.new and lost > 1 and 2 * lost > change.size > 0 and self.settings.removing_spokes != lost:
            yield refusal(
                "spokes",
                f"{lost} of {change.size} spokes would be unjoined, as if their kubeconfigs were missing; "
                f"restore them, or set `removingSpokes: {lost}`",
            )
        if declared:
            yield from self._doubles(declared, removed)
            yield from self._missing_add_ons(declared)
            yield from self._unverified_joins(declared)

    def _removals(self, changes: Sequence[MemberChange]) -> Iterator[Consequence]:
        forced = self.settings.force_remove
        for change in changes:
            old, _, live = change.of(SPOKE)
            spoke = live or old or {}
            gone = f"its add-ons are uninstalled, its namespaces on the hub are deleted{self._purged(spoke)}"
            if change.key in forced:
                effect = "is forced out: its ManifestWorks are dropped, and OCM's agents stay on the cluster"
                yield Consequence(Level.DESTRUCTIVE, effect, change.key)
            elif drains(spoke):
                effect = (
                    f"is drained and unjoined: the workloads that Placements put there are deleted, {gone}"
                )
                yield Consequence(Level.DESTRUCTIVE, effect, change.key)
            else:
                yield Consequence(Level.DISRUPTIVE, f"is unjoined: {gone}", change.key)
        if self.online:
            yield from blockers(self.api, [live for each in changes if (live := each.of(SPOKE).live)], forced)

    def _purged(self, spoke: Object) -> str:
        """What the unjoin deletes on the spoke. clusteradm stops at an agent's own work, so the agent does it."""
        cleanup, ocm = dig(spoke, "spec", "cleanupConfig", default={}), "open-cluster-management"
        names = [f"{ocm}-agent", f"{ocm}-agent-addon"]
        if AGENT in names_in(spoke, "addOns", "configName"):
            names = [ocm, *names] if cleanup.get("purgeKlusterletOperator", True) else []
            names += ["the controller's namespace"] if cleanup.get("purgeAgentNamespace") else []
        return f", and on the spoke so are {', '.join(names)}, whatever else they hold" if names else ""

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        old, new, live = change.of(SPOKE)
        if new is None:
            return
        name = change.key
        namespaces = {
            Ref.of(obj).namespace for obj in (*change.old, *change.new) if obj["kind"] == SPOKE.kind
        }
        if len(namespaces) > 1:
            yield refusal(name, f"cannot move to another namespace; put it back, or {_REJOIN}")
            return
        uses_token = dig(new, "spec", "klusterlet", "addonKubeClientRegistrationAuth") == "token"
        has_pivoted = condition(live, "PivotComplete").get("status") == "True" if self.online else bool(old)
        if uses_token and AGENT in names_in(new, "addOns", "configName") and not has_pivoted:
            yield refusal(
                name,
                "with `klusterlet.addonKubeClientRegistrationAuth: token`, its agent could not read its Spoke; "
                f"leave that out{f', and {_REJOIN}' if live else ''}",
            )
        gone = names_in(live or old, "addOns", "configName") - names_in(new, "addOns", "configName")
        if not old:
            yield from dropped_by_adoption(name, gone)
            return
        for add_on in sorted(gone):
            yield Consequence(Level.DISRUPTIVE, f"loses add-on {add_on}, whose agent is uninstalled", name)
        for add_on, key in sorted(_annotations(old) - _annotations(new)):
            if add_on not in gone:
                effect = (
                    f"add-on {add_on} keeps annotation {key}; take it off the ManagedClusterAddOn by hand"
                )
                yield Consequence(Level.DISRUPTIVE, effect, name)
        servers = {annotation(each, SERVER) for each in (old, new)} - {None, MASK}
        if len(servers) > 1:
            yield Consequence(Level.DISRUPTIVE, _OTHER_ADDRESS, name)

    def _doubles(
        self, declared: Sequence[MemberChange], removed: Sequence[MemberChange]
    ) -> Iterator[Consequence]:
        """A cluster that has joined already, perhaps under a name that this very change removes."""
        leaving = [old for change in removed if (old := change.of(SPOKE).old)]
        existing = self.api.list(SPOKE) if self.online else leaving
        by_name = {spoke["metadata"]["name"]: Ref.of(spoke) for spoke in existing}
        names = {change.key for change in declared}
        # The spokes that stay declared have been compared already, and by more than their addresses.
        gone = {change.key for change in removed}
        others = (each for each in existing if Ref.of(each).name in gone or not self.owner.same_stack(each))
        by_server = {self._server(each): Ref.of(each) for each in others if Ref.of(each).name not in names}
        for change in declared:
            old, new, live = change.of(SPOKE)
            name, server = change.key, annotation(new, SERVER)
            if not (old or live) and (other := by_name.get(name)):
                way_out = f"to manage it, set `adopt: true` and `namespace: {other.namespace}` on the spoke"
                yield refusal(str(other), f"exists already; {way_out}")
            elif (
                server not in (None, MASK)
                and name not in self.settings.distinct
                and (other := by_server.get(server))
            ):
                yield refusal(name, f"has the API server of {other}; keep that name, or {_REJOIN}")
            elif self.online and not live and name in self._joined and not self.settings.adopts(name):
                yield refusal(f"ManagedCluster {name}", "exists already; set `adopt: true` on the spoke")

    def _server(self, spoke: Object) -> str | None:
        access = dig(spoke, "spec", "kubeconfig", default={})
        if (known := annotation(spoke, SERVER)) or not self.online or "secretReference" not in access:
            return str(known) if known else None
        reference = access["secretReference"]
        secret = self.api.get(SECRET.ref(reference["name"], spoke["metadata"]["namespace"]))
        # Somebody else's kubeconfig may have been purged, or be past reading.
        with suppress(Failure, ValueError):
            text = secret_text(secret, reference.get("kubeconfigKey", "kubeconfig")) or ""
            return server_id(kubeconfigs.select(text, access.get("context") or None)[0]["server"])
        return None

    def _unverified_joins(self, declared: Sequence[MemberChange]) -> Iterator[Consequence]:
        hub = self.api.get(HUB.ref(**declared[0].new[-1]["spec"]["hubRef"])) if self.online else None
        if hub is None or dig(hub, "spec", "ca"):
            return
        for change in declared:
            if not cluster_name(change.of(SPOKE).live) and change.key not in self._joined:
                yield Consequence(
                    Level.NOTICE,
                    "joins unverified: the Hub has no `ca` and cannot get one, so the spoke trusts whatever "
                    "answers at the hub's address",
                    change.key,
                )

    def _missing_add_ons(self, declared: Sequence[MemberChange]) -> Iterator[Consequence]:
        wanted = {name for change in declared for name in names_in(change.new[-1], "addOns", "configName")}
        for name in sorted(wanted & set(self.settings.other_add_ons)) if self.online else ():
            if self.api.get(ADD_ON.ref(name)) is None:
                yield refusal("hub.otherAddOns", f"the hub has no {ADD_ON.ref(name)}; install it first")


def _annotations(spoke: Object) -> set[tuple[str, str]]:
    add_ons = dig(spoke, "spec", "addOns", default=[])
    return {(each["configName"], key) for each in add_ons for key in each.get("annotations", ())}


def _with_images_of(new: Object, live: Object) -> Object:
    """The Spoke with the images that it joined with."""
    wanted = values.values_of(new)
    images = {**wanted.get("images", {}), "overrides": dig(values.values_of(live), "images", "overrides")}
    kept = without_none({**wanted, "images": without_none(images) or None})
    klusterlet = without_none({**new["spec"].get("klusterlet", {}), "values": kept or None})
    return {**new, "spec": without_none({**new["spec"], "klusterlet": klusterlet or None})}


class OfHub(Settings):
    hub: dict[str, str]
    """Its name and namespace."""


def managed_clusters(api: "Api", params: OfHub) -> dict[str, Any]:
    """By spoke, the name that the controller gave to its ManagedCluster."""
    spokes = (spoke for spoke in api.list(SPOKE) if spoke["spec"]["hubRef"] == params.hub)
    return {"names": {spoke["metadata"]["name"]: cluster_name(spoke) for spoke in spokes}}
