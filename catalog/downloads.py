"""Downloads that resume and retry, and the cache that remembers what each pinned URL first held."""

import hashlib
import json
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.catalog.cache import cache_folder, digest_of, whole_or_nothing

_PAUSES = (0.5, 2, 8, 20)
"""Seconds before each further attempt."""
_REPORT_EVERY = 5
stopping = threading.Event()
"""Set to end the downloads of other threads, which Ctrl-C does not reach."""


class UnavailableError(Failure):
    """Nothing was received."""


class PassingError(UnavailableError):
    """Another attempt may work."""


def retrying(attempt: Callable[[], object]) -> None:
    import tenacity

    tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(PassingError),
        wait=tenacity.wait_chain(*map(tenacity.wait_fixed, _PAUSES)),
        stop=tenacity.stop_after_attempt(len(_PAUSES) + 1),
        before_sleep=lambda state: say(f"{state.outcome and state.outcome.exception()}; trying again"),
        sleep=_pause,
        reraise=True,
    )(attempt)


def _pause(seconds: float) -> None:
    if stopping.wait(seconds):
        raise Failure("the download was stopped")


def download(url: str, target: Path, *, unless: str | None = None) -> str | None:
    """One attempt to fetch `url`, going on from where the last one stopped. It honours the proxy variables.

    :param unless: The result of an earlier call. If the file is still the same, `target` is not written.
    :return: The file's entity tag or date, if the server gives one.
    """
    import httpx2
    from filelock import FileLock

    target.parent.mkdir(parents=True, exist_ok=True)
    lock = cache_folder() / "locks" / hashlib.sha256(bytes(target.absolute())).hexdigest()
    try:
        with FileLock(lock):
            return _download(url, target, unless)
    except httpx2.HTTPStatusError as error:
        status = error.response.status_code
        sort = PassingError if status >= 500 or status in (408, 416, 429) else UnavailableError
        raise sort(f"cannot download {url}: the server answered {status}") from None
    except httpx2.HTTPError as error:
        raise PassingError(f"cannot download {url}: {str(error) or type(error).__name__}") from None


def _download(url: str, target: Path, unless: str | None) -> str | None:
    import httpx2

    partial, begun = (target.with_name(f".{target.name}.{end}") for end in ("partial", "begun"))
    headers = {"Accept-Encoding": "identity"}
    if partial.exists() and begun.exists():
        # With `If-Range`, a file that has changed since is sent whole, and never spliced onto the old one.
        headers |= {"Range": f"bytes={partial.stat().st_size}-", "If-Range": begun.read_text()}
    elif unless:
        headers["If-None-Match" if unless.endswith('"') else "If-Modified-Since"] = unless
    timeout = httpx2.Timeout(60, connect=10)
    with httpx2.stream("GET", url, headers=headers, follow_redirects=True, timeout=timeout) as response:
        if response.status_code == 304:
            return unless
        if response.status_code in (200, 416):
            begun.unlink(missing_ok=True)
            partial.unlink(missing_ok=True)
        validator = _validator(response.raise_for_status().headers)
        if validator:
            begun.write_text(validator)
        with partial.open("ab") as file:
            length, reported = response.headers.get("Content-Length"), time.monotonic()
            total = f" of {(file.tell() + int(length)) >> 20}" if length else ""
            for chunk in response.iter_bytes():
                file.write(chunk)
                if stopping.is_set():
                    raise Failure(f"the download of {url} was stopped")
                if time.monotonic() - reported > _REPORT_EVERY:
                    say(f"  {url.rpartition('/')[2]}: {file.tell() >> 20}{total} MiB")
                    reported = time.monotonic()
    partial.replace(target)
    begun.unlink(missing_ok=True)
    return validator


def _validator(headers: Mapping[str, str]) -> str | None:
    return headers["ETag"] if headers.get("ETag", "").startswith('"') else headers.get("Last-Modified")


class Pinned:
    """The cached copy of something that upstream must never change, such as one release's manifest."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.file = cache_folder() / "downloads" / hashlib.sha256(name.encode()).hexdigest()
        self._record = self.file.with_suffix(".json")
        self.known = json.loads(self._record.read_bytes()) if self._record.exists() else {}

    @property
    def is_intact(self) -> bool:
        return self.file.is_file() and digest_of(self.file) == self.known.get("sha256")

    def refresh(self, url: str) -> Path:
        """Ask the server whether it has changed. While the server is away, the copy serves."""
        from filelock import FileLock

        intact, fresh = self.is_intact, self.file.with_suffix(".new")
        with FileLock(self.file.with_suffix(".lock")):
            try:
                validator = download(url, fresh, unless=self.known.get("validator") if intact else None)
            except UnavailableError:
                if not intact:
                    raise
                return self.file
            return self.accept(fresh, url=url, validator=validator) if fresh.exists() else self.file

    def forget(self) -> None:
        self._record.unlink(missing_ok=True)

    def accept(self, fresh: Path, **notes: str | None) -> Path:
        digest = digest_of(fresh)
        if digest != (first := self.known.get("sha256", digest)):
            fresh.unlink()
            raise Failure(
                f"{self.name} has changed since it was first downloaded: its SHA-256 was {first} and is now "
                f"{digest}. Find out why; to accept the new file, delete {self._record}"
            )
        fresh.replace(self.file)
        self.known = {"sha256": digest, **notes}
        with whole_or_nothing(self._record) as scratch:
            scratch.write_text(json.dumps(self.known))
        return self.file
