"""A component as a stack file holds it: its settings, its name, and how it is wired to the rest."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from metalfleet.components.common.fields import Name
from metalfleet.components.common.model import Model, Problem

if TYPE_CHECKING:
    import pulumi

    from metalfleet.stacks.environment import Environment
    from metalfleet.stacks.site import Site

ENTRIES = {
    "bareMetal": "metalfleet.stacks.bare_metal:BareMetalEntry",
    "harvesterMcm": "metalfleet.stacks.harvester_mcm:HarvesterMcmEntry",
    "rancherVcluster": "metalfleet.stacks.rancher_vcluster:RancherVclusterEntry",
    "selfManagedRancher": "metalfleet.stacks.self_managed_rancher:SelfManagedRancherEntry",
    "ocmFleet": "metalfleet.stacks.ocm_fleet:OcmFleetEntry",
}
"""By configuration key. A class is imported only when a stack has its key."""


class Link(NamedTuple):
    """An arrow in the graph of an environment, from a component to a cluster or to something outside."""

    verb: str
    """Such as `imports`, `manages` or `pivots from`."""
    target: str
    """A cluster's name, or a few words such as `12 hosts`."""


class Entry(Model):
    """Subclass this and the component's `...Args`, and give `name` a default."""

    key: ClassVar[str]

    name: Name
    """Tells instances apart, and prefixes the names of their resources and outputs."""
    renamed_from: Name | None = None
    """Its last `name`, so that a rename replaces nothing. It can stay in the file."""

    def uses(self) -> Mapping[str, str | None]:
        """The clusters that it names, by the setting that names each. None is the stack's only cluster."""
        return {}

    def provides(self) -> Iterable[str]:
        """The names of the clusters that it makes."""
        return ()

    def runs_on(self, environment: "Environment") -> str:
        """The cluster in which the graph draws it."""
        return environment.cluster_name(self.uses()["cluster"])

    def links(self, environment: "Environment") -> Iterable[Link]:
        return ()

    def conflicts(self, environment: "Environment") -> Iterable[Problem]:
        """What is wrong between this and the rest of the environment. Every name in `uses` is known."""
        return ()

    def build(self, site: "Site", opts: "pulumi.ResourceOptions") -> Any:
        """Declare the component. It has `outputs`, a map, and `clusters` by name if it provides any."""
        raise NotImplementedError
