"""How hosts are written, awaited and removed without touching a machine that nobody asked to touch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from metalfleet.base.consequence import Consequence, Level
from metalfleet.components.bare_metal.hosts import marks, quorum, reboots, removal, service
from metalfleet.components.bare_metal.hosts.changes import HostSettings, edit_of, fleet_consequences
from metalfleet.components.bare_metal.hosts.edits import NEXT_TIME
from metalfleet.components.bare_metal.hosts.firmware import objects as firmware
from metalfleet.components.bare_metal.hosts.firmware import writing as firmware_writing
from metalfleet.components.bare_metal.hosts.firmware.edits import FirmwareEdit
from metalfleet.components.bare_metal.hosts.firmware.schema import Schemas
from metalfleet.components.bare_metal.hosts.firmware.state import awaits_run, firmware_state
from metalfleet.components.bare_metal.hosts.marks import stays_detached
from metalfleet.components.bare_metal.hosts.nodes import Nodes, node_of
from metalfleet.components.bare_metal.hosts.returned import as_returned
from metalfleet.components.bare_metal.hosts.selection import newly_selected
from metalfleet.components.bare_metal.hosts.state import host_state
from metalfleet.components.bare_metal.hosts.writing import as_written, is_on_offer
from metalfleet.components.common.existing_secret import existing_secret_refusals
from metalfleet.components.common.metal3 import HOST, phase
from metalfleet.kube.apply.lifecycle import READY, Apply, SetLifecycle, State
from metalfleet.kube.apply.ownership import OWNER, Owner
from metalfleet.kube.client.polling import Pending, fetch, until, until_gone
from metalfleet.kube.edits import ASSESSED, DELETED, DROPPED, HARMLESS, Rule
from metalfleet.kube.lifecycle import Change, MemberChange
from metalfleet.kube.objects import SECRET, Object, Ref, annotation, dig, secret_text

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_PROMPTLY = 600
"""Seconds for what the operator does without booting the machine."""


def _login_of(host: Object | None) -> str:
    return str(marks.spec(host, "bmc", "credentialsName"))


class HostLifecycle(SetLifecycle):
    settings: HostSettings
    rules = {
        HOST.kind: {
            "spec.description spec.architecture spec.disablePowerOff": HARMLESS,
            "spec.bmc.address spec.bmc.credentialsName spec.bmc.disableCertificateVerification "
            "spec.bootMACAddress spec.bootMode spec.online spec.automatedCleaningMode spec.externallyProvisioned "
            "spec.inspectionMode spec.image.* spec.raid.* spec.rootDeviceHints.* spec.userData.* "
            f"spec.preprovisioningNetworkDataName metadata.annotations.metalfleet.io/* "
            f"metadata.annotations.{marks.DETACHED} {DELETED}": ASSESSED,
            " ".join(f"metadata.annotations.{key}" for key in marks.UNCLAIMABLE): ASSESSED,
        },
        " ".join(firmware.KINDS): {
            "spec.* metadata.annotations.metalfleet.io/*": ASSESSED,
            DELETED: HARMLESS,
        },
        " ".join(firmware.REPORTING): {
            DROPPED: Rule(Level.NOTICE, "keeps the BIOS settings and firmware that are no longer declared")
        },
        SECRET.kind: {
            "data.username data.password": ASSESSED,
            "data.networkData data.nmstate data.userData": Rule(Level.NOTICE, NEXT_TIME),
            DELETED: HARMLESS,
        },
    }
    awaited = (HOST.kind, *firmware.REPORTING)
    # Which fields are left to others depends on the host, so `desired` decides.
    created_only = {HOST.kind: ()}

    def __init__(self, settings: HostSettings, api: "Api | None", owner: Owner) -> None:
        super().__init__(settings, api, owner)
        self._retired: set[Ref] = set()
        self._drained_clusters: set[str] = set()
        """The ids of those that this run takes a node out of. Only there do the Nodes of claimed hosts count."""

    @cached_property
    def _schemas(self) -> Schemas:
        return Schemas(self.api)

    def _nodes(self) -> Nodes:
        return Nodes(self.api, self.peers)

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        if self.online and not change.new:
            change = replace(change, members=[as_returned(self.api, each) for each in change.members])
        yield from existing_secret_refusals(change.members, _login_of, "bmc.credentialsName", self.cluster)
        existing = (lambda: self.api.list(HOST)) if self.online else None
        yield from fleet_consequences(change, existing, self._schemas if self.online else None)
        for member in change.members:
            old, new, _ = member.of(HOST)
            if (cluster := node_of(new)[0]) and marks.spec(old or new, "image") and self._is_rebuilt(member):
                yield service.drained_first(member.key, cluster)
        yield from service.interruptions(
            change.members, self.settings, self._nodes() if self.online else None
        )
        if self.online:
            yield from newly_selected(self.api, change.members)

    def desired(self, obj: Object, live: Object | None) -> Object:
        if obj["kind"] in firmware.REPORTING:
            return firmware_writing.as_written(obj, live)
        return as_written(obj, live) if live and obj["kind"] == HOST.kind else obj

    def is_blank(self, live: Object) -> bool:
        return firmware_writing.is_blank(live)

    @classmethod
    def reviewed(cls, obj: Object) -> Object:
        if obj["kind"] != HOST.kind or annotation(obj, marks.POWER):
            return obj
        return obj | {"spec": {key: value for key, value in obj["spec"].items() if key != "online"}}

    def to_try_again(self) -> list[str]:
        """After a failure the operator rests for up to eight hours, and a mended cable is no edit."""
        if self.settings.no_wait or not self.owner.token:
            return []
        ours = self.api.list(HOST, labels=f"{OWNER}={self.owner.mark}")
        failed = [
            host["metadata"]["name"]
            for host in ours
            if marks.has_failed(host) and phase(host) not in marks.AT_REST and not marks.consumer(host)
        ]
        failed = sorted({*failed} - {*self.settings.rollout.down})
        unfinished = {*self._unfinished(ours)} - {*self.settings.rollout.down}
        return sorted({*failed, *unfinished} if len(failed) > self.settings.tolerate else unfinished)

    def _unfinished(self, hosts: Sequence[Object]) -> Iterator[str]:
        """Those that lack firmware that only a run can bring, or that came back from maintenance too late."""
        settings, components = (
            {obj["metadata"]["name"]: obj for obj in self.api.list(kind, labels=f"{OWNER}={self.owner.mark}")}
            for kind in (firmware.SETTINGS, firmware.COMPONENTS)
        )
        for host in hosts:
            name, is_back = host["metadata"]["name"], not marks.in_maintenance(host)
            if (is_back and annotation(host, marks.DRAINED) == marks.FOR_MAINTENANCE) or (
                (name in settings or name in components)
                and awaits_run(host, settings.get(name), components.get(name))
            ):
                yield name

    def takes_out(self, change: MemberChange) -> bool:
        if self._is_rebuilt(change):
            return True
        if not (edit := edit_of(change, online=self.online)):
            return False
        is_node = bool(node_of(edit.new)[0] or marks.consumer(edit.current))
        return edit.firmware.reboots or edit.is_restarted or (edit.interrupts and is_node)

    def _is_rebuilt(self, change: MemberChange) -> bool:
        if former := self._former(change):
            return not self.online or self.api.get(former) is not None
        edit = edit_of(change, online=self.online)
        return bool(edit and edit.is_rebuilt)

    def _former(self, change: MemberChange) -> Ref | None:
        """The old name of a machine that is to be enrolled again under a new one."""
        _, new, live = change.of(HOST)
        name = dig(self.settings.consents, change.key, "renamedFrom")
        if new and name and not (live or marks.spec(new, "externallyProvisioned")):
            return Ref.of(new)._replace(name=name)
        return None

    def _as_it_runs(self, change: MemberChange) -> MemberChange:
        """A host that is renamed is still the Node that it was under its old name."""
        new = change.new[-1]
        if node_of(new)[0] and (former := self._former(change)) and (live := self.api.get(former)):
            return MemberChange(change.key, [], [live if node_of(live)[0] else new], live={former: live})
        return change

    def in_service(self, members: Mapping[str, Sequence[Ref]]) -> dict[str, State]:
        live = fetch(self.api, (refs[-1] for refs in members.values()))
        # A host whose firmware merely differs is in service. One that was rebooted for it has yet to show it.
        members = {
            key: refs if marks.firmware_asked(live.get(refs[-1])) else refs[-1:]
            for key, refs in members.items()
        }
        live |= fetch(
            self.api, (ref for refs in members.values() for ref in refs if ref.kind in firmware.REPORTING)
        )
        states = {key: self.member_state(refs, live) for key, refs in members.items()}
        finished = {key: live[members[key][-1]] for key, state in states.items() if state.done}
        return states | dict(self._nodes().unready(finished, self._drained_clusters))

    def one_at_a_time(self, changes: Sequence[MemberChange]) -> Mapping[str, str]:
        nodes = self._nodes()
        running = [each for each in map(self._as_it_runs, changes) if phase(each.of(HOST).live) in marks.RUNS]
        places = nodes.places(running)
        self._drained_clusters |= {place.cluster_id for place in places.values()}
        return quorum.members(nodes, places)

    @property
    def drains(self) -> bool:
        return bool(self.peers or self._drained_clusters)

    def drain_refusals(self, changes: Sequence[MemberChange]) -> Iterator[Consequence]:
        return self._nodes().refusals([*map(self._as_it_runs, changes)])

    def drain(self, changes: Sequence[MemberChange], timeout: int) -> None:
        self._nodes().drain([*map(self._as_it_runs, changes)], timeout)

    def undrain(self, changes: Sequence[MemberChange]) -> None:
        self._nodes().undrain(changes)
        for change in changes:
            if any(obj["kind"] in firmware.REPORTING for obj in (*change.old, *change.new)):
                self.api.patch(
                    Ref.of(change.new[-1]), {"metadata": {"annotations": {marks.FIRMWARE_ASKED: None}}}
                )

    def after_write(self, changes: Sequence[MemberChange]) -> None:
        service.follow_maintenance(self.api, self.peers, changes, self.settings, self.in_service)

    def before_write(self, changes: Sequence[MemberChange]) -> None:
        """Detach the hosts that get a new login, so that Ironic verifies it."""
        candidates = [
            (change, live, SECRET.ref(marks.spec(live, "bmc", "credentialsName"), Ref.of(live).namespace))
            for change in changes
            if (live := change.of(HOST).live) and marks.checks_login_anew(change.new[-1], live)
            if _login_of(change.new[-1]) == Ref.of(change.new[0]).name
            and change.new[0]["kind"] == SECRET.kind
        ]
        if self.settings.no_wait or not candidates:
            return
        # An adopted host has its login in somebody else's Secret.
        theirs = fetch(self.api, (ref for change, _, ref in candidates if ref not in change.live))
        rotated = {
            Ref.of(live): change
            for change, live, ref in candidates
            if (login := change.live.get(ref) or theirs.get(ref))
            and any(secret_text(login, key) != text for key, text in change.new[0]["stringData"].items())
        }
        for host in self._detach([change.live[ref] for ref, change in rotated.items()]):
            rotated[Ref.of(host)].live[Ref.of(host)] = host

    def write(self, change: MemberChange, apply: Apply) -> None:
        old, new, live = change.of(HOST)
        assert new is not None
        ref = Ref.of(new)
        firmware_writing.drop_undeclared(self.api, self.owner, change)
        if live is None:
            former = dig(self.settings.consents, change.key, "renamedFrom")
            if predecessor := former and self.api.get(ref._replace(name=former)):
                self._retire(predecessor, [])
        elif marks.replaces_board(live, new):
            self._retire(live, [each for each in change.live if each != ref])
            change.live, live = {}, None
        elif marks.bmc_address(live) != marks.bmc_address(new) or marks.changes_verification(old, new, live):
            [live] = self._detach([live])
            change.live[ref] = live
        if live and marks.inspections(new) > marks.inspections(live):
            self.api.patch(ref, {"metadata": {"annotations": {marks.INSPECT: ""}}})
        secrets = {
            Ref.of(obj): apply(obj, change.live.get(Ref.of(obj)))
            for obj in change.new
            if obj["kind"] == SECRET.kind
        }
        named = SECRET.ref(_login_of(new), ref.namespace)
        login = secrets.get(named) or self.api.get(named)
        old_login = change.live.get(named) if named in secrets or _login_of(live) != named.name else login

        def write_host(before: Object | None) -> Object:
            written = apply(new, before)
            if marks.in_maintenance(new):
                # Work that is under way may yet fail, and then only force detaches the host.
                return self._detach([written])[0] if live and marks.is_busy(live) else written
            if live and login:
                self._hand_back(live, written, login, old_login)
            if stays_detached(new) and not (stays_detached(written) or marks.consumer(written)):
                return apply(new, self._withdrawn(written))
            return written

        if live and (edit := edit_of(change, online=True)):
            reboots.write(self.api, edit, apply, write_host, min(self.settings.timeout, _PROMPTLY))
        else:
            firmware_writing.write(self.api, FirmwareEdit(change, new, None, is_live=True), apply)
            write_host(None)

    def _withdrawn(self, host: Object) -> Object:
        """An idle host that has become `running`, once the operator no longer offers it."""

        def probe() -> Object:
            [now] = removal.read_again(self.api, [host])
            if is_on_offer(now):
                raise Pending("this needs the operator and Ironic running")
            return now

        name = host["metadata"]["name"]
        return until(f"{name} to become `running`", min(self.settings.timeout, _PROMPTLY), probe)

    def _hand_back(self, before: Object, written: Object, login: Object, old_login: Object | None) -> None:
        """End our holds, which applying the host leaves in place, and note what the operator has to catch up with."""
        notes: dict[str, str | None] = {}
        ours = annotation(before, marks.DETACHED_BY_US) or annotation(written, marks.DETACHED_BY_US)
        if ours and not stays_detached(written):
            notes |= {marks.DETACHED: None, marks.DETACHED_BY_US: None}
        registers = bool(notes) or dig(written, "status", "errorType") == "registration error"
        if registers:
            # Nothing in the status shows that Ironic has verified a BMC, but the record of a new login.
            woken = {"metadata": {"annotations": {marks.WOKEN: uuid4().hex[:8]}}}
            login = self.api.patch(Ref.of(login), woken) or login
        if registers or login["data"] != dig(old_login, "data"):
            notes[marks.LOGIN] = f"{written['metadata']['uid']} {login['metadata']['resourceVersion']}"
        if str(annotation(written, marks.UNHEALTHY)).startswith(marks.LEAVING):
            notes[marks.UNHEALTHY] = None
        if marks.has_failed(written):
            notes[marks.WOKEN] = uuid4().hex[:8]
        if notes:
            self.api.patch(Ref.of(written), {"metadata": {"annotations": notes}})

    def before_delete(self, changes: Sequence[MemberChange]) -> None:
        seen = [host for change in changes if (host := change.of(HOST).live)]
        left = [host for host in seen if not (marks.is_going(host) or Ref.of(host) in self._retired)]
        hosts = removal.read_again(self.api, left)
        removal.refuse_claimed(hosts)
        if decommissioned := [host for host in hosts if removal.is_decommissioned(host)]:
            removal.deprovision(self, decommissioned)
        others = [host for host in hosts if not removal.is_decommissioned(host)]
        detached = self._detach(others, just_read=not decommissioned)
        # Cluster API does not look at `detached`, so it may have claimed one meanwhile.
        removal.refuse_claimed([*detached, *removal.read_again(self.api, decommissioned)])

    def deleting(self, live: Object) -> str:
        return removal.progress(live) if "status" in live else super().deleting(live)

    def _retire(self, host: Object, secrets: Sequence[Ref]) -> None:
        """Take a host out of Ironic, so that its machine can be enrolled again."""
        if not marks.is_going(host):
            removal.refuse_claimed([host])
            removal.refuse_claimed(self._detach([host]))
            self.api.delete(Ref.of(host), uid=host["metadata"]["uid"])
        # The Secrets would be collected with their host, perhaps after being written again.
        for each in secrets:
            self.api.delete(each)
        until_gone(self.api, (Ref.of(host), *secrets), _PROMPTLY)
        self._retired.add(Ref.of(host))

    def _detach(self, hosts: Sequence[Object], *, just_read: bool = False) -> list[Object]:
        limit = self.settings.timeout
        timeout = limit if any(map(marks.is_busy, hosts)) else min(limit, _PROMPTLY)
        return removal.detach(self.api, hosts, timeout, just_read=just_read)

    def member_state(self, refs: Sequence[Ref], live: Mapping[Ref, Object], *, whole: bool = False) -> State:
        state = super().member_state(refs, live, whole=whole)
        found = {ref.kind: live[ref] for ref in refs if ref.kind in firmware.REPORTING and ref in live}
        if not (state.done and found):
            return state
        settings, components = map(found.get, firmware.REPORTING)
        return firmware_state(live[refs[-1]], settings, components, self._schemas) or state

    def state(self, live: Object) -> State:
        return host_state(self.api, live) if live["kind"] == HOST.kind else READY
