"""Field types for what lives on a Harvester."""

import ipaddress
from typing import Annotated

from pydantic import AfterValidator

from metalfleet.components.common.fields import Cidr, IpAddress, Name, matching

_SYSTEM_PREFIXES = ("cattle-", "harvester-", "longhorn-", "kube-", "fleet-", "cluster-fleet-", "rancher-")
_SYSTEM_NAMES = ("local", "forklift", "cdi", "kubevirt")
PUBLIC = "harvester-public"
"""Harvester's namespace for what every user may read."""


def is_system_namespace(name: str) -> bool:
    """Whether it belongs to Harvester, its Rancher or one of their add-ons."""
    return name in _SYSTEM_NAMES or name.startswith(_SYSTEM_PREFIXES)


def _own(name: str) -> str:
    if is_system_namespace(name):
        raise ValueError(f"{name} is reserved for Harvester and its system services; choose another")
    return name


def _ipv4(value: str) -> str:
    if ipaddress.ip_network(value).version != 4:
        raise ValueError(f"{value} is IPv6; Harvester takes only IPv4 here")
    return value


OwnNamespace = Annotated[Name, AfterValidator(_own)]
SharedNamespace = Annotated[Name, AfterValidator(lambda name: name if name == PUBLIC else _own(name))]
Ipv4 = Annotated[IpAddress, AfterValidator(_ipv4)]
Ipv4Cidr = Annotated[Cidr, AfterValidator(_ipv4)]
Nic = Annotated[str, matching(r"[\w.-]+", "an interface's name, such as eno1", limit=15)]
Reference = Annotated[
    str, matching(r"([a-z0-9-]+/)?[a-z0-9][a-z0-9.-]*", "a declared name, or `namespace/name` of what exists")
]
