"""How hosts are written, awaited and removed without touching a machine that nobody asked to touch."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import Consequence, Level
from metalfleet.components.bare_metal.hosts import marks, removal
from metalfleet.components.bare_metal.hosts.changes import HostSettings, fleet_consequences
from metalfleet.components.bare_metal.hosts.edits import NEXT_TIME
from metalfleet.components.bare_metal.hosts.marks import stays_detached
from metalfleet.components.bare_metal.hosts.selection import newly_selected
from metalfleet.components.bare_metal.hosts.state import host_state
from metalfleet.components.bare_metal.hosts.writing import as_written, is_on_offer
from metalfleet.components.common.metal3 import HOST
from metalfleet.kube.apply.lifecycle import Apply, SetLifecycle, State
from metalfleet.kube.apply.ownership import Owner
from metalfleet.kube.client.polling import Pending, until, until_gone
from metalfleet.kube.edits import ASSESSED, DELETED, HARMLESS, Rule
from metalfleet.kube.lifecycle import Change, MemberChange
from metalfleet.kube.objects import SECRET, Object, Ref, annotation, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_PROMPTLY = 600
"""Seconds for what the operator does without booting the machine."""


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
        },
        SECRET.kind: {
            "data.username data.password": ASSESSED,
            "data.networkData data.userData": Rule(Level.NOTICE, NEXT_TIME),
            DELETED: HARMLESS,
        },
    }
    awaited = (HOST.kind,)
    # Which fields are left to others depends on the host, so `desired` decides.
    created_only = {HOST.kind: ()}

    def __init__(self, settings: HostSettings, api: "Api | None", owner: Owner) -> None:
        super().__init__(settings, api, owner)
        self._logins: dict[str, int] = {}
        """By host, the version of the new login that the operator has to try."""
        self._retired: set[Ref] = set()

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        existing = (lambda: self.api.list(HOST)) if self.online else None
        yield from fleet_consequences(change, existing)
        if self.online:
            yield from newly_selected(self.api, change.members)

    def desired(self, obj: Object, live: Object | None) -> Object:
        return as_written(obj, live) if live and obj["kind"] == HOST.kind else obj

    @classmethod
    def reviewed(cls, obj: Object) -> Object:
        if obj["kind"] != HOST.kind or annotation(obj, marks.POWER):
            return obj
        return obj | {"spec": {key: value for key, value in obj["spec"].items() if key != "online"}}

    def write(self, change: MemberChange, apply: Apply) -> None:
        old, new, live = change.of(HOST)
        assert new is not None
        ref = Ref.of(new)
        if live is None:
            former = dig(self.settings.consents, change.key, "renamedFrom")
            if predecessor := former and self.api.get(ref._replace(name=former)):
                self._retire(predecessor, [])
        elif marks.replaces_board(live, new):
            self._retire(live, [each for each in change.live if each != ref])
            change.live, live = {}, None
        elif marks.bmc_address(live) != marks.bmc_address(new) or marks.changes_verification(old, new, live):
            [live] = self._detach([live])
        if live and marks.inspections(new) > marks.inspections(live):
            self.api.patch(ref, {"metadata": {"annotations": {marks.INSPECT: ""}}})
        login, *_ = [apply(obj, change.live.get(Ref.of(obj))) for obj in change.new[:-1]]
        if live and login["data"] != dig(change.live.get(Ref.of(login)), "data"):
            self._logins[change.key] = int(login["metadata"]["resourceVersion"])
        written = apply(new, live)
        self._end_holds(live, written)
        if stays_detached(new) and not (stays_detached(written) or marks.consumer(written)):
            apply(new, self._withdrawn(written))

    def _withdrawn(self, host: Object) -> Object:
        """An idle host that has become `running`, once the operator no longer offers it."""

        def probe() -> Object:
            [now] = removal.read_again(self.api, [host])
            if is_on_offer(now):
                raise Pending("this needs the operator and Ironic running")
            return now

        name = host["metadata"]["name"]
        return until(f"{name} to become `running`", min(self.settings.timeout, _PROMPTLY), probe)

    def _end_holds(self, before: Object | None, written: Object) -> None:
        """Remove what we patched in for a move or a removal, which applying the host leaves in place."""
        ended: list[str] = []
        ours = annotation(before, marks.DETACHED_BY_US) or annotation(written, marks.DETACHED_BY_US)
        if ours and not stays_detached(written):
            ended += [marks.DETACHED, marks.DETACHED_BY_US]
        if str(annotation(written, marks.UNHEALTHY)).startswith(marks.LEAVING):
            ended.append(marks.UNHEALTHY)
        if ended:
            self.api.patch(Ref.of(written), {"metadata": {"annotations": dict.fromkeys(ended)}})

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

    def state(self, live: Object) -> State:
        return host_state(self.api, live, self._logins.get(live["metadata"]["name"], 0))
