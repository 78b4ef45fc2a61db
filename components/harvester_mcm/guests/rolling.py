"""How guests take their turns in a rollout, whether metalfleet made them or adopted them."""

from collections.abc import Mapping, Sequence

from metalfleet.base.consequence import Level
from metalfleet.components.harvester_mcm.guests.readiness import NamedGuest, is_ready
from metalfleet.components.rancher.kinds import PROVISIONING_CLUSTER
from metalfleet.kube.apply.lifecycle import READY, SetLifecycle, State
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.lifecycle import Change, MemberChange
from metalfleet.kube.objects import Ref


class RolledGuestLifecycle(SetLifecycle):
    awaited = ()
    is_rolled_apart = True

    def takes_out(self, change: MemberChange) -> bool:
        old, _, live = change.of(PROVISIONING_CLUSTER)
        return bool(live if self.online else old) and any(
            each.level >= Level.DISRUPTIVE
            for each in self.judge(Change(self.settings, self.settings, [change]))
        )

    def in_service(self, members: Mapping[str, Sequence[Ref]]) -> dict[str, State]:
        return {
            key: self._state_of(next(ref for ref in refs if ref.type == PROVISIONING_CLUSTER))
            for key, refs in members.items()
        }

    def _state_of(self, guest: Ref) -> State:
        if self.api.get(guest) is None:
            return State("missing", failed=True)
        try:
            is_ready(self.api, NamedGuest(guest=guest.name))
        except Pending as reason:
            return State("not ready", message=str(reason).partition("\n")[0])
        return READY
