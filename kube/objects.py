"""Kubernetes objects as plain dictionaries: making, naming and reading them."""

import base64
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from metalfleet.base.computed import derived

Object = dict[str, Any]
Members = dict[str, list[Object]]
"""Objects grouped by a name, such as the host's."""
MANAGER = "metalfleet"
"""The field manager of an object that one set has to itself."""


class Kind(NamedTuple):
    api_version: str
    kind: str

    def ref(self, name: str, namespace: str | None = None) -> "Ref":
        return Ref(self.api_version, self.kind, name, namespace)

    def new(
        self,
        name: Any,
        namespace: Any = None,
        *,
        labels: Mapping[str, Any] | None = None,
        annotations: Mapping[str, Any] | None = None,
        **fields: Any,
    ) -> Object:
        """An object of this kind. Top-level fields that are None are left out."""
        metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
        return {
            "apiVersion": self.api_version,
            "kind": self.kind,
            "metadata": {key: value for key, value in metadata.items() if value not in (None, {})},
            **without_none(fields),
        }


class Ref(NamedTuple):
    """The address of one object."""

    api_version: str
    kind: str
    name: str
    namespace: str | None = None

    @classmethod
    def of(cls, obj: Object) -> "Ref":
        return cls(obj["apiVersion"], obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace"))

    @property
    def type(self) -> Kind:
        return Kind(self.api_version, self.kind)

    @property
    def identity(self) -> str:
        """The same for every API version of one object."""
        return f"{self.api_version.rpartition('/')[0]}/{self.kind}/{self.namespace or ''}/{self.name}"

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


CLUSTER_ROLE = Kind("rbac.authorization.k8s.io/v1", "ClusterRole")
CLUSTER_ROLE_BINDING = Kind("rbac.authorization.k8s.io/v1", "ClusterRoleBinding")
CONFIG_MAP = Kind("v1", "ConfigMap")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
DAEMON_SET = Kind("apps/v1", "DaemonSet")
DEPLOYMENT = Kind("apps/v1", "Deployment")
HELM_CHART = Kind("helm.cattle.io/v1", "HelmChart")
"""What k3s and RKE2, and so Harvester, install a chart from."""
NAMESPACE = Kind("v1", "Namespace")
NODE = Kind("v1", "Node")
POD = Kind("v1", "Pod")
ROLE_BINDING = Kind("rbac.authorization.k8s.io/v1", "RoleBinding")
SECRET = Kind("v1", "Secret")
SERVICE = Kind("v1", "Service")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount")
STATEFUL_SET = Kind("apps/v1", "StatefulSet")
VOLUME_CLAIM = Kind("v1", "PersistentVolumeClaim")

DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


def without_none(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that are not None."""
    return {key: value for key, value in fields.items() if value is not None}


def without_zeros(value: Any, *, keys_only: Collection[str] = ()) -> Any:
    """As a controller's Go struct writes it back. A field in `keys_only` is reduced to its sorted keys."""
    if isinstance(value, list | tuple):
        return [without_zeros(each, keys_only=keys_only) for each in value]
    if not isinstance(value, Mapping):
        return value
    items = ((key, without_zeros(item, keys_only=keys_only)) for key, item in value.items())
    return {key: sorted(item) if key in keys_only else item for key, item in items if item}


def dig(value: Any, *path: str, default: Any = None) -> Any:
    """The value at `path`, or `default` if any part of the way is missing."""
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    return default if value is None else value


def merge(base: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """`extra` laid over `base`: maps merge, anything else is replaced."""
    merged = dict(base)
    for key, value in extra.items():
        both_maps = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = merge(base[key], value) if both_maps else value
    return merged


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of nested maps and lists, with each scalar changed."""
    if isinstance(value, dict):
        return {key: mapped(item, change) for key, item in value.items()}
    return [mapped(item, change) for item in value] if isinstance(value, list) else change(value)


def label(obj: Object | None, key: str) -> Any:
    return dig(obj, "metadata", "labels", key)


def annotation(obj: Object | None, key: str) -> Any:
    return dig(obj, "metadata", "annotations", key)


def condition(obj: Object | None, type_: str) -> Object:
    """The status condition of that type, or an empty one."""
    conditions = dig(obj, "status", "conditions", default=[])
    return next((each for each in conditions if each.get("type") == type_), {})


def is_true(obj: Object | None, type_: str) -> bool:
    """Whether a condition holds, and was computed for the object as it is now."""
    found, generation = condition(obj, type_), dig(obj, "metadata", "generation")
    return found.get("status") == "True" and found.get("observedGeneration", generation) == generation


def encode(text: str) -> str:
    return derived(_base64, text)


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def secret_text(secret: Object | None, key: str) -> str | None:
    """One decoded value of a live Secret."""
    value = dig(secret, "data", key)
    return None if value is None else base64.b64decode(value).decode()
