"""A line for each host, for `metalfleet status --hosts`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from metalfleet.components.bare_metal.hosts import marks
from metalfleet.components.bare_metal.hosts.firmware.objects import COMPONENTS
from metalfleet.components.bare_metal.hosts.firmware.report import reported_versions
from metalfleet.components.bare_metal.hosts.machines import Machines
from metalfleet.components.bare_metal.hosts.marks import spec
from metalfleet.components.bare_metal.hosts.nodes import node_of
from metalfleet.components.common.metal3 import HOST, phase
from metalfleet.kube.apply.lifecycle import State
from metalfleet.kube.client.polling import fetch
from metalfleet.kube.objects import Object, Ref, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


@dataclass(frozen=True)
class HostRow:
    name: str
    state: str
    power: str | None
    """`on` or `off`; None while Ironic does not watch it."""
    image: str | None
    firmware: Mapping[str, str]
    """By component, the version that it reported last."""
    user: str | None
    """The Machine that has claimed it, or the Node that it is, with the cluster."""
    unmanaged: str | None
    """Why Ironic cannot manage it."""


def host_rows(
    api: "Api", hosts: Mapping[str, Ref], live: Mapping[Ref, Object], states: Mapping[str, State]
) -> Iterator[HostRow]:
    """:param live: The objects that the stack declares. Every other host has its versions in the operator's own."""
    reports = {key: ref._replace(kind=COMPONENTS.kind) for key, ref in hosts.items() if ref.kind == HOST.kind}
    live, machines = (
        {**live, **fetch(api, (ref for ref in reports.values() if ref not in live))},
        Machines(api),
    )
    for key in sorted(reports):
        host = live.get(hosts[key])
        unmanaged = _why_unmanaged(host, states[key])
        yield HostRow(
            name=key,
            state=states[key].phase,
            power=None if unmanaged else "on" if dig(host, "status", "poweredOn") else "off",
            image=dig(host, "status", "provisioning", "image", "url") or None,
            firmware=dict(sorted(reported_versions(live.get(reports[key])).items())),
            user=_user(host, machines.of(host)),
            unmanaged=unmanaged,
        )


def _user(host: Object | None, machine: Object | None) -> str | None:
    if machine:
        return f"Machine {machine['metadata']['name']} of {spec(machine, 'clusterName')}"
    cluster, node = node_of(host)
    return marks.consumer(host) or (f"Node {node} of {cluster}" if cluster else None)


def _why_unmanaged(host: Object | None, state: State) -> str | None:
    if host is None:
        return "it is missing from the cluster"
    if marks.in_maintenance(host) and marks.is_detached(host):
        return "it is in maintenance"
    if hold := marks.held_by_others(host):
        return f"somebody has set {hold}"
    if marks.is_detached(host):
        return "it is `running`, and has no `attach`" if marks.stays_detached(host) else "it is detached"
    if marks.has_power_failure(host) or str(dig(host, "status", "errorType")).endswith("registration error"):
        return str(state)
    return "it is not registered yet" if phase(host) in marks.UNREGISTERED else None
