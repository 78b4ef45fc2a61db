"""What an infrastructure provider has to say."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from pydantic import Field, SecretStr

from metalfleet.base.model import Model, Problem
from metalfleet.base.versions import Versioned
from metalfleet.catalog.sources import Sources
from metalfleet.components.cluster_api.fixes import Fix
from metalfleet.components.common.fields import Values
from metalfleet.kube.objects import Kind, Object, merge


class Release(NamedTuple):
    """A provider as clusterctl names it, with its default version."""

    name: str
    namespace: str
    version: str


class Place(NamedTuple):
    """The cluster that is being described."""

    name: str
    namespace: str
    kubernetes: str
    cni: str
    sources: Sources
    fixes: Sequence[Fix] = ()
    """Those that its nodes are built with."""
    manages_itself: bool = False
    racks: Sequence[str] = ()
    """Those that its control plane is spread over."""

    def hashed(self, kind: Kind, role: str, spec: Object, salt: str = "") -> Object:
        """An object that upstream keeps immutable. Its name follows its content, so an edit makes a new one."""
        content = json.dumps(spec, sort_keys=True, default=str) + salt
        digest = hashlib.sha256(content.encode()).hexdigest()[:8]
        return kind.new(f"{self.name}-{role}-{digest}", self.namespace, spec=spec)


class Parts(NamedTuple):
    """A provider's share of the cluster."""

    cluster: Object
    """The `spec` of the infrastructure cluster."""
    objects: Iterable[Object] = ()
    """What that refers to."""
    nodes: Object = {}
    """RKE2 settings for every node."""
    servers: Object = {}
    """More RKE2 settings for the control plane."""
    manifests: Mapping[str, list[Object]] = {}
    """By file name, what RKE2 applies as it starts. It may hold secrets."""
    secret_files: Mapping[str, SecretStr] = {}
    """By path, for every node."""


class Machine(Model):
    """One sort of machine. A change to it replaces the machines, one at a time."""

    spec: Values = Field(default_factory=dict)
    """Other fields of the provider's machine."""

    def unworkable(self) -> Iterable[Problem]:
        """See `Infrastructure.unworkable`."""
        return ()


class Infrastructure(Model):
    """A subclass narrows `provider` to its own word, and `machine` to its own model."""

    release: ClassVar[Release]
    ipam: ClassVar[Release | None] = None
    api_version: ClassVar[str] = "infrastructure.cluster.x-k8s.io/v1beta2"
    prefix: ClassVar[str]
    """Of its kinds, as in `AWSCluster`."""

    provider: str
    machine: Machine = Field(default_factory=Machine)
    """What the control plane and each worker pool start from."""
    spec: Values = Field(default_factory=dict)
    """Other fields of the provider's cluster object."""

    @classmethod
    def kind(cls, suffix: str) -> Kind:
        return Kind(cls.api_version, f"{cls.prefix}{suffix}")

    def machine_with(self, overrides: Mapping[str, Any]) -> Machine:
        return type(self.machine).model_validate(merge(self.machine.to_dict(), overrides))

    def parts(self, place: Place) -> Parts:
        """It must serve ports 6443, 9345, 80 and 443 of the control plane at one address."""
        raise NotImplementedError

    def machine_spec(self, place: Place, machine: Any, *, control_plane: bool) -> Object:
        raise NotImplementedError

    def machine_objects(self, place: Place, machine: Any) -> Iterable[Object]:
        """What `machine_spec` refers to. Several groups may give the same."""
        return ()

    def machine_config(self, machine: Any) -> Object:
        """RKE2 settings for such a machine."""
        return {}

    def unworkable(self) -> Iterable[Problem]:
        """Settings that load, so that a stack that has them can be destroyed, and that `check` and `up` refuse."""
        return ()

    def variables(self) -> dict[str, SecretStr]:
        """For the provider's own manifest."""
        return {}

    def versions(self) -> Iterable[Versioned]:
        """Those of its settings whose defaults come from the catalog."""
        return ()
