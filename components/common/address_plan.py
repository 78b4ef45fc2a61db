"""Checks the addresses of several clusters as one plan: overlaps, sizes, and what a proxy must leave out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from ipaddress import ip_address, ip_network
from itertools import combinations
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlsplit

from metalfleet.base.model import Problem, join_path
from metalfleet.components.common.fields import Cidr
from metalfleet.components.common.marks import Recorded

AllowedOverlaps = Annotated[tuple[Cidr, ...] | None, Recorded()]
PODS, SERVICES = "the pod range", "the service range"
_NODE_PREFIX = {4: 24, 6: 64}
_MOST_NODE_BITS = 16
"""kube-controller-manager gives each node that much of the pod range, and counts at most 2^16 of them."""
_DNS_OFFSET = 10


class Span(NamedTuple):
    """An address, a range or a network, and the setting that gives it."""

    path: str
    what: str
    text: str
    version: int
    first: int
    last: int

    @property
    def size(self) -> int:
        return self.last - self.first + 1

    def overlaps(self, other: "Span") -> bool:
        return self.version == other.version and self.first <= other.last and other.first <= self.last

    def is_within(self, others: Iterable["Span"]) -> bool:
        return any(
            self.version == each.version and each.first <= self.first and self.last <= each.last
            for each in others
        )

    def __str__(self) -> str:
        return f"{self.what} {self.text} ({self.path})"


def spans(path: str, what: str, *values: Any) -> list[Span]:
    """Those of the values that are an address, a network, `first-last`, or a URL of an address, less loopback."""
    found = []
    for text in (each.strip() for each in values if isinstance(each, str)):
        with suppress(ValueError):
            text = (urlsplit(text).hostname or "") if "://" in text else text
            if "/" in text:
                network = ip_network(text, strict=False)
                first, last = network[0], network[-1]
            else:
                first, last = ip_address(text.partition("-")[0]), ip_address(text.rpartition("-")[2])
            if not first.is_loopback:
                found.append(Span(path, what, text, first.version, int(first), int(last)))
    return found


class Proxy(NamedTuple):
    """An HTTP proxy that a program in the cluster uses."""

    path: str
    """Of its list of what to leave out."""
    no_proxy: Sequence[str]
    needs: Sequence[str] = (SERVICES,)
    """What the program must reach directly, as the `what` of the cluster's spans."""


def proxy_in(path: str, variables: dict[Any, Any]) -> list[Proxy]:
    """The proxy of a Go program with this environment, if it has one and its list can be read."""
    given = {str(name).upper(): value for name, value in variables.items()}
    no_proxy = given.get("NO_PROXY", "")
    return (
        [Proxy(path, no_proxy.split(","))] if given.get("HTTPS_PROXY") and isinstance(no_proxy, str) else []
    )


class Plan(NamedTuple):
    """What one component knows of one cluster's addresses."""

    cluster: str
    internal: Sequence[Span] = ()
    """Its pod and service ranges. Traffic to those never leaves the cluster."""
    local: Sequence[Span] = ()
    """Where its nodes and its endpoint are."""
    reached: Sequence[Span] = ()
    """Whatever else it talks to."""
    assigned: Sequence[Span] = ()
    """What its machines are given, each address once."""
    family: str = ""
    """What plans of one family assign is not compared."""
    proxies: Sequence[Proxy] = ()
    peers: Sequence[str] = ()
    """The clusters whose nodes it talks to."""
    allowed: Sequence[str] | None = None
    """The networks that may overlap `internal`."""

    def under(self, prefix: str) -> "Plan":
        def moved(items: Sequence[Any]) -> list[Any]:
            return [each._replace(path=join_path([prefix, each.path])) for each in items]

        parts = ("internal", "local", "reached", "assigned", "proxies")
        changed: dict[str, Any] = {part: moved(getattr(self, part)) for part in parts}
        return self._replace(**changed)


