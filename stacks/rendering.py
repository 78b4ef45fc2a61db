"""What an environment would put on its clusters, as YAML with the secrets masked."""

from collections.abc import Iterator, Sequence

import yaml

from metalfleet.kube.objects import Kind
from metalfleet.kube.resources.state import ResourceRecord
from metalfleet.stacks.builder import StackBuilder
from metalfleet.stacks.declarations import objects_of
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.mock_run import run_with_mocks

MANIFEST = Kind("metalfleet.io/v1", "Manifest")
"""No cluster has this kind. It stands for a manifest that is not at hand."""


def declared_by(environment: Environment) -> list[ResourceRecord]:
    """The resources of the program that `pulumi up` runs, with no cluster and no download."""
    return run_with_mocks(StackBuilder(environment, fetch=False).build)


def render(environment: Environment) -> Iterator[str]:
    site = StackBuilder(environment, fetch=False)
    for resource in _in_stable_order(run_with_mocks(site.build)):
        where = f" on cluster {resource.inputs['cluster']}" if "cluster" in resource.inputs else ""
        for obj in objects_of(resource):
            yield f"---\n# {resource.name}{where}\n{yaml.dump(obj, Dumper=yaml.CSafeDumper)}"
    for manifest in site.sources.skipped:
        stand_in = MANIFEST.new(manifest.name, spec={"version": manifest.version, "url": manifest.url})
        yield f"---\n# Not downloaded yet, so its objects are not shown.\n{yaml.safe_dump(stand_in)}"


def _in_stable_order(resources: Sequence[ResourceRecord]) -> list[ResourceRecord]:
    depth: dict[str, int] = {}
    for resource in resources:
        depth[resource.urn] = 1 + max((depth.get(urn, 0) for urn in resource.dependencies), default=0)
    return sorted(resources, key=lambda resource: (depth[resource.urn], resource.urn))
