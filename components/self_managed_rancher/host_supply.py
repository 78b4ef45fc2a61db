"""What Metal3 needs from `BareMetalOperator`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import pulumi

from metalfleet.components.common.host_pool import PooledHost
from metalfleet.kube.apply.lifecycle import SetLifecycle, SetSettings
from metalfleet.kube.objects import Object
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After
from metalfleet.kube.resources.declared import transformed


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

    pool: Mapping[str, PooledHost]
    operator: Objects
    ironic_operator: Objects
    ironic_secrets: Objects
    ironic: Objects
    """As on the final cluster."""
    hosts: Objects
    install: Callable[[Cluster, After], Metal3Installation]
    """Declares Metal3 on the final cluster. Its Ironic starts after the given resources."""

    def transformed(self, cluster: str) -> Self:
        """As the final cluster will get the same objects, so that the pivot changes none."""
        sets = {key: each for key, each in vars(self).items() if isinstance(each, Objects)}
        changed: dict[str, Any] = {
            key: each._replace(members=transformed(each.members, cluster)) for key, each in sets.items()
        }
        return replace(self, **changed)
