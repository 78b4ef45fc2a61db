"""Pulumi's resources as plain records: as a program declares them, and as a stack's state holds them."""

import base64
import json
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pulumi

from metalfleet.base.masking import MASK
from metalfleet.kube.apply.set_state import Inputs
from metalfleet.kube.objects import dig

Json = Mapping[str, Any]

OURS = "pulumi-python:dynamic/metalfleet:"
"""How the type of each of metalfleet's dynamic resources starts."""
IDENTITY, PRECHECK, OBJECT_SET, FINALIZER, GUARD, HOOK, WAIT = (
    f"{OURS}{name}"
    for name in ("Access", "ReleaseClaim", "ObjectSet", "ReleaseReceipt", "Guard", "Hook", "Wait")
)
HELM = f"{OURS}HelmRelease"
RELEASE = "kubernetes:helm.sh/v3:Release"
STEP = "command:local:Command"
UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
"""How Pulumi writes a value that only `up` will compute."""


@dataclass(frozen=True)
class ResourceRecord:
    urn: str
    type: str
    name: str
    parent: str
    inputs: Inputs
    """A secret is a `SecretStr`, and what only `up` will compute is an `Unknown`."""
    dependencies: tuple[str, ...]
    protect: bool
    retain_on_delete: bool
    ignore_changes: tuple[str, ...]
    deleted_with: str = ""
    """The URN of a resource whose deletion makes Pulumi drop this one from state and do nothing else."""
    id: str = ""
    superseded: bool = False
    """It has been replaced, and stays in the state only until Pulumi has deleted it."""
    tainted: bool = False
    """The next `up` replaces it."""

    @property
    def address(self) -> str:
        return address(self.urn.split("::")[2].split("$"), self.name)


def address(types: list[str], name: str) -> str:
    """The end of a URN, which a program knows before Pulumi has answered: the parent's type, its own, its name."""
    return f"{'$'.join(types[-2:])}::{name}"


def provider_of(resource: ResourceRecord) -> Any:
    """The provider of one of metalfleet's dynamic resources, loaded as Pulumi loads it; None for any other."""
    is_ours = resource.type.startswith(OURS)
    return pickle.loads(base64.b64decode(resource.inputs["__provider"])) if is_ours else None


def is_foreign(resource: ResourceRecord) -> bool:
    """Whether it is a user's own resource, of which metalfleet knows nothing. Helm releases are told apart by name."""
    is_step = resource.type == STEP and "metalfleet step" in " ".join(resource.inputs.get("interpreter", ()))
    return bool(resource.inputs) and not (is_step or resource.type.startswith((OURS, RELEASE, "pulumi:")))


def release_subject(namespace: str, name: str) -> str:
    return f"Helm release {namespace}/{name}"


def name_in(urn: str) -> str:
    return urn.split("::", 3)[-1]


def is_secret(value: Json) -> bool:
    """Whether a map has the signature with which Pulumi writes a secret."""
    return value.get("4dabf18193072939515e22adb298388d") == "1b47061264138c4ac30d75fd1eb44270"


def decoded(value: Any, secret: Callable[[Any], Any]) -> Any:
    """Plain data. `secret` gets the value of each secret, or `MASK` where Pulumi withheld it."""
    if isinstance(value, list):
        return [decoded(item, secret) for item in value]
    if not isinstance(value, dict):
        return pulumi.UNKNOWN if value == UNKNOWN else value
    if is_secret(value):
        return secret(decoded(json.loads(value["plaintext"]), secret) if "plaintext" in value else MASK)
    return {key: decoded(item, secret) for key, item in value.items() if item is not None}


def resources_in(export: Json) -> list[Json]:
    """A stack that has never been updated has no deployment."""
    return list(dig(export, "deployment", "resources", default=[]))


def saved(resource: Json) -> ResourceRecord:
    """A resource of the state, with what its provider gets to delete it: secrets in clear, outputs too."""
    values = {**resource.get("inputs", {}), **resource.get("outputs", {})} if resource.get("custom") else {}
    return record(resource, decoded(values, lambda value: value))


def record(resource: Json, inputs: Inputs) -> ResourceRecord:
    """A resource as Pulumi writes it in a state or an event."""
    return ResourceRecord(
        urn=resource["urn"],
        type=resource["type"],
        name=name_in(resource["urn"]),
        parent=resource.get("parent", ""),
        inputs=inputs,
        dependencies=tuple(resource.get("dependencies", ())),
        protect=bool(resource.get("protect")),
        retain_on_delete=bool(resource.get("retainOnDelete")),
        ignore_changes=(),
        deleted_with=resource.get("deletedWith", ""),
        id=resource.get("id", ""),
        superseded=bool(resource.get("delete")),
        tainted=bool(resource.get("taint")),
    )