def size_problems(internal: Sequence[Span], nodes: int | None, *, has_own_mask: bool) -> Iterator[Problem]:
    """For an RKE2 cluster's ranges. `nodes` is None if its network plugin divides the pod range by itself."""
    pods, services = ([each for each in internal if each.what == what] for what in (PODS, SERVICES))
    if pods and services and [each.version for each in pods] != [each.version for each in services]:
        yield Problem(services[0].path, "must have the IP families of the pod range, in the same order")
    for each in services:
        if each.size <= _DNS_OFFSET + 1:
            yield Problem(
                each.path, f"{each.text} has no tenth address, which the cluster's DNS takes; widen it"
            )
    for each in () if has_own_mask else pods:
        prefix = _NODE_PREFIX[each.version]
        room = each.size >> ((32 if each.version == 4 else 128) - prefix)
        if room < (nodes or 1):
            yield Problem(
                each.path,
                f"{each.text} has room for {room} of {nodes or 'its'} nodes, as each takes a /{prefix}; widen it",
            )
        elif room > 1 << _MOST_NODE_BITS:
            yield Problem(
                each.path,
                f"{each.text} is too wide for Kubernetes; use at most a /{prefix - _MOST_NODE_BITS}",
            )


def clashes(plans: Sequence[Plan]) -> Iterator[Problem]:
    by_cluster, peers = defaultdict[str, list[Plan]](list), defaultdict[str, dict[str, None]](dict)
    for plan in plans:
        by_cluster[plan.cluster].append(plan)
        for peer in plan.peers:
            peers[plan.cluster][peer] = peers[peer][plan.cluster] = None
    for plan in plans:
        own = by_cluster[plan.cluster]
        if plan.internal:
            outside = [span for each in own for span in (*each.local, *each.reached, *each.assigned)]
            outside += (
                span for peer in peers[plan.cluster] for each in by_cluster[peer] for span in each.local
            )
            yield from _shadowed(plan, outside)
        for proxy in plan.proxies:
            yield from _proxied(proxy, [span for each in own for span in (*each.internal, *each.assigned)])
    yield from _assigned_twice(plans)


def _shadowed(plan: Plan, outside: Sequence[Span]) -> Iterator[Problem]:
    for first, second in combinations(plan.internal, 2):
        if first.overlaps(second):
            yield Problem(second.path, f"{second.text} overlaps {first}; move one")
    allowed = spans("", "", *plan.allowed or ())
    for own in plan.internal:
        hidden = (each for each in outside if own.overlaps(each) and not each.is_within(allowed))
        if other := next(hidden, None):
            yield Problem(
                own.path,
                f"{own.what} {own.text} overlaps {other}, which the cluster could then not reach; move one. "
                "If the cluster runs like this already, put that network in `allowedOverlaps`",
            )


def _proxied(proxy: Proxy, known: Iterable[Span]) -> Iterator[Problem]:
    direct = spans("", "", *proxy.no_proxy)
    missing = [each for each in known if each.what in proxy.needs and not each.is_within(direct)]
    if missing and "*" not in map(str.strip, proxy.no_proxy):
        texts = ", ".join(each.text for each in missing[:5])
        yield Problem(
            proxy.path, f"must have {texts}, or {missing[0].what} would be reached through the proxy"
        )


def _assigned_twice(plans: Sequence[Plan]) -> Iterator[Problem]:
    """In address order, each span is compared with the one of each other family that reaches furthest."""
    owned = [(span, plan.family or str(span)) for plan in plans for span in plan.assigned]
    furthest: dict[str, Span] = {}
    for span, family in sorted(owned, key=lambda each: (each[0].version, each[0].first)):
        furthest = {theirs: other for theirs, other in furthest.items() if other.overlaps(span)}
        if other := next((other for theirs, other in furthest.items() if theirs != family), None):
            yield Problem(span.path, f"{span.text} clashes with {other}; move one")
        if family not in furthest or span.last > furthest[family].last:
            furthest[family] = span
