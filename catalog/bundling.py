"""Makes a bundle from what an environment needs, and loads its images into a registry."""

import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.catalog import charts, crane, tools
from metalfleet.catalog.artifacts import BootFile, Chart, ChartFile, ImageList, Manifest, Rendering
from metalfleet.catalog.bundle import INDEX, Bundle
from metalfleet.catalog.cache import digest_of, whole_or_nothing
from metalfleet.catalog.downloads import Pinned, download, retrying, stopping
from metalfleet.catalog.images import Image, Registry, images_in_list, images_in_yaml
from metalfleet.catalog.programs import BUNDLED_PACKAGES, Program
from metalfleet.catalog.sources import Need

T = TypeVar("T")
File = Chart | Manifest | ImageList | BootFile | ChartFile | Program
_AT_ONCE = 4
_CONDA_FORGE = "https://conda.anaconda.org/conda-forge"


@dataclass(frozen=True)
class Route:
    """Proxy repositories to ask in place of upstream. Upstream's host name follows each as part of the path."""

    files: str | None = None
    images: str | None = None

    def url(self, url: str) -> str:
        scheme, _, rest = url.partition("://")
        if scheme == "oci":
            return f"oci://{self.images}/{rest}" if self.images else url
        return f"{self.files.rstrip('/')}/{rest}" if self.files else url

    def image(self, image: Image) -> Image:
        return Image.parse(f"{self.images}/{image}") if self.images else image


def files_of(needs: Iterable[Need]) -> list[File]:
    found: dict[str, File] = {}
    for need in (each for each in needs if isinstance(each, File)):
        if (other := found.setdefault(need.bundle_path, need)).url != need.url:
            raise Failure(f"{need.bundle_path} would come from both {other.url} and {need.url}; use one")
    return list(found.values())


def cached(file: File, route: Route) -> Path:
    """Download it into the cache."""
    if isinstance(file, Chart):
        retrying(lambda: charts.fetch(file, route.url))
    else:
        retrying(lambda: _pin(file).refresh(route.url(file.url)))
    return _pin(file).file


def _pin(file: File) -> Pinned:
    return charts.pin(file) if isinstance(file, Chart) else Pinned(file.url)


def at_hand(file: File, bundle: Bundle | None) -> Path | None:
    if bundle and file.bundle_path in bundle.files and not bundle.fault(file.bundle_path):
        return bundle.path(file.bundle_path)
    return _pin(file).file if _pin(file).is_intact else None


def images_of(
    needs: Iterable[Need], find: Callable[[File], Path | None]
) -> tuple[dict[Image, str], list[File]]:
    """Each image with what names it, and the files that name more but that `find` does not have."""
    images: dict[Image, str] = {}
    unread: list[File] = []
    for need in needs:
        if isinstance(need, Image):
            images.setdefault(need, "metalfleet")
        elif isinstance(need, Manifest | ImageList | Rendering):
            file = need.chart if isinstance(need, Rendering) else need
            if (path := find(file)) is None:
                unread.append(file)
                continue
            if isinstance(need, Rendering):
                named = charts.images_of(need, path)
            else:
                read = images_in_list if isinstance(need, ImageList) else images_in_yaml
                try:
                    named = read(path.read_text("utf-8-sig"))
                except (Failure, UnicodeError) as error:
                    raise Failure(f"{file.url}: {error}") from None
            images |= dict.fromkeys(named, file.bundle_path)
    return images, unread


def _each(
    items: Sequence[T], work: Callable[[T], object], name: Callable[[T], str]
) -> Iterator[tuple[T, object]]:
    """The items that were done, as they come in. One failure stops no other, and all are reported at the end."""
    failures = []
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        futures = [pool.submit(work, item) for item in items]
        for number, (item, future) in enumerate(zip(items, futures, strict=True), 1):
            try:
                result = future.result()
            except Failure as failure:
                failures.append(str(failure))
            else:
                say(f"[{number}/{len(items)}] {name(item)}")
                yield item, result
    finally:
        stopping.set()
        pool.shutdown(cancel_futures=True)
        stopping.clear()
    if failures:
        raise Failure("\n".join([*failures, "Run the command again to go on from here."]))


def create(
    folder: Path,
    needs: Collection[Need],
    *,
    skip: Callable[[Image], bool],
    route: Route,
    platform: str | None = None,
) -> Bundle:
    """Add to `folder` whatever it lacks or has damaged. Until that is done, nothing takes it for a bundle.

    :param skip: Whether the site has an image already.
    """
    bundle = Bundle(folder)
    if not (bundle.is_unfinished or (folder / INDEX).exists()) and any(folder.glob("[!.]*")):
        raise Failure(f"{folder} holds files that are not a bundle's; choose another folder")
    try:
        with FileLock(folder / ".lock", timeout=0):
            bundle.save(finished=False)
            _discard_damaged(bundle)
            files = files_of(needs)
            _add_files(bundle, [each for each in files if not isinstance(each, ChartFile)], route)
            _add_files(bundle, [each for each in files if isinstance(each, ChartFile)], route)
            _add_packages(bundle, route)
            images = images_of(needs, lambda file: bundle.path(file.bundle_path))[0]
            _add_images(bundle, [image for image in images if not skip(image)], route, platform)
            bundle.save(finished=True)
    except Timeout:
        raise Failure(f"another `metalfleet bundle create` is writing {folder}; wait for it") from None
    return bundle


