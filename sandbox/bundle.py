"""Writes stand-in charts and manifests as a bundle, the route that an air-gapped site uses."""

import gzip
import io
import json
import tarfile
from collections.abc import Mapping
from pathlib import Path

import yaml
from filelock import FileLock

from metalfleet.catalog.artifacts import Artifact, Chart, Manifest
from metalfleet.catalog.bundle import Bundle
from metalfleet.catalog.cache import whole_or_nothing
from metalfleet.sandbox.served import upstream
from metalfleet.sandbox.system import StandInChart, all_systems


def write_all(folder: Path) -> None:
    for artifact in (artifact for system in all_systems() for artifact in system.stand_ins):
        write(folder, artifact)


def write(folder: Path, artifact: Artifact) -> None:
    """Add one stand-in, at any version."""
    assert isinstance(artifact, Chart | Manifest)
    makers = {known.name: make for system in all_systems() for known, make in system.stand_ins.items()}
    stand_in = makers[artifact.name](artifact.version)
    if isinstance(stand_in, StandInChart):
        add(
            folder,
            artifact,
            archive(
                {f"{artifact.name}/{name}": text for name, text in _chart_files(artifact, stand_in).items()}
            ),
        )
    else:
        add(folder, artifact, _documents(stand_in).encode())


def add(folder: Path, artifact: Chart | Manifest, content: bytes) -> None:
    """Put a file into the bundle, with its checksum."""
    with FileLock(folder / ".lock"):
        with whole_or_nothing(folder / artifact.bundle_path) as scratch:
            scratch.write_bytes(content)
        bundle = Bundle(folder)
        bundle.record(artifact.bundle_path, "the sandbox")
        bundle.save(finished=True)


def archive(files: Mapping[str, str]) -> bytes:
    """A `.tar.gz` whose bytes depend on the files alone."""
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            tar.addfile(entry, io.BytesIO(text.encode()))
    return gzip.compress(plain.getvalue(), compresslevel=1, mtime=0)


def _documents(objects: list[dict[str, object]]) -> str:
    """Images are found by their lines of YAML. A real CRD has none, and is far quicker to write as JSON."""
    write = {"CustomResourceDefinition": json.dumps}
    return "".join(f"---\n{write.get(str(obj['kind']), yaml.safe_dump)(obj)}\n" for obj in objects)


def _chart_files(chart: Artifact, stand_in: StandInChart) -> dict[str, str]:
    files = {
        "Chart.yaml": yaml.safe_dump({"apiVersion": "v2", "name": chart.name, "version": chart.version}),
        "templates/objects.yaml": yaml.safe_dump_all(stand_in.objects),
        "templates/from-values.yaml": stand_in.template,
        **{f"crds/{served.plural}.yaml": json.dumps(served.crd()) for served in stand_in.crds},
    }
    if (folder := upstream()) and stand_in.real_values:
        files |= {file.name: file.read_text() for file in (folder / stand_in.real_values).glob("values.*")}
    return files
