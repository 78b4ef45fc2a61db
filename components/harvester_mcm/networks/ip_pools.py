"""Load-balancer pools."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from ipaddress import ip_address, ip_network
from typing import Any

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.components.harvester_mcm.guests.args import GuestArgs
from metalfleet.components.harvester_mcm.kinds import IP_POOL, LOAD_BALANCER
from metalfleet.components.harvester_mcm.networks.args import IpPoolArgs, RangeArgs
from metalfleet.components.harvester_mcm.set_lifecycle import HarvesterLifecycle
from metalfleet.kube.apply.lifecycle import READY, State
from metalfleet.kube.edits import DELETED, Rule
from metalfleet.kube.lifecycle import Change, MemberChange
from metalfleet.kube.objects import Object, condition, dig, is_true


def pool_object(pool: IpPoolArgs, network: str, guests: Sequence[GuestArgs]) -> Object:
    scope = [
        {"project": "*", "namespace": guest.vm_namespace, "guestCluster": guest.name}
        for guest in guests
        if guest.name in pool.guests
    ]
    selector = {"network": network, "priority": pool.priority, "scope": scope}
    return IP_POOL.new(
        pool.name, spec={"ranges": [each.to_dict() for each in pool.ranges], "selector": selector}
    )


def _ranges(pool: Object | None) -> list[RangeArgs]:
    return [
        RangeArgs.model_construct(
            subnet=each["subnet"], range_start=each.get("rangeStart"), range_end=each.get("rangeEnd")
        )
        for each in dig(pool, "spec", "ranges", default=[])
    ]


def _count(addresses: Object) -> int:
    """As Harvester's load balancer counts a range: see `MakeRange` in its pkg/ipam/allocator.go."""
    subnet = ip_network(addresses["subnet"], strict=False)
    if subnet.num_addresses == 1:
        return 1
    first, last = subnet[1], subnet[-2]
    start, end = sorted(
        int(ip_address(addresses.get(key, default)))
        for key, default in (("rangeStart", first), ("rangeEnd", last))
    )
    return end - start + 1 - (start <= int(ip_address(addresses.get("gateway", first))) <= end)


class IpPoolLifecycle(HarvesterLifecycle):
    rules = {
        IP_POOL.kind: {
            "spec.ranges.* spec.selector.*": Rule(Level.NOTICE, "changes which addresses new Services get"),
            DELETED: Rule(Level.DISRUPTIVE, "deletes the pool, so new Services get no address"),
        }
    }
    awaited = (IP_POOL.kind,)
    stale_denials = ("overlap with other pools",)

    @cached_property
    def pools(self) -> list[Object]:
        return self.api.list(IP_POOL) if self.online else []

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        yield from super().assess(change)
        changing = {obj["metadata"]["name"] for member in change.members for obj in member.new}
        for member in change.members:
            ours = _ranges(member.of(IP_POOL).new)
            for other in (pool for pool in self.pools if pool["metadata"]["name"] not in changing):
                if any(mine.overlaps(theirs) for mine in ours for theirs in _ranges(other)):
                    yield refusal(
                        member.key, f"overlaps pool {other['metadata']['name']}; choose other addresses"
                    )

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        _, new, live = change.of(IP_POOL)
        if held := self._allocated(live, _ranges(new)):
            yield refusal(
                change.key,
                f"still lends {abbreviate(held)}; delete those Services or their guest first, with an `up` of its own",
            )

    def _allocated(self, pool: Object | None, kept: Sequence[RangeArgs]) -> list[str]:
        """The addresses in use outside `kept`, each with the load balancer that holds it."""
        from metalfleet.kube.apply.deletion_view import goes_first

        return [
            f"{address} ({holder})"
            for address, holder in dig(pool, "status", "allocated", default={}).items()
            if not any(int(ip_address(address)) in each.span for each in kept)
            if not goes_first(self.api, LOAD_BALANCER.ref(*reversed(holder.split("/", 1))))
        ]

    def state(self, live: Object) -> State:
        """The condition is never taken back, so the count of addresses is all that tells of an edit."""
        if is_true(live, "Ready") and dig(live, "status", "total") == sum(
            map(_count, live["spec"]["ranges"])
        ):
            return READY
        return State("not ready", message=condition(live, "Ready").get("message", ""))
