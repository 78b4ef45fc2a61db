"""Says where each chart, manifest, image and boot file comes from, and notes what was asked for."""

import hashlib
import ipaddress
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from metalfleet.base.errors import Failure
from metalfleet.base.yaml_reading import Limits, YamlError, load_all
from metalfleet.catalog.artifacts import BootFile, Chart, ChartFile, ImageList, Manifest, Rendering
from metalfleet.catalog.bundle import Bundle
from metalfleet.catalog.cache import cache_folder, whole_or_nothing
from metalfleet.catalog.downloads import Pinned, UnavailableError
from metalfleet.catalog.images import Image, Registry
from metalfleet.catalog.programs import Program

Need = Chart | Manifest | ImageList | Rendering | BootFile | ChartFile | Image | Program
_PRIVATE_DOMAINS = ("localhost", "local", "internal", "home.arpa", "svc")


@dataclass(frozen=True)
class Sources:
    """Where an environment gets what upstream publishes."""

    bundle: str | Path | None = None
    """A folder to use in place of the internet. Keep it relative: the path is saved in state."""
    base: Path = Path()
    """What `bundle` is relative to."""
    fetch: bool = True
    """False under `check` and `render`, which download nothing and do without what is not at hand."""
    registry: Registry | None = None
    """Where every image is pulled from."""
    bundle_url: str | None = None
    """Where a web server shows the bundle's folder to machines and clusters."""
    air_gapped: bool = False
    """The bundle must list everything, with its checksum."""
    inside: Sequence[str] = ()
    """Domains that the site can reach, besides private addresses, the registry and `bundle_url`."""
    skipped: list[Manifest] = field(default_factory=list)
    """The manifests that were done without."""
    needs: dict[Need, None] = field(default_factory=dict)
    """Everything that was asked for, in order."""
    unmirrored: list[str] = field(default_factory=list)
    """What will go to the internet although nothing rendered says so, each with the way out."""

    def need(self, *needs: Need) -> None:
        self.needs.update(dict.fromkeys(needs))
        if self.air_gapped and self.fetch and self._index:
            lists = [each for each in needs if isinstance(each, ImageList)]
            for each in lists:
                self._bundled(each)
            absent = [
                each for each in needs if isinstance(each, Image) and str(each) not in self._index.images
            ]
            self._index.refuse(*(f"it has no image {each}" for each in absent))

    def is_inside(self, host: str) -> bool:
        """Whether the site reaches a host, given with or without its port."""
        name = _host_name(f"//{host}")
        ours = (self.registry and f"//{self.registry.host}", self.bundle_url)
        if any(url and name == _host_name(url) for url in ours):
            return True
        if any(f".{name}".endswith(f".{domain}") for domain in (*_PRIVATE_DOMAINS, *self.inside)):
            return True
        with suppress(ValueError):
            return not ipaddress.ip_address(name).is_global
        return "." not in name

    def image(self, name: str) -> str:
        """What to pull in place of an image. One that the site holds already keeps its name."""
        if self.registry is None or self.is_inside((image := Image.parse(name)).registry):
            return name
        self.need(image)
        return str(self.registry.mirror(image))

    def boot_file(self, url: str) -> str:
        """Where a machine downloads a file in place of `url`."""
        return url if self.is_inside(urlsplit(url).netloc) else self.served(BootFile(url)) or url

    def served(self, file: BootFile | Chart | ChartFile) -> str | None:
        """A file's URL on the site's web server, if it has one."""
        self.need(file)
        if self.bundle_url is None:
            way_out = "serve the bundle's folder by HTTP, and give its URL"
            self.unmirrored.append(
                f"bundleUrl: is required, as the site would download {file.url}; {way_out}"
            )
            return None
        if self.bundle is not None:
            self._bundled(file)
        return f"{self.bundle_url.rstrip('/')}/{quote(file.bundle_path, safe='/:')}"

    def checksum(self, url: str) -> str | None:
        """The SHA-256 of a boot file, if the bundle is at hand."""
        return self._index.files.get(BootFile(url).bundle_path, {}).get("sha256") if self._index else None

    def repository(self, chart: Chart) -> str:
        """Where a controller on a cluster downloads a chart."""
        url = None if self.is_inside(urlsplit(chart.source).netloc) else self.served(chart)
        return url.rpartition("/")[0] if url else chart.source

    def chart(self, chart: Chart) -> tuple[str, str | None]:
        """The chart and repository to give to Helm."""
        is_new = chart not in self.needs
        self.need(chart)
        if self.bundle is not None:
            self._bundled(chart)
            return str(Path(self.bundle, chart.bundle_path)), None
        if self.fetch and is_new:
            from metalfleet.catalog import charts

            # Only to notice a change. A path into the cache would tie the state to one machine, so Helm
            # fetches its own copy, perhaps with a login that only it has.
            with suppress(UnavailableError):
                charts.fetch(chart)
        return chart.for_helm

    def manifest(self, manifest: Manifest) -> list[dict[str, Any]]:
        """The manifest's objects; none if it is not at hand and may not be fetched."""
        file = self.manifest_file(manifest)
        return read_objects(file.read_bytes(), str(file)) if file else []

    def manifest_file(self, manifest: Manifest) -> Path | None:
        is_new = manifest not in self.needs
        self.need(manifest)
        file = self._downloaded(manifest.url, is_new) if self.bundle is None else self._bundled(manifest)
        if file.is_file():
            return file
        if is_new:
            self.skipped.append(manifest)
        return None

    @cached_property
    def _index(self) -> Bundle | None:
        return None if self.bundle is None else Bundle(self.base / self.bundle)

    def _bundled(self, artifact: Chart | Manifest | ImageList | BootFile | ChartFile) -> Path:
        bundle, name = self._index, artifact.bundle_path
        assert bundle
        file = bundle.folder / name
        if not self.fetch:
            return file
        if bundle.is_unfinished:
            bundle.refuse(*bundle.faults())
        if name in bundle.files:
            bundle.refuse(*filter(None, [bundle.fault(name, trust_unmoved=True)]))
        elif not file.is_file():
            raise Failure(
                f"the bundle {self.bundle} has no {name}; "
                "add it with `metalfleet bundle create`, or name a version that the bundle holds"
            )
        elif self.air_gapped:
            bundle.refuse(f"{name} has no recorded checksum")
        return file

    def _downloaded(self, url: str, is_new: bool) -> Path:
        pinned = Pinned(url)
        try:
            return pinned.refresh(url) if self.fetch and is_new else pinned.file
        except UnavailableError as error:
            raise Failure(f"{error}; check the version and the proxy, or set metalfleet:bundle") from None


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return url


def read_objects(text: bytes, origin: str) -> list[dict[str, Any]]:
    """Parse upstream's YAML documents. The result is cached, since one CRD can take half a second."""
    parsed = cache_folder() / "parsed" / f"{hashlib.sha256(text).hexdigest()}.json"
    if not parsed.is_file():
        try:
            documents = load_all(text, Limits())
        except YamlError as error:
            raise Failure(
                f"{origin} is not YAML; delete it or fetch it again: {error} (line {error.line})"
            ) from None
        if not documents or not all(isinstance(each, dict) and "kind" in each for each in documents):
            raise Failure(f"{origin} does not hold Kubernetes objects; delete it or fetch it again")
        with whole_or_nothing(parsed) as scratch:
            scratch.write_text(json.dumps(documents, default=str))
    objects: list[dict[str, Any]] = json.loads(parsed.read_bytes())
    return objects
