"""Copies images between registries and a bundle, with crane.

crane pushes one image from one OCI layout. So each copy gets a layout of its own, whose `blobs` is the
bundle's: a layer that many images share is stored and fetched once.
"""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from metalfleet.base.errors import Failure
from metalfleet.catalog.bundle import Bundle
from metalfleet.catalog.downloads import PassingError, retrying
from metalfleet.catalog.images import Image, Registry

BLOBS = "images/blobs"
_LASTING = re.compile(r"UNAUTHORIZED|DENIED|_UNKNOWN|NOT_FOUND|x509|no child with platform|\b40[134] [A-Z]")


def _run(crane: str, *arguments: str, what: str, env: Mapping[str, str] | None = None) -> None:
    def attempt() -> None:
        environment = {**os.environ, **(env or {})}
        result = subprocess.run([crane, *arguments], env=environment, capture_output=True, text=True)
        if result.returncode:
            reason = result.stderr.rpartition("Error: ")[2].strip()[-1000:]
            raise (Failure if _LASTING.search(reason) else PassingError)(f"cannot {what}: {reason}")

    retrying(attempt)


@contextmanager
def _layout(bundle: Bundle, *descriptors: Any) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as work:
        layout = Path(work)
        (layout / "blobs").symlink_to(bundle.path(BLOBS).resolve())
        (layout / "oci-layout").write_text(json.dumps({"imageLayoutVersion": "1.0.0"}))
        (layout / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": descriptors}))
        yield layout


def pull(crane: str, source: Image, bundle: Bundle, platform: str | None) -> dict[str, Any]:
    """Fetch an image's blobs, and return its entry for the index."""
    bundle.path(f"{BLOBS}/sha256").mkdir(parents=True, exist_ok=True)
    # A digest names all platforms together, and would not be found in a registry that had only one.
    only = [f"--platform={platform}"] if platform and not source.digest else []
    with _layout(bundle) as layout:
        _run(crane, "pull", "--format=oci", *only, str(source), str(layout), what=f"pull {source}")
        [descriptor] = json.loads((layout / "index.json").read_bytes())["manifests"]
    return {"descriptor": descriptor, "files": sorted(set(_blobs(bundle, descriptor))), "platform": platform}


def _blob(descriptor: Mapping[str, Any]) -> str:
    return f"{BLOBS}/{descriptor['digest'].replace(':', '/')}"


def _blobs(bundle: Bundle, descriptor: Mapping[str, Any]) -> Iterator[str]:
    yield _blob(descriptor)
    manifest = json.loads(bundle.path(_blob(descriptor)).read_bytes())
    for child in manifest.get("manifests", ()):
        yield from _blobs(bundle, child)
    if "config" in manifest:
        yield from map(_blob, [manifest["config"], *(manifest.get("layers") or ())])


def push(crane: str, image: Image, bundle: Bundle, registry: Registry) -> None:
    """Without a password in `registry`, the caller's own `docker login` applies."""
    target = registry.mirror(image)
    target = target._replace(digest=None) if target.tag else target
    with _layout(bundle, bundle.images[str(image)]["descriptor"]) as layout:
        env = {}
        if registry.ca:
            (layout / "ca.pem").write_text(registry.ca)
            env["SSL_CERT_FILE"] = str(layout / "ca.pem")
        if registry.password:
            (layout / "config.json").write_text(registry.docker_config().get_secret_value())
            env["DOCKER_CONFIG"] = str(layout)
        _run(crane, "push", str(layout), str(target), what=f"push {target}", env=env)
