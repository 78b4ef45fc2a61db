"""A bundle: a folder of files, and the index that holds a checksum for each."""

import hashlib
import json
import tarfile
import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from metalfleet.base.errors import Failure
from metalfleet.catalog.cache import cache_folder, digest_of, whole_or_nothing

INDEX = "bundle.json"
UNFINISHED = "unfinished.json"
"""Takes the index's place while a bundle is being made, and holds what has arrived so far."""
REMEDY = "run `metalfleet bundle create` again, and copy the whole folder"
_LARGE = 256 << 20


class Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def _index(self) -> dict[str, dict[str, Any]]:
        file = self.folder / (UNFINISHED if self.is_unfinished else INDEX)
        if not file.exists():
            return {"files": {}, "images": {}}
        try:
            index = json.loads(file.read_bytes())
            if all(each["sha256"] for each in index["files"].values()) and all(
                each["descriptor"] and each["files"] for each in index["images"].values()
            ):
                return {key: index[key] for key in ("files", "images")}
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        raise Failure(f"{file} is damaged; copy it again, or delete it and run `metalfleet bundle create`")

    @property
    def files(self) -> dict[str, dict[str, str]]:
        """By path, each file's `sha256` and `source`."""
        return self._index["files"]

    @property
    def images(self) -> dict[str, dict[str, Any]]:
        """By upstream's name, each image's OCI `descriptor` and its `files`."""
        return self._index["images"]

    @property
    def is_unfinished(self) -> bool:
        return (self.folder / UNFINISHED).exists()

    def path(self, name: str) -> Path:
        """Neither a name from the index nor a link in the folder can lead out of it."""
        file = self.folder / name
        if ".." in PurePosixPath(name).parts or not file.resolve().is_relative_to(self.folder.resolve()):
            raise Failure(f"{name} leads out of the bundle {self.folder}; do not use this bundle")
        return file

    def fault(self, name: str, *, trust_unmoved: bool = False) -> str | None:
        """What is wrong with a listed file.

        :param trust_unmoved: Do not read a large file again if it has not been written since it passed.
        """
        file, wanted = self.path(name), self.files[name]["sha256"]
        if not file.is_file():
            return f"{name} is missing"
        stat, passed = file.stat(), None
        if trust_unmoved and stat.st_size > _LARGE:
            state = f"{wanted} {stat.st_dev} {stat.st_ino} {stat.st_size} {stat.st_ctime_ns}"
            passed = cache_folder() / "verified" / hashlib.sha256(state.encode()).hexdigest()
            if passed.exists():
                return None
        if digest_of(file) != wanted:
            return f"{name} was altered: it does not have its recorded checksum"
        if passed:
            passed.parent.mkdir(parents=True, exist_ok=True)
            passed.touch()
        return None

    def faults(self, prefix: str = "") -> Iterator[str]:
        if self.is_unfinished:
            yield "it was never finished"
        elif not (self.folder / INDEX).exists():
            yield f"it has no {INDEX}"
        else:
            yield from filter(None, (self.fault(name) for name in self.files if name.startswith(prefix)))

    def refuse(self, *faults: str) -> None:
        if faults:
            raise Failure("\n  ".join([f"the bundle {self.folder} cannot be used; {REMEDY}:", *faults]))

    def record(self, name: str, source: str) -> None:
        self.files[name] = {"sha256": digest_of(self.path(name)), "source": source}

    def save(self, *, finished: bool) -> None:
        text = json.dumps(self._index, indent=1, sort_keys=True)
        with whole_or_nothing(self.folder / (INDEX if finished else UNFINISHED)) as scratch:
            scratch.write_text(text)
        (self.folder / (UNFINISHED if finished else INDEX)).unlink(missing_ok=True)


def unpack(archive: Path, folder: Path) -> None:
    """Unpack a tar file of a bundle. The folder appears only if the bundle in it is whole."""
    if folder.exists():
        raise Failure(f"{folder} exists; name a new folder")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as work:
        root = Path(work, folder.name)
        root.mkdir()
        try:
            with tarfile.open(archive) as tar:
                for member in tar:
                    # No link is ever made, so a name that stays inside is all that it takes.
                    if not (member.isfile() or member.isdir()):
                        raise Failure(f"{archive}: {member.name} is a link or a device, which no bundle has")
                    Bundle(root).path(member.name)
                    tar.extract(member, root, filter="data")
        except (tarfile.TarError, OSError, EOFError) as error:
            raise Failure(f"cannot unpack {archive}: {error}") from None
        found = next((each.parent for each in root.glob(f"*/{INDEX}") if not (root / INDEX).exists()), root)
        Bundle(archive).refuse(*Bundle(found).faults())
        found.rename(folder)
