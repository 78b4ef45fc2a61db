"""The per-user cache, and files that are written whole."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("METALFLEET_CACHE") or platformdirs.user_cache_path("metalfleet"))


@contextmanager
def whole_or_nothing(target: Path) -> Iterator[Path]:
    """A scratch file that becomes `target` only if the block completes."""
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{target.name}.{uuid4().hex}.partial")
    try:
        yield scratch
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def digest_of(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
