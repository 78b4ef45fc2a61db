"""Downloads charts, reads their images, and makes a folder of them a Helm repository."""

import json
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import yaml

from metalfleet.base.errors import Failure
from metalfleet.base.yaml_reading import Limits, YamlError, load
from metalfleet.catalog import tools
from metalfleet.catalog.artifacts import Chart, ChartFile, Rendering
from metalfleet.catalog.cache import digest_of
from metalfleet.catalog.downloads import PassingError, Pinned, UnavailableError, download
from metalfleet.catalog.images import Image, images_in_yaml


def pin(chart: Chart) -> Pinned:
    return Pinned(f"chart {chart.name} {chart.version} of {chart.source}")


def fetch(chart: Chart, route: Callable[[str], str] = str) -> Path:
    """The chart's archive in the cache. `route` says where to ask in place of a URL."""
    pinned = pin(chart)
    if pinned.known.get("url") and pinned.is_intact and route is str:
        return pinned.refresh(pinned.known["url"])
    pinned.file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=pinned.file.parent) as work:
        if not chart.source.startswith("oci://"):
            url, digest = _look_up(chart, Path(work), route)
            file = pinned.refresh(route(url))
            if digest and digest != digest_of(file):
                pinned.forget()
                raise Failure(f"{url} does not have the checksum that its repository lists; tell its owner")
            return file
        location = route(f"{chart.source.rstrip('/')}/{chart.name}")
        flags = [f"--version={chart.version}", f"--destination={work}"]
        # As for crane and Docker, a registry on this machine needs no TLS.
        flags += ["--plain-http"] * (urlsplit(location).hostname in ("127.0.0.1", "localhost"))
        if error := helm("pull", *flags, "--", location)[1]:
            raise PassingError(f"cannot download {location} {chart.version}: {error}")
        return pinned.accept(next(Path(work).iterdir()))


def _look_up(chart: Chart, work: Path, route: Callable[[str], str]) -> tuple[str, str | None]:
    base = f"{chart.source.rstrip('/')}/"
    download(route(f"{base}index.yaml"), work / "index")
    try:
        index = load((work / "index").read_bytes(), Limits(), yaml.CBaseLoader)
        for entry in index["entries"].get(chart.name, ()):
            if entry["version"].removeprefix("v") == chart.version.removeprefix("v"):
                return urljoin(base, entry["urls"][0]), entry.get("digest")
    except (YamlError, LookupError, TypeError, AttributeError):
        raise UnavailableError(f"{base}index.yaml is not the index of a Helm repository") from None
    raise UnavailableError(f"{chart.source} has no chart {chart.name} {chart.version}; check the version")


def located(chart: Chart) -> tuple[str, str | None]:
    """For Helm: the copy that the program has fetched, so that a fleet gets one download and the same bytes.

    There is none of a chart that needs a login which only Helm has.
    """
    pinned = pin(chart)
    return (str(pinned.file), None) if pinned.is_intact else chart.for_helm


def helm_program() -> str:
    if not (program := tools.find("helm")):
        raise UnavailableError("helm is not installed; put it on the path, or run `metalfleet tools`")
    return program


def helm(*arguments: str, stdin: str = "", timeout: int | None = None) -> tuple[str, str | None]:
    """What it printed, and its complaint if it failed."""
    try:
        result = subprocess.run(
            [helm_program(), *arguments], input=stdin, capture_output=True, text=True, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        return "", f"it took over {timeout} s; check the chart's repository"
    return result.stdout, result.stderr.strip() if result.returncode else None


def images_of(rendering: Rendering, archive: Path) -> list[Image]:
    """With the given values, and with none: the given ones may name the mirror in place of upstream."""
    command = ("template", "--skip-tests", "--skip-schema-validation", "--values=-", "--", "x", str(archive))
    given, error = helm(*command, stdin=rendering.values)
    if error:
        raise Failure(f"Helm cannot render chart {rendering.chart.name} to list its images: {error}")
    return images_in_yaml(given) + images_in_yaml(helm(*command, stdin="{}")[0] if rendering.both else "")


def _read(chart: Path, name: str) -> dict[str, Any]:
    """One of a chart's own YAML files. Nothing is extracted."""
    try:
        with tarfile.open(chart) as archive:
            found = (archive.extractfile(each) for each in archive if each.name.split("/")[1:] == [name])
            return dict(load(file.read(), Limits(), yaml.CBaseLoader)) if (file := next(found, None)) else {}
    except (tarfile.TarError, ValueError, TypeError):
        raise Failure(f"{chart} is not a Helm chart; check its repository") from None


def url_of(file: ChartFile, chart: Path) -> str:
    found: Any = _read(chart, "values.yaml")
    for key in file.value.split("."):
        found = found.get(key) if isinstance(found, dict) else None
    if not str(found).startswith("https://"):
        raise Failure(f"{file.url} is not a URL; name a later version of that chart")
    return str(found)


def repository_index(archives: Iterable[Path]) -> str:
    """The `index.yaml` of the folder that they are in."""
    entries: dict[str, list[dict[str, Any]]] = {}
    for file in sorted(archives):
        about = _read(file, "Chart.yaml")
        entry = {key: about.get(key, "") for key in ("apiVersion", "name", "version")}
        entries.setdefault(entry["name"], []).append(entry | {"urls": [file.name], "digest": digest_of(file)})
    return json.dumps({"apiVersion": "v1", "entries": entries}, indent=1)
