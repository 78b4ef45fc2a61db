"""What Metal3 needs from `BareMetalOperator`, and whether its hosts are enough."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import pulumi

from metalfleet.base.model import Problem
from metalfleet.components.self_managed_rancher.args import SelfManagedRancherArgs
from metalfleet.kube.apply.lifecycle import SetLifecycle, SetSettings
from metalfleet.kube.objects import Object
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After

HostLabels = Mapping[str, Mapping[str, str]]
"""By name, the labels of each host that is free to be claimed."""


class Objects(NamedTuple):
    """The arguments of one `Cluster.objects`."""

    members: Mapping[str, Sequence[Object]]
    lifecycle: type[SetLifecycle]
    settings: SetSettings = SetSettings()


class Metal3Installation(Protocol):
    """Metal3 on the final cluster. The pivot comes after `installed` and before `enrol`."""

    installed: After
    outputs: dict[str, Any]

    @property
    def hosts(self) -> pulumi.Resource: ...

    def enrol(self, after: After) -> None: ...


@dataclass(frozen=True)
class HostSupply:
    """Metal3 as plain data for the temporary cluster, and a way to declare it on the final one.

    `metalfleet.stacks.self_managed_metal3.host_supply` makes one from `BareMetalOperatorArgs`.
    """

    free: HostLabels
    operator: Objects
    ironic_operator: Objects
    ironic_secrets: Objects
    ironic: Objects
    """As on the final cluster."""
    hosts: Objects
    install: Callable[[Cluster, After], Metal3Installation]
    """Declares Metal3 on the final cluster. Its Ironic starts after the given resources."""
    cleaned: frozenset[str] = frozenset()
    """The hosts whose disks are all wiped when they are claimed."""


def selected(args: SelfManagedRancherArgs, free: HostLabels) -> dict[str, list[str]]:
    """For the control plane and each pool that has machines, the hosts that it may take."""
    selectors = {
        path: args.machine_of(group).host_selector for path, group in args.groups.items() if group.replicas
    }
    return {
        path: [name for name, labels in free.items() if selector.items() <= labels.items()]
        for path, selector in selectors.items()
    }


def shortages(args: SelfManagedRancherArgs, free: HostLabels) -> Iterator[Problem]:
    """Cluster API takes any host that matches, so a group counts only on what its rivals cannot take."""
    candidates, groups = selected(args, free), args.groups
    for path, hosts in candidates.items():
        group = groups[path]
        rivals = (
            min(groups[other].replicas, len({*hosts} & {*theirs}))
            for other, theirs in candidates.items()
            if other != path
        )
        sure = len(hosts) - sum(rivals)
        found = f"{len(hosts)} new hosts without an image match its hostSelector"
        found += f", and other pools may take {len(hosts) - sure} of them" if sure < len(hosts) else ""
        if sure < group.replicas:
            yield Problem(f"{path}.replicas", f"is {group.replicas}, but {found}; label more hosts")
        elif sure < group.replicas + group.max_surge:
            yield Problem(
                f"{path}.maxSurge", f"a rollout needs a spare host, but {found}; add one, or set this to 0"
            )
