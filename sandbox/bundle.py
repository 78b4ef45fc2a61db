"""Writes stand-in charts and manifests as a bundle, the route that an air-gapped site uses."""

import io
import json
import tarfile
from pathlib import Path

import yaml

from metalfleet.catalog.artifacts import Artifact, Chart, Manifest
from metalfleet.catalog.cache import whole_or_nothing
from metalfleet.sandbox.system import StandInChart, all_systems, upstream


def write_all(folder: Path) -> None:
    for artifact in (artifact for system in all_systems() for artifact in system.stand_ins):
        write(folder, artifact)


def write(folder: Path, artifact: Artifact) -> None:
    """Add one stand-in, at any version."""
    assert isinstance(artifact, Chart | Manifest)
    makers = {known.name: make for system in all_systems() for known, make in system.stand_ins.items()}
    stand_in = makers[artifact.name](artifact.version)
    with whole_or_nothing(folder / artifact.bundle_path) as scratch:
        if not isinstance(stand_in, StandInChart):
            scratch.write_text(_documents(stand_in))
            return
        with tarfile.open(scratch, "w:gz") as archive:
            for name, text in _chart_files(artifact, stand_in).items():
                entry = tarfile.TarInfo(f"{artifact.name}/{name}")
                entry.size = len(text.encode())
                archive.addfile(entry, io.BytesIO(text.encode()))


def _documents(objects: list[dict[str, object]]) -> str:
    return "".join(f"---\n{json.dumps(obj)}\n" for obj in objects)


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
