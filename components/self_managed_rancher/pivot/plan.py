"""What the Steps are told. Each is given only the fields that it needs; see `plans.py`."""

from typing import Any

from metalfleet.components.cluster_api.kinds import NamedCluster
from metalfleet.kube.objects import Object


class Plan(NamedCluster):
    timeout: int = 0
    temporary: dict[str, Any] = {}
    """The kubeconfig of the temporary cluster, or how to make it with kind."""
    kubeconfig: Any = None
    """That of the final cluster."""
    token_rotation: int = 0
    """That of the first token. An earlier one would have nothing to revoke it."""
    backup_key: Any = None
    ironic: dict[str, Object] = {}
    """That of the `temporary` side and of the `final` one."""
    providers: list[dict[str, Any]] = []
    charts: list[dict[str, Any]] = []
    registry: dict[str, Any] = {}
    sets: list[dict[str, Any]] = []
    leftovers: list[dict[str, Any]] = []
    published_by: str | None = None
    """The container whose published port leads to the API server, under Docker Desktop."""
