"""The networks of a fleet's hosts, side by side."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from metalfleet.base.consequence import abbreviate
from metalfleet.base.model import Problem
from metalfleet.components.bare_metal.hosts.args import Host
from metalfleet.components.bare_metal.hosts.macs import mac_address
from metalfleet.components.bare_metal.hosts.network_interfaces import parsed_ip


def network_problems(hosts: Sequence[Host]) -> Iterator[Problem]:
    """What Ironic or a host would refuse, and each IP or MAC address that is there twice."""
    networked = [(host, host.network_data) for host in hosts if host.network_data]
    if not networked:
        return
    ips = {host.bmc.host: f"the BMC of {host.name}" for host in hosts if host.bmc.address}
    macs = {host.boot_mac_address: host.name for host in hosts}
    alike: dict[Problem, list[str]] = defaultdict(list)
    for host, network in networked:
        found = [*network.unworkable()]
        for ip in _ips(network.addresses):
            if owner := ips.get(ip):
                found.append(Problem("", f"{ip} already belongs to {owner}; give each its own"))
            ips.setdefault(ip, host.name)
        for mac in _macs(network.macs):
            if (owner := macs.setdefault(mac, host.name)) != host.name:
                found.append(Problem("", f"{mac} already belongs to {owner}; give each host its own"))
        for problem in found:
            alike[problem.under("networkData")].append(host.name)
    yield from (Problem("hosts", f"{abbreviate(names)}: {problem}") for problem, names in alike.items())


def _ips(written: list[str]) -> Iterator[str]:
    for text in written:
        with suppress(ValueError):
            if not ((ip := parsed_ip(text)).is_link_local or ip.is_loopback):
                yield str(ip)


def _macs(written: list[str]) -> Iterator[str]:
    for text in dict.fromkeys(written):
        with suppress(ValueError):
            yield mac_address(text)
