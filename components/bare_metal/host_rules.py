"""How hosts are written, awaited and removed without touching a machine that nobody asked to touch."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from metalfleet.catalog.failure import Failure
from metalfleet.components.bare_metal import host_marks as marks
from metalfleet.components.bare_metal.host_changes import fleet_consequences
from metalfleet.components.bare_metal.host_marks import consumer, is_detached, spec
from metalfleet.components.common.metal3 import HOST, PAUSED, phase
from metalfleet.kube.consequence import Consequence
from metalfleet.kube.objects import SECRET, Object, Ref, annotation, dig, present, secret_text
from metalfleet.kube.ownership import Owner
from metalfleet.kube.packing import scrub
from metalfleet.kube.polling import Pending, concurrently, fetch, until, until_gone
from metalfleet.kube.rules import Apply, Change, Rules, State

if TYPE_CHECKING:
    from metalfleet.kube.api import Api

_DETACH_TIMEOUT = 600


class HostRules(Rules):
    awaited = (HOST.kind,)
    # Which fields are left to others depends on the host, so `desired` decides.
    created_only = {HOST.kind: ()}

    def __init__(self, settings: Mapping[str, Any], api: "Api | None", owner: Owner) -> None:
        super().__init__(settings, api, owner)
        self._logins: dict[str, int] = {}
        """By host, the version of the new login that the operator has to try."""

    def consequences(self, changes: Sequence[Change], before: int, after: int) -> Iterator[Consequence]:
        existing = (lambda: self.api.list(HOST)) if self.online else None
        return fleet_consequences(changes, before, after, self.settings, existing)

    def desired(self, obj: Object, live: Object | None) -> Object:
        if obj["kind"] != HOST.kind or live is None:
            return obj
        theirs = [*marks.CLAIMED_FIELDS] if consumer(live) else []
        if not annotation(obj, marks.POWER):
            theirs.append("online")
        if spec(obj, "externallyProvisioned") and spec(live, "image"):
            # The operator turns this on only for an idle host. A provisioned one is kept as it is.
            theirs += ["externallyProvisioned", "image", "userData"]
        wanted = obj["spec"] | {
            field: spec(live, field) for field in theirs if field in obj["spec"] or marks.is_ours(live, field)
        }
        if not wanted["online"]:
            # Upstream refuses the pair, and a host that is off stays off until the settings say otherwise.
            wanted.pop("disablePowerOff", None)
        return obj | {"spec": present(wanted)}

    def write(self, change: Change, apply: Apply) -> None:
        _, new, live = change.of(HOST)
        assert new is not None
        ref = Ref.of(new)
        if live is None:
            if former := dig(self.settings, "consents", change.key, "renamedFrom"):
                self._retire(ref._replace(name=former), [])
        elif marks.replaces_board(live, new):
            self._retire(ref, [each for each in change.live if each != ref])
            change.live, live = {}, None
        elif spec(live, "bmc", "address") != spec(new, "bmc", "address"):
            self._detach([live])
            live = self.api.get(ref)
        if live and marks.inspections(new) > marks.inspections(live):
            live = self.api.patch(ref, {"metadata": {"annotations": {marks.INSPECT: ""}}})
        login, *_ = [apply(obj, change.live.get(Ref.of(obj))) for obj in change.new[:-1]]
        if live and login["data"] != dig(change.live.get(Ref.of(login)), "data"):
            self._logins[change.key] = int(login["metadata"]["resourceVersion"])
        if annotation(apply(new, live), marks.DETACHED_BY_US):
            self.api.patch(
                ref, {"metadata": {"annotations": {marks.DETACHED: None, marks.DETACHED_BY_US: None}}}
            )

    def before_delete(self, changes: Sequence[Change]) -> None:
        hosts = fetch(self.api, (ref for change in changes for ref in change.live if ref.kind == HOST.kind))
        self._detach([host for host in hosts.values() if annotation(host, marks.ON_REMOVE) != "deprovision"])
        if hosts:
            # Cluster API does not look at `detached`, so it may have claimed one meanwhile.
            _refuse_claimed(fetch(self.api, hosts).values())

    def deleting(self, live: Object) -> str:
        return dig(live, "status", "errorMessage") or (
            phase(live) if "status" in live else super().deleting(live)
        )

    def _retire(self, ref: Ref, secrets: Sequence[Ref]) -> None:
        """Take a host out of Ironic, so that its machine can be enrolled again."""
        if host := self.api.get(ref):
            _refuse_claimed([host])
            self._detach([host])
        # The Secrets would be collected with their host, perhaps after being written again.
        for each in (ref, *secrets):
            self.api.delete(each)

        until_gone(self.api, (ref, *secrets), _DETACH_TIMEOUT)

    def _detach(self, hosts: Sequence[Object]) -> None:
        """Deleting a host powers it off and may wipe it, unless the operator has confirmed it detached."""
        if paused := [host["metadata"]["name"] for host in hosts if annotation(host, PAUSED) is not None]:
            raise Failure(f"{', '.join(paused)}: cannot be detached while paused; remove {PAUSED} first")
        mark = {"metadata": {"annotations": {marks.DETACHED: '{"force":true}', marks.DETACHED_BY_US: "true"}}}
        refs = [
            Ref.of(host)
            for host in hosts
            if not (is_detached(host) and annotation(host, marks.DETACHED) is not None)
        ]
        concurrently(lambda ref: self.api.patch(ref, mark), refs)

        def detached() -> None:
            attached = [host for host in fetch(self.api, refs).values() if not _is_out_of_reach(host)]
            if attached:
                lines = [f"  {host['metadata']['name']}: {self.deleting(host)}" for host in attached]
                raise Pending(
                    "\n".join([f"{len(lines)} left; this needs the operator and Ironic running", *lines])
                )

        until("hosts to be detached", min(self.settings["timeout"], _DETACH_TIMEOUT), detached)

    def state(self, live: Object) -> State:
        status, now = live.get("status", {}), phase(live)
        tried = dig(status, "triedCredentials", "credentialsVersion", default=0)
        if annotation(live, marks.DETACHED) is not None or annotation(live, PAUSED) is not None:
            return State("detached or paused", done=True)
        if is_detached(live) or int(tried) < self._logins.get(live["metadata"]["name"], 0):
            return State("registering")
        if error := status.get("errorType"):
            login = self.api.get(
                SECRET.ref(spec(live, "bmc", "credentialsName"), live["metadata"]["namespace"])
            )
            cause = scrub(status.get("errorMessage", ""), [secret_text(login, "password")])
            return State(error, failed=True, message=f"{cause} (try {status.get('errorCount')})")
        if consumer(live):
            return State("claimed", done=True)
        if annotation(live, marks.INSPECT) == "":
            return State("inspecting")
        image = spec(live, "image", "url")
        if spec(live, "externallyProvisioned"):
            arrived = now == "externally provisioned"
        elif now == "provisioned":
            arrived = dig(status, "provisioning", "image", "url") == image
        else:
            arrived = now == "available" and not (image and spec(live, "online"))
        if (
            arrived
            and annotation(live, marks.POWER)
            and status.get("poweredOn", False) != spec(live, "online")
        ):
            return State("changing power")
        return State(now, done=arrived)


def _is_out_of_reach(host: Object) -> bool:
    """Whether deleting the host now would leave the machine alone."""
    unseen = marks.FINALIZER not in dig(host, "metadata", "finalizers", default=[])
    never_registered = phase(host) == "registering" and dig(host, "status", "errorType") is not None
    return is_detached(host) or unseen or never_registered or phase(host) == "unmanaged"


def _refuse_claimed(hosts: Iterable[Object]) -> None:
    if claimed := [f"{host['metadata']['name']} ({user})" for host in hosts if (user := consumer(host))]:
        raise Failure(
            f"refused: in use by Cluster API: {', '.join(claimed)}; put them back and run `pulumi up`"
        )
