"""Edits of Metal3's address pools that would leave a node without its address, or give one out twice."""

from collections.abc import Iterator, Sequence
from ipaddress import ip_address
from typing import TYPE_CHECKING

from metalfleet.base.consequence import Consequence, abbreviate, refusal
from metalfleet.components.cluster_api.kinds import IP_POOL
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import Object, Ref, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


def _range(pool: Object) -> range:
    start, end = (int(ip_address(pool["spec"]["pools"][0][key])) for key in ("start", "end"))
    return range(start, end + 1)


def _lent(pool: Object | None) -> list[str]:
    return sorted(dig(pool, "status", "indexes", default={}).values())


def pool_refusals(api: "Api | None", members: Sequence[MemberChange]) -> Iterator[Consequence]:
    changed = [(member.key, member.of(IP_POOL)) for member in members]
    applied = [old for _, (old, _, _) in changed if dig(old, "spec")]
    for key, (old, new, live) in changed:
        if new is None or dig(old, "spec", "pools") == new["spec"]["pools"]:
            continue
        own, ref = _range(new), Ref.of(new)
        # `ValidateUpdate` in ip-address-manager's IPPool webhook refuses a range that leaves one out.
        if outside := [each for each in _lent(live) if int(ip_address(each)) not in own]:
            yield refusal(key, f"still lends {abbreviate(outside)}; keep those in the range")
        for other in api.list(IP_POOL, ref.namespace) if api else filter(None, applied):
            taken = (
                any(int(ip_address(each)) in own for each in _lent(other))
                if api
                else own.start in _range(other) or _range(other).start in own
            )
            if taken and Ref.of(other) != ref:
                yield refusal(
                    key, f"would give out addresses that {Ref.of(other)} has lent; {_way_out(new, other)}"
                )


def _way_out(pool: Object, other: Object) -> str:
    if (cluster := pool["spec"]["clusterName"]) != other["spec"].get("clusterName"):
        return "use another range"
    name = other["metadata"]["name"].removeprefix(f"{cluster}-")
    return f"use another range, or set `pool: {name}` to keep that pool"
