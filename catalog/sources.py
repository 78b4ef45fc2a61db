"""Finds a chart or manifest: in a bundle if there is one, else upstream."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from metalfleet.catalog.artifacts import Chart, Manifest
from metalfleet.catalog.cache import cache_folder, download, whole_or_nothing
from metalfleet.catalog.failure import Failure


@dataclass(frozen=True)
class Sources:
    """Where an environment gets its charts and manifests."""

    bundle: str | Path | None = None
    """A folder to use in place of the internet. Keep it relative: the path is saved in state."""
    base: Path = Path()
    """What `bundle` is relative to."""
    fetch: bool = True
    """False under `check` and `render`, which download nothing and do without what is not at hand."""
    skipped: list[Manifest] = field(default_factory=list)
    """The manifests that were done without."""

    def chart(self, chart: Chart) -> tuple[str, str | None]:
        """The chart and repository to give to Helm."""
        if self.bundle is not None:
            self._bundled(chart)
            return str(Path(self.bundle, chart.bundle_path)), None
        if chart.source.startswith("oci://"):
            return f"{chart.source.rstrip('/')}/{chart.name}", None
        return chart.name, chart.source

    def manifest(self, manifest: Manifest) -> list[dict[str, Any]]:
        """The manifest's objects; none if it is not at hand and may not be fetched."""
        file = self._downloaded(manifest.url) if self.bundle is None else self._bundled(manifest)
        if file.is_file():
            return read_objects(file.read_bytes(), str(file))
        self.skipped.append(manifest)
        return []

    def _bundled(self, artifact: Chart | Manifest) -> Path:
        file = self.base / str(self.bundle) / artifact.bundle_path
        if self.fetch and not file.is_file():
            raise Failure(
                f"the bundle {self.bundle} has no {artifact.bundle_path}; "
                f"put {artifact.name} {artifact.version} there, or name a version that the bundle holds"
            )
        return file

    def _downloaded(self, url: str) -> Path:
        file = cache_folder() / "downloads" / hashlib.sha256(url.encode()).hexdigest()
        if self.fetch and not file.is_file():
            try:
                download(url, file)
            except Failure as error:
                raise Failure(f"{error}; check the version and the proxy, or set metalfleet:bundle") from None
        return file


def read_objects(text: bytes, origin: str) -> list[dict[str, Any]]:
    """Parse upstream's YAML documents. The result is cached, since one CRD can take half a second."""
    parsed = cache_folder() / "parsed" / f"{hashlib.sha256(text).hexdigest()}.json"
    if not parsed.is_file():
        try:
            documents = [document for document in yaml.load_all(text, yaml.CSafeLoader) if document]
        except yaml.YAMLError as error:
            raise Failure(f"{origin} is not YAML; delete it or fetch it again: {error}") from None
        if not documents or not all(isinstance(each, dict) and "kind" in each for each in documents):
            raise Failure(f"{origin} does not hold Kubernetes objects; delete it or fetch it again")
        with whole_or_nothing(parsed) as scratch:
            scratch.write_text(json.dumps(documents, default=str))
    objects: list[dict[str, Any]] = json.loads(parsed.read_bytes())
    return objects