def _discard_damaged(bundle: Bundle) -> None:
    for name in [name for name in bundle.files if bundle.fault(name)]:
        bundle.path(name).unlink(missing_ok=True)
        del bundle.files[name]
    for name, entry in list(bundle.images.items()):
        if not bundle.files.keys() >= set(entry["files"]):
            del bundle.images[name]
    # crane trusts any blob of the right size.
    for blob in bundle.path(crane.BLOBS).glob("sha256/*"):
        if f"{crane.BLOBS}/sha256/{blob.name}" not in bundle.files and digest_of(blob) != blob.name:
            blob.unlink()


def _add_files(bundle: Bundle, files: Sequence[File], route: Route) -> None:
    def fetch(file: File) -> None:
        target = bundle.path(file.bundle_path)
        if isinstance(file, BootFile | ChartFile):
            url = (
                file.url
                if isinstance(file, BootFile)
                else charts.url_of(file, bundle.path(file.chart.bundle_path))
            )
            # Too large to keep in the cache as well.
            retrying(lambda: download(route.url(url), target))
            return
        with whole_or_nothing(target) as scratch:
            shutil.copyfile(cached(file, route), scratch)

    wanted = [file for file in files if bundle.files.get(file.bundle_path, {}).get("source") != file.url]
    for file, _ in _each(wanted, fetch, lambda file: file.bundle_path):
        bundle.record(file.bundle_path, file.url)
        bundle.save(finished=False)
    archives = [
        bundle.path(name) for name in bundle.files if name.startswith("charts/") and name.endswith(".tgz")
    ]
    with whole_or_nothing(bundle.path("charts/index.yaml")) as scratch:
        scratch.write_text(charts.repository_index(archives))
    bundle.record("charts/index.yaml", "metalfleet")


def _add_packages(bundle: Bundle, route: Route) -> None:
    """The conda-forge packages for this sort of machine. They are one solution, so they replace the last."""
    packages = {
        f"{tools.PACKAGES}/{url.rpartition('/')[2]}": (url, digest)
        for url, digest in tools.solve(BUNDLED_PACKAGES, route.url(_CONDA_FORGE)).items()
    }

    def fetch(name: str) -> None:
        url, digest = packages[name]
        retrying(lambda: download(url, bundle.path(name)))
        if digest_of(bundle.path(name)) != digest:
            raise Failure(f"{url} does not have the checksum that its channel lists")

    for name, _ in _each([name for name in packages if name not in bundle.files], fetch, str):
        bundle.record(name, "conda-forge")
        bundle.save(finished=False)
    for name in [name for name in bundle.files if name.startswith(tools.PACKAGES) and name not in packages]:
        bundle.path(name).unlink()
        del bundle.files[name]


def _add_images(bundle: Bundle, images: Sequence[Image], route: Route, platform: str | None) -> None:
    wanted = [
        each for each in images if bundle.images.get(str(each), {"platform": ""})["platform"] != platform
    ]
    pull = partial(crane.pull, tools.crane(bundle)) if wanted else None
    for image, entry in _each(wanted, lambda each: pull and pull(route.image(each), bundle, platform), str):
        assert isinstance(entry, dict)
        for name in entry["files"]:
            bundle.files[name] = {"sha256": name.rpartition("/")[2], "source": "registry"}
        bundle.images[str(image)] = entry
        bundle.save(finished=False)
    places: dict[tuple[str, str], str] = {}
    for image in (each for each in images if each.tag):
        other = places.setdefault((image.path, str(image.tag)), str(image))
        if bundle.images[other]["descriptor"]["digest"] != bundle.images[str(image)]["descriptor"]["digest"]:
            raise Failure(f"{other} and {image} differ, but would have one name in the registry; use one")


def load(bundle: Bundle, registry: Registry) -> int:
    """Push every image. What the registry has already is not sent again."""
    bundle.refuse(*bundle.faults(crane.BLOBS))
    images, program = [Image.parse(name) for name in bundle.images], tools.crane(bundle)

    def push(image: Image) -> None:
        crane.push(program, image, bundle, registry)

    # The first alone, so that a wrong login is tried once and locks no account.
    for image in images[:1]:
        push(image)
    return len(list(_each(images, push, lambda image: str(registry.mirror(image)))))
