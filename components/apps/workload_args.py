"""The settings of one workload, wherever it runs: a chart, or a manifest."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, WithJsonSchema

from metalfleet.base.model import Model, Problem, reading, repeats
from metalfleet.base.yaml_reading import Limits, YamlError
from metalfleet.catalog.artifacts import Chart
from metalfleet.components.common.fields import ChartRepository, Name, Version, matching, outputs_as_secrets
from metalfleet.kube.manifests import documents
from metalfleet.kube.objects import Object, Ref, dig

_LARGEST_MIB, _OF_A_FILE = 16, Limits(values=600_000)

WorkloadName = Annotated[Name, matching(".*", "a name", limit=53)]
"""Helm takes no longer one."""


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
    return dict(outputs_as_secrets({key: value for key, value in obj.items() if key != "status"}))


Manifest = Annotated[
    tuple[Annotated[dict[str, Any], AfterValidator(_addressed)], ...],
    reading(_from_file),
    WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "object"}}]}),
]


class ChartArgs(Model):
    name: Annotated[str, matching(r"[a-z0-9][-a-z0-9_.]*", "a chart's name; put its path in `repository`")]
    repository: ChartRepository
    version: Version

    @property
    def artifact(self) -> Chart:
        return Chart(self.name, self.version, self.repository)


def repeated_objects(key: str, objects: Sequence[Object]) -> Iterator[Problem]:
    refs = [Ref.of(obj) for obj in objects]
    for index, _ in repeats(ref.identity for ref in refs):
        yield Problem(f"{key}[{index}]", f"{refs[index]} is there twice; keep one")
