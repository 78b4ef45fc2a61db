"""What an environment would put on its clusters, as YAML with the secrets masked."""

from collections.abc import Iterator, Sequence
from typing import Any

import yaml
from pydantic import SecretStr

from metalfleet.base.masking import MASK
from metalfleet.kube.apply.packed import unpack
from metalfleet.kube.objects import Kind, Object, dig, mapped, without_none
from metalfleet.kube.resources.guard import lifecycle_of
from metalfleet.kube.resources.provider import known
from metalfleet.kube.resources.release_lifecycle import HELM_RELEASE
from metalfleet.kube.resources.state import GUARD, HOOK, OBJECT_SET, RELEASE, ResourceRecord
from metalfleet.stacks.builder import StackBuilder
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.mock_run import run_with_mocks

COMPUTED = "[computed]"
MANIFEST = Kind("metalfleet.io/v1", "Manifest")
"""No cluster has this kind. It stands for a manifest that is not at hand."""


def declared_by(environment: Environment) -> list[ResourceRecord]:
    """The resources of the program that `pulumi up` runs, with no cluster and no download."""
    return run_with_mocks(StackBuilder(environment, fetch=False).build)


def objects_of(resource: ResourceRecord) -> list[Object]:
    inputs = resource.inputs
    if resource.type == OBJECT_SET:
        return [obj for key in sorted(inputs["members"]) for obj in unpack(inputs["members"][key])]
    if resource.type in (GUARD, HOOK):
        return list(lifecycle_of(inputs, None).objects())
    if resource.type != RELEASE:
        return []
    spec = {
        "chart": inputs["chart"],
        "repository": dig(inputs, "repositoryOpts", "repo"),
        "version": inputs["version"],
        "values": mapped(inputs.get("values", {}), _masked),
    }
    return [HELM_RELEASE.new(inputs["name"], inputs["namespace"], spec=without_none(spec))]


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


def _masked(value: Any) -> Any:
    return MASK if isinstance(value, SecretStr) else value if known(value) else COMPUTED
