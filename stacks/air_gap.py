"""What an environment needs from upstream, and what in it still points outside."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import metadata
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from metalfleet.base.errors import Failure
from metalfleet.base.model import Problem, join_path
from metalfleet.catalog import programs
from metalfleet.catalog.artifacts import BootFile
from metalfleet.catalog.images import IMAGE_LINE, Image
from metalfleet.catalog.sources import Need, Sources
from metalfleet.components.common.fields import leaves
from metalfleet.kube.objects import CRD, Ref
from metalfleet.kube.resources.state import STEP, ResourceRecord
from metalfleet.stacks.builder import StackBuilder
from metalfleet.stacks.declarations import declarations, objects_of
from metalfleet.stacks.environment import Environment, InvalidEnvironmentError
from metalfleet.stacks.shared_config import MirrorArgs

_URL = re.compile(r"""(?<![-+\w])(?:https?|oci|ssh|git)://[^\s"'<>\\,;()|]+|(?<![-\w])git@[-.\w]+:\S+""")
_IMAGE_KEY = re.compile(r"(image|imageUrl|[a-z]+Image|ironic|keepalived|deployRamdiskDownloader)")
_REGISTRY_KEY = re.compile(r"(?i)\w*(registry|repository|oci)")
_HOST_FIRST = re.compile(r"([-\w]+(?:\.[-\w]+)+(?::\d+)?)(?:/[-\w./:@]*)?")
_BOOTED = ("BareMetalHost", "Metal3MachineTemplate", "VirtualMachineImage", "Ironic")
"""The kinds whose URLs are files that machines download."""
_PLACEHOLDER = "mirror.invalid"


class Reference(NamedTuple):
    where: str
    text: str
    host: str
    is_boot_file: bool


def references(resources: Sequence[ResourceRecord]) -> Iterator[Reference]:
    """Every URL, image and registry in the objects, releases and steps. A secret cannot be looked into."""
    for resource in resources:
        parts = [(str(Ref.of(obj)), obj) for obj in objects_of(resource) if obj["kind"] != CRD.kind]
        if resource.type == STEP and isinstance(resource.inputs["stdin"], str):
            parts.append((resource.name, json.loads(resource.inputs["stdin"])["plan"]))
        for subject, data in parts:
            for path, value in leaves(data):
                # Descriptions and annotations link to documents, which nothing fetches.
                if isinstance(value, str) and not {"annotations", "openAPIV3Schema"} & {*path}:
                    boots = (
                        data.get("kind") in _BOOTED
                        and not {"bmc", "networking"} & {*path}
                        and bool(_URL.fullmatch(value))
                    )
                    for text, host in _named(str(path[-1]), value):
                        yield Reference(f"{subject}: {join_path(path)}", text, host, boots)


def _named(key: str, value: str) -> Iterator[tuple[str, str]]:
    for url in _URL.findall(value):
        authority = url[4:].partition(":")[0] if url.startswith("git@") else re.split("[/?#]", url)[2]
        host = authority.rpartition("@")[2]
        yield url.replace(authority, host), host
    images = [name for _, name in IMAGE_LINE.findall(value)] if "\n" in value else []
    for name in [value] if _IMAGE_KEY.fullmatch(key) else images:
        try:
            yield name, Image.parse(name).registry
        except Failure:
            continue
    if _REGISTRY_KEY.fullmatch(key) and (found := _HOST_FIRST.fullmatch(value)):
        yield value, found[1]


def check(environment: Environment) -> None:
    """Run the program without a cluster. Behind an air gap, refuse whatever points outside."""
    site = StackBuilder(environment, fetch=False)
    resources = declarations(site.build)
    if environment.air_gapped and (problems := list(_outside(resources, site.sources))):
        raise InvalidEnvironmentError(problems)


def _outside(resources: Sequence[ResourceRecord], sources: Sources) -> Iterator[Problem]:
    yield from (Problem("", line) for line in dict.fromkeys(sources.unmirrored))
    named, unserved = set(), " ".join(sources.unmirrored)
    # A step repeats objects that are also declared, and the object is the better name for the place.
    for each in sorted(references(resources), key=lambda each: (not each.where[0].isupper(), each.where)):
        if each.text in named or f"download {each.text}" in unserved or sources.is_inside(each.host):
            continue
        named.add(each.text)
        way_out = "point it at a mirror"
        if each.is_boot_file and sources.bundle_url and each.text.startswith("https://"):
            way_out = f"write {sources.boot_file(each.text)}, which the bundle then carries"
        yield Problem(
            each.where,
            f"{each.text} is outside the air gap; {way_out}, or add its domain to metalfleet:inside",
        )


def needs(environment: Environment) -> Sources:
    """Sources that have been asked for everything, whether or not the environment names a mirror yet."""
    mirrored = replace(
        environment,
        bundle=environment.bundle or "bundle",
        registry=environment.registry or MirrorArgs(host=_PLACEHOLDER),
        bundle_url=environment.bundle_url or f"http://{_PLACEHOLDER}",
    )
    site = StackBuilder(mirrored, fetch=False)
    # With no bundle, since the one that is there may be the damaged one that is about to be repaired.
    site.sources = sources = replace(site.sources, bundle=None)
    found = list(references(declarations(site.build)))
    sources.need(*_boot_files(found, sources), *_programs(environment))
    return sources


def _boot_files(found: Sequence[Reference], sources: Sources) -> Iterator[Need]:
    """Those that the settings name: by upstream's URL, or by their place in the bundle."""
    served = f"{str(sources.bundle_url).rstrip('/')}/files/"
    known = {need.bundle_path for need in sources.needs if isinstance(need, BootFile)}
    for each in found:
        if each.text.startswith(served):
            file = BootFile(f"https://{each.text.removeprefix(served)}")
            # Ironic is given only the folder of its agent.
            if not any(f"{path}/".startswith(f"{file.bundle_path}/") for path in known):
                yield file
        elif each.is_boot_file and urlsplit(each.text).scheme != "oci" and not sources.is_inside(each.host):
            yield BootFile(each.text)


def _programs(environment: Environment) -> Iterator[Need]:
    yield programs.PULUMI
    # Pulumi wants the plugin of every SDK that is installed, at that SDK's version.
    for plugin in (programs.KUBERNETES_PROVIDER, programs.COMMAND_PROVIDER):
        yield replace(plugin, version=f"v{metadata.version(plugin.name.replace('-resource', ''))}")
    pivots: list[Any] = environment.of_key("selfManagedRancher")
    if pivots:
        yield programs.CLUSTERCTL
    if any(not each.bootstrap.kubeconfig for each in pivots):
        yield programs.KIND
