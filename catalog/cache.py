"""The per-user cache, and downloads into it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from metalfleet.catalog.failure import Failure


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


def download(url: str, target: Path) -> None:
    """Fetch `url` into `target`, honouring the usual proxy variables."""
    import httpx2

    try:
        with (
            whole_or_nothing(target) as scratch,
            httpx2.stream("GET", url, follow_redirects=True, timeout=30) as response,
            scratch.open("wb") as file,
        ):
            file.writelines(response.raise_for_status().iter_bytes())
    except httpx2.HTTPStatusError as error:
        raise Failure(f"cannot download {url}: the server answered {error.response.status_code}") from None
    except httpx2.HTTPError as error:
        raise Failure(f"cannot download {url}: {error}") from None
