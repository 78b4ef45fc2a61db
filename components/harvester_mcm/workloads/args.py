"""Settings for containers on the Harvester hosts."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, WithJsonSchema

from metalfleet.base.model import Model, Problem, reading, repeats
from metalfleet.base.yaml_reading import Limits, YamlError, load_all
from metalfleet.components.common.fields import ChartRepository, Name, Values, Version, matching
from metalfleet.components.harvester_mcm.fields import OwnNamespace
from metalfleet.components.harvester_mcm.workloads.system_services import service_of_chart, trespass
from metalfleet.kube.objects import CRD, Object, Ref, dig, merge, without_none

_LARGEST_MIB, _OF_A_FILE, _OF_A_CHART = 16, Limits(values=600_000), Limits()
_CLUSTER_SCOPED = """
    APIService CSIDriver ClusterRole ClusterRoleBinding
    CustomResourceDefinition GatewayClass IngressClass MutatingWebhookConfiguration
    Namespace Node PersistentVolume PriorityClass RuntimeClass StorageClass ValidatingAdmissionPolicy
    ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeSnapshotClass
"""


def documents(text: bytes | str, limits: Limits = _OF_A_CHART) -> list[Any]:
    """The objects in YAML text, with each `List` unpacked and dates as text."""
    found = json.loads(json.dumps(load_all(text, limits), default=str))
    return [obj for each in found for obj in (each["items"] if dig(each, "kind") == "List" else [each])]


def placed(objects: Sequence[Object], namespace: str) -> list[Object]:
    """The objects, with `namespace` on those that need one and have none."""
    everywhere = _CLUSTER_SCOPED.split() + [
        dig(obj, "spec", "names", "kind")
        for obj in objects
        if obj["kind"] == CRD.kind and dig(obj, "spec", "scope") == "Cluster"
    ]
    result = []
    for obj in objects:
        # Other kinds such as ClusterIssuer are cluster-scoped by convention, but a plain `Cluster` is not.
        default = None if obj["kind"].startswith("Cluster") and obj["kind"] != "Cluster" else namespace
        where = None if obj["kind"] in everywhere else obj["metadata"].get("namespace") or default
        result.append(obj | {"metadata": without_none(merge(obj["metadata"], {"namespace": where}))})
    return result


def _from_file(value: Any, base: Path) -> Any:
    if not isinstance(value, str | Path):
        return value
    file = base / value
    try:
        if file.stat().st_size > _LARGEST_MIB << 20:
            raise ValueError(f"{value} is larger than {_LARGEST_MIB} MiB; split it")
        return documents(file.read_bytes(), _OF_A_FILE)
    except YamlError as error:
        if not error.line:
            raise ValueError(f"{value} is not a text file of Kubernetes objects: {error}") from None
        fault = "" if error.limit else f" is not valid YAML at line {error.line}"
        raise ValueError(f"{value}{fault}: {error}") from None
    except OSError as error:
        raise ValueError(
            f"cannot read {value} ({error.strerror}); give a path from this file's folder"
        ) from None
    except (KeyError, TypeError):
        raise ValueError(f"{value} is not a text file of Kubernetes objects") from None


def _addressed(obj: Object) -> Object:
    parts = [obj.get("apiVersion"), obj.get("kind"), dig(obj, "metadata", "name")]
    if not all(isinstance(part, str) for part in [*parts, dig(obj, "metadata", "namespace", default="")]):
        raise ValueError("needs `apiVersion`, `kind` and `metadata.name`, as plain text")
    return {key: value for key, value in obj.items() if key != "status"}


Manifest = Annotated[
    tuple[Annotated[dict[str, Any], AfterValidator(_addressed)], ...],
    reading(_from_file),
    WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "object"}}]}),
]


class ChartArgs(Model):
    name: Annotated[str, matching(r"[a-z0-9][-a-z0-9_.]*", "a chart's name; put its path in `repository`")]
    repository: ChartRepository
    version: Version

    def problems(self) -> Iterator[Problem]:
        if service := service_of_chart(self.name):
            yield Problem(
                "name",
                f"{self.name} would clash with the hosts' own {service} and block Harvester's upgrades; "
                "use Harvester's add-on, or run it in a guest",
            )


class WorkloadArgs(Model):
    """A Helm release or a manifest."""

    name: Annotated[Name, matching(".*", "a name", limit=53)]
    namespace: OwnNamespace
    chart: ChartArgs | None = None
    values: Values = {}
    manifest: Manifest | None = None
    """A list of objects, or the path of a YAML file."""
    adopt: bool = False

    @property
    def objects(self) -> list[Object]:
        return placed(self.manifest or (), self.namespace)

    def problems(self) -> Iterator[Problem]:
        if bool(self.chart) == bool(self.manifest):
            yield Problem("", "give either `chart`, or a `manifest` with at least one object")
        if self.values and not self.chart:
            yield Problem("values", "are for a `chart`; write them into the manifest")
        refs = [Ref.of(obj) for obj in self.objects]
        for index, obj in enumerate(self.objects):
            if reason := trespass(obj):
                yield Problem(f"manifest[{index}]", f"{refs[index]} {reason}")
        for index, _ in repeats(ref.identity for ref in refs):
            yield Problem(f"manifest[{index}]", f"{refs[index]} is there twice; keep one")
