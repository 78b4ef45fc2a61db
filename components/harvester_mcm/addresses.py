"""The share of a Harvester and its guests in a stack's address plan."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from pydantic import SecretStr

from metalfleet.base.computed import sources_in
from metalfleet.base.model import Problem
from metalfleet.components.common.address_plan import (
    PODS,
    SERVICES,
    Plan,
    Proxy,
    Span,
    proxy_in,
    size_problems,
    spans,
)
from metalfleet.components.common.fields import readable
from metalfleet.components.harvester_mcm.args import HarvesterMcmArgs
from metalfleet.components.harvester_mcm.guests.args import GuestArgs
from metalfleet.components.harvester_mcm.installer.args import InstallerArgs, as_text
from metalfleet.components.harvester_mcm.installer.config import installed_with
from metalfleet.kube.objects import dig, merge

_NODE = "a node's address"
_NEVER_PROXIED = "10.0.0.0/8"
"""Harvester adds it to `noProxy` for its pods. Its webhook wants the nodes in the list as it was given."""
_MASQUERADE = "10.0.2.0/24"


def plans(args: HarvesterMcmArgs, harvester: str, manager: Sequence[str] = ()) -> Iterator[Plan]:
    routes = {
        name: spans(f"networks[{index}].route.cidr", "the VMs' network", each.route and each.route.cidr)
        for index, each in enumerate(args.networks)
        for name in (each.name, each.address)
    }
    lent: dict[str, list[Span]] = {}
    for index, pool in enumerate(args.ip_pools):
        ranges = spans(
            f"ipPools[{index}].ranges", "the load balancers' range", *(each.text for each in pool.ranges)
        )
        yield Plan(harvester, assigned=ranges)
        for name in pool.guests:
            lent.setdefault(name, []).extend(ranges)
    yield Plan(
        harvester, reached=[span for each in args.networks for span in routes[each.name]], peers=manager
    )
    if args.installer:
        yield _installed(args.installer, harvester)._replace(allowed=args.allowed_overlaps).under("installer")
    for index, guest in enumerate(args.guests):
        names = dict.fromkeys(name for pool in guest.pools for name in (pool.network, *pool.extra_networks))
        local = [*(span for name in names for span in routes.get(name, ())), *lent.get(guest.name, ())]
        yield Plan(guest.name, local=local, peers=[harvester, *manager])
        given = guest.spec.get("agentEnvVars")
        variables = (
            {dig(each, "name"): dig(each, "value") for each in given} if isinstance(given, list) else {}
        )
        proxies = proxy_in("spec.agentEnvVars: NO_PROXY", variables)
        own = Plan(guest.name, _guest_ranges(guest), proxies=proxies, allowed=args.allowed_overlaps)
        yield own.under(f"guests[{index}]")


def unworkable(args: HarvesterMcmArgs) -> Iterator[Problem]:
    if args.installer:
        yield from (problem.under("installer") for problem in _installer_problems(args.installer))
    for index, guest in enumerate(args.guests):
        nodes = sum(pool.quantity for pool in guest.pools) if guest.cni in ("canal", "cilium") else None
        has_own_mask = any(word in str(guest.spec) for word in ("node-cidr-mask-size", "allocate-node-cidrs"))
        for problem in size_problems(_guest_ranges(guest), nodes, has_own_mask=has_own_mask):
            yield problem.under(f"guests[{index}]")


def warnings(args: HarvesterMcmArgs) -> Iterator[Problem]:
    local = _installed(args.installer, "").local if args.installer else ()
    for each in [each for each in local if each.overlaps(*spans("", "", _MASQUERADE))][:1]:
        yield Problem(
            f"installer.{each.path}",
            f"overlaps {_MASQUERADE}, which KubeVirt uses inside each VM on the management network. Such a VM "
            "cannot reach the nodes, and that can stall an upgrade of Harvester; choose another before you install",
        )


def _guest_ranges(guest: GuestArgs) -> list[Span]:
    path = ("rkeConfig", "machineGlobalConfig")
    return [
        span
        for key, what, default in (
            ("cluster-cidr", PODS, "10.42.0.0/16"),
            ("service-cidr", SERVICES, "10.43.0.0/16"),
        )
        for given in [dig(guest.spec, *path, key, default=default)]
        for span in spans(
            ".".join(("spec", *path, key)),
            what,
            *(given if isinstance(given, list) else str(given).split(",")),
        )
    ]


def _option(installer: InstallerArgs, key: str, what: str, default: str) -> list[Span]:
    """The node that creates the cluster decides."""
    given = installed_with(merge(installer.config, installer.nodes[0].config), key)
    return spans(f"config.install.{key}", what, given or default)


def _ranges(installer: InstallerArgs) -> list[Span]:
    pods = _option(installer, "cluster_pod_cidr", PODS, "10.52.0.0/16")
    return pods + _option(installer, "cluster_service_cidr", SERVICES, "10.53.0.0/16")


def _setting(installer: InstallerArgs, name: str) -> Any:
    value = installer.system_settings.get(name)
    if sources_in(value):
        return None
    with suppress(ValueError):
        return json.loads((readable(value) or "") if isinstance(value, SecretStr) else as_text(value))
    return None


def _installed(installer: InstallerArgs, harvester: str) -> Plan:
    assigned = spans("vip", "Harvester's VIP", installer.vip)
    for index, node in enumerate(installer.nodes):
        assigned += spans(f"nodes[{index}].ip", _NODE, node.ip)
    reached = spans("dnsNameservers", "the DNS server", *installer.dns_nameservers)
    reached += spans("ntpServers", "the time server", *installer.ntp_servers)
    for name in ("storage-network", "vm-migration-network"):
        reached += spans(f"systemSettings.{name}", "the range", dig(_setting(installer, name), "range"))
    proxy, path, proxies = _setting(installer, "http-proxy"), "systemSettings.http-proxy.noProxy", []
    if dig(proxy, "httpProxy") or dig(proxy, "httpsProxy"):
        direct = str(dig(proxy, "noProxy", default="")).split(",")
        proxies = [Proxy(path, direct, [_NODE]), Proxy(path, [*direct, _NEVER_PROXIED], [PODS, SERVICES])]
    local = spans("subnet", "Harvester's subnet", installer.subnet) or assigned[:1]
    return Plan(harvester, _ranges(installer), local, reached, assigned, proxies=proxies)


def _installer_problems(installer: InstallerArgs) -> Iterator[Problem]:
    yield from installer.unworkable()
    ranges = _ranges(installer)
    yield from size_problems(ranges, len(installer.nodes), has_own_mask=False)
    services = [each for each in ranges if each.what == SERVICES]
    for dns in _option(installer, "cluster_dns", "", "10.53.0.10"):
        if services and not dns.is_within(services):
            yield Problem(
                dns.path, f"{dns.text} is outside the service range {services[0].text}; give one inside it"
            )
