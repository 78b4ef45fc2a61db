"""Changes to how metalfleet builds a node, which a cluster that exists takes with its next requested rollout.

A changed machine template or bootstrap config replaces every machine, and upgrading metalfleet must not.

To add one, append it to `FIXES`, and write the new thing only `if THE_FIX in place.fixes`. Secrets are written
with every fix, so they must keep the keys that an earlier config names.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import SecretStr

from metalfleet.base.computed import derived_secret
from metalfleet.base.masking import MASK
from metalfleet.kube.objects import Members, Object, annotation, mapped, merge

_HAS = "metalfleet.io/fixes"
"""Annotation on a control plane or pool: the names of the fixes that its machines are built with."""
_EARLIER = "metalfleet.io/earlier"
"""Annotation that never reaches a cluster: by the value of `_HAS`, each other `spec` that the settings gave."""


class Fix(NamedTuple):
    name: str
    """Clusters hold it, so it never changes."""
    until_then: str
    """What stays wrong on machines without it."""
    provider: str | None = None
    """None for every infrastructure."""
    workers: bool = True
    """False if it concerns the control plane alone."""
    in_secret: bool = False
    """It changes only a Secret's content. Any other fix concerns only the groups whose `spec` it changes."""


AWS_NODE_NAME = Fix(
    "aws-node-name",
    "a new machine joins only if its AMI takes the private DNS name as its host name",
    provider="aws",
)
DOCKER_DIGEST = Fix(
    "docker-digest", "a new machine cannot start if the registry needs a login", provider="docker"
)
METAL3_INTERFACE_NAMES = Fix(
    "metal3-interface-names",
    "a new machine works only if its image names the interfaces as `networks` does",
    provider="metal3",
)
FIXES = [
    Fix(
        "vsphere-login",
        "vCenter's password can be read in HelmChart kube-system/vsphere-cpi, so change it afterwards",
        provider="vsphere",
        workers=False,
        in_secret=True,
    ),
    AWS_NODE_NAME,
    DOCKER_DIGEST,
    METAL3_INTERFACE_NAMES,
]
"""Oldest first."""
OLDER_THAN_WORKLOAD_CLUSTERS = FIXES[:4]


def fixes_for(provider: str) -> list[Fix]:
    return [fix for fix in FIXES if fix.provider in (None, provider)]


def marked(group: Object, fixes: Sequence[Fix]) -> Object:
    """A control plane or pool that says which fixes it has."""
    return _annotated(group, _HAS, ",".join(fix.name for fix in fixes) or None)


def with_earlier(built: Sequence[Members]) -> Members:
    """The members with every fix, in which each control plane or pool carries what it was without them.

    :param built: With no fix, with the first, and so on.
    """
    *earlier, current = built
    members = {}
    for key, (*others, group) in current.items():
        before = [each[key][-1] for each in earlier if key in each and annotation(group, _HAS)]
        specs = {_names(each): each["spec"] for each in before if each["spec"] != group["spec"]}
        # A `spec` that is passed through may hold a secret.
        carried = derived_secret(_as_text, specs) if specs else None
        members[key] = [*others, _annotated(group, _EARLIER, carried)]
    return members


def forms(declared: Object) -> list[Object]:
    """The declared group as each release of metalfleet has made it from the same settings."""
    return [declared, *(declared | {"spec": spec} for spec in _earlier(declared).values())]


def as_on(declared: Object, current: Object) -> Object:
    """The declared group with only those fixes that `current` has, ready to be sent."""
    if not missing(declared, current):
        return _annotated(declared, _EARLIER, None)
    held = declared | {"spec": _earlier(declared).get(_names(current), declared["spec"])}
    return _annotated(_annotated(held, _EARLIER, None), _HAS, _names(current) or None)


def as_if_fixed(live: Object, declared: Object) -> Object:
    return _annotated(live, _HAS, annotation(declared, _HAS))


def missing(declared: Object, current: Object) -> list[Fix]:
    lacking = {*_names(declared).split(",")} - {*_names(current).split(",")}
    return [fix for fix in FIXES if fix.name in lacking]


def matters(fix: Fix, declared: Object) -> bool:
    """Whether, with these settings, the group's machines would differ with that fix."""
    names, specs = _names(declared).split(","), _earlier(declared)
    at = names.index(fix.name)
    before, after = (specs.get(",".join(names[:count]), declared["spec"]) for count in (at, at + 1))
    return fix.in_secret or bool(before != after)


def _names(group: Object) -> str:
    return annotation(group, _HAS) or ""


def _earlier(declared: Object) -> dict[str, Object]:
    text = annotation(declared, _EARLIER)
    return dict(json.loads(text)) if text and text != MASK else {}


def _as_text(specs: dict[str, Object]) -> str:
    return json.dumps(mapped(specs, _revealed), sort_keys=True)


def _revealed(value: object) -> object:
    return value.get_secret_value() if isinstance(value, SecretStr) else value


def _annotated(obj: Object, key: str, value: str | SecretStr | None) -> Object:
    if value is not None:
        return merge(obj, {"metadata": {"annotations": {key: value}}})
    metadata = dict(obj["metadata"])
    if rest := {name: text for name, text in metadata.pop("annotations", {}).items() if name != key}:
        metadata["annotations"] = rest
    return obj | {"metadata": metadata}
