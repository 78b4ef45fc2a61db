"""The hosts of a `BareMetalOperator`, as a cluster that takes some of them sees them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from metalfleet.kube.resources.component import After


class PooledHost(NamedTuple):
    labels: Mapping[str, str]
    use: str | None = None
    """Why it is not to be claimed, such as "is `running`"."""
    is_cleaned: bool = False
    has_address: bool = False


class HostPool(NamedTuple):
    namespace: str
    hosts: Mapping[str, PooledHost]
    enrolled: "After" = ()
