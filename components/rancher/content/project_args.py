"""The settings of a project, and of who may do what."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from metalfleet.base.model import Model, Problem, repeats
from metalfleet.components.common.fields import DnsName, Name, matching
from metalfleet.components.common.quantities import Quantity, amount
from metalfleet.components.rancher.content.login_args import Subject, Text
from metalfleet.components.rancher.kinds import LOCAL, derived_name

_Compute = Literal["limitsCpu", "limitsMemory", "requestsCpu", "requestsMemory"]
_Counted = Literal[
    "requestsStorage",
    "pods",
    "services",
    "servicesLoadBalancers",
    "servicesNodePorts",
    "secrets",
    "configMaps",
    "persistentVolumeClaims",
    "replicationControllers",
]
Quota = dict[Literal[_Compute, _Counted], Quantity]
_SYSTEM_NAMESPACES = re.compile(r"(kube|cattle|fleet|harvester|longhorn)-.*|local")


class BindingArgs(Model):
    """A role, and who has it."""

    role: DnsName
    """Built in, such as `admin`, `cluster-member` or `project-owner`, or one of `roles`."""
    subjects: Annotated[tuple[Subject, ...], Field(min_length=1)]
    """Usernames from `users`, and principals such as `openldap_group://cn=ops,dc=example,dc=com`."""


class ClusterBindingArgs(BindingArgs):
    cluster: Name = LOCAL
    """One that this Rancher manages; `local` is its own."""


class ProjectArgs(Model):
    name: Text
    cluster: Name = LOCAL
    """One that this Rancher manages; `local` is its own."""
    description: str | None = None
    id: Annotated[str, matching(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?", "a project's id", limit=40)] | None = None
    """Rancher's id of a project that exists, such as `p-x7k2m`. It is adopted, and stays on removal."""
    backing_namespace: Name | None = None
    """Where an adopted project keeps its bindings, if it is so old that this is not `<cluster id>-<id>`."""
    quota: Quota = Field(default_factory=dict)
    namespace_quota: Quota = Field(default_factory=dict)
    """What each namespace gets of `quota`."""
    container_defaults: dict[_Compute, Quantity] = Field(default_factory=dict)
    namespaces: tuple[Name, ...] = ()
    bindings: tuple[BindingArgs, ...] = ()

    @property
    def object_name(self) -> str:
        return self.id or derived_name("p", self.name, length=8)

    def bindings_namespace(self, cluster_id: str) -> str:
        return self.backing_namespace or f"{cluster_id}-{self.object_name}"

    def problems(self) -> Iterator[Problem]:
        if self.backing_namespace and not self.id:
            yield Problem("backingNamespace", "Rancher chooses it for a new project; leave it out")
        for key in sorted(self.quota.keys() ^ self.namespace_quota.keys()):
            has, lacks = ("quota", "namespaceQuota") if key in self.quota else ("namespaceQuota", "quota")
            yield Problem(f"{lacks}.{key}", f"is required, since `{has}` has it")
        count = max(len(self.namespaces), 1)
        for key in sorted(self.quota.keys() & self.namespace_quota.keys()):
            if amount(self.namespace_quota[key]) * count > amount(self.quota[key]):
                # Rancher gives a namespace that does not fit a quota of zero.
                yield Problem(
                    f"namespaceQuota.{key}",
                    f"{count} x {self.namespace_quota[key]} is more than the project's {self.quota[key]}; lower it",
                )
        defaults = {str(key): value for key, value in self.container_defaults.items()}
        for resource in ("Cpu", "Memory"):
            request, limit = defaults.get(f"requests{resource}"), defaults.get(f"limits{resource}")
            if request and limit and amount(request) > amount(limit):
                yield Problem(
                    f"containerDefaults.requests{resource}", f"{request} is above the limit, {limit}"
                )
        for index, _ in repeats(self.namespaces):
            yield Problem(f"namespaces[{index}]", f"{self.namespaces[index]} is listed twice; keep one")
        for index, namespace in enumerate(self.namespaces):
            if _SYSTEM_NAMESPACES.fullmatch(namespace):
                yield Problem(
                    f"namespaces[{index}]", f"{namespace} is named like the system's; choose another"
                )
