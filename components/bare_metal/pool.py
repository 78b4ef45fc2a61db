"""The hosts as a Cluster API cluster sees them."""

from collections.abc import Iterable

from metalfleet.components.bare_metal.hosts.args import Host
from metalfleet.components.common.host_pool import PooledHost


def pooled(hosts: Iterable[Host]) -> dict[str, PooledHost]:
    return {
        host.name: PooledHost(host.labels, _use(host), host.cleaning, bool(host.network_data))
        for host in hosts
    }


def _use(host: Host) -> str | None:
    if host.state == "running":
        return "is `running`"
    if host.node_of:
        return f"is a node of {host.node_of}"
    return "has an image of its own" if host.image else None
