"""`metalfleet bundle`"""

import argparse
import getpass
import json
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.catalog import bundling
from metalfleet.catalog.artifacts import BootFile, Chart, ChartFile, ImageList, Manifest
from metalfleet.catalog.bundle import Bundle, unpack
from metalfleet.catalog.programs import BUNDLED_PACKAGES, PULUMI, Program
from metalfleet.cli.options import add_stack, is_stack_name, stack_file
from metalfleet.stacks import air_gap
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.settings_file import environment_of

_ACTIONS = {
    "list": "print everything that a stack file needs from upstream",
    "create": "download all of it into the bundle's folder, or finish or repair that",
    "verify": "find a file that is missing or was altered",
    "load": "push the bundle's images to the stack file's registry",
    "unpack": "unpack a tar file of a bundle, and verify it",
}
_KINDS = {
    Chart: "chart",
    Manifest: "manifest",
    ImageList: "image-list",
    BootFile: "boot-file",
    ChartFile: "chart-file",
}


def arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    each = {name: actions.add_parser(name, help=text, description=text) for name, text in _ACTIONS.items()}
    for name in ("list", "create", "verify", "load"):
        what = ", or just a bundle's folder" * (name == "verify")
        add_stack(each[name], what)
        each[name].add_argument("--folder", type=Path, help="in place of the file's metalfleet:bundle")
    for name in ("list", "create"):
        each[name].add_argument(
            "--files-from", metavar="URL", help="ask for https://HOST/PATH at URL/HOST/PATH"
        )
        each[name].add_argument("--images-from", metavar="REGISTRY", help="pull IMAGE as REGISTRY/IMAGE")
    each["list"].add_argument("--fetch", action="store_true", help="download the files that name more images")
    each["list"].add_argument("--json", action="store_true")
    each["create"].add_argument("--platform", help="of the images, such as linux/amd64; by default, all")
    each["load"].add_argument(
        "--username",
        help="who may push; the password is read from standard input. By default, `docker login`",
    )
    each["unpack"].add_argument("archive", type=Path, metavar="ARCHIVE")
    each["unpack"].add_argument("folder", type=Path, metavar="FOLDER", help="a new folder")


def run(options: argparse.Namespace) -> int:
    try:
        if options.action == "unpack":
            unpack(options.archive, options.folder)
            print(_summary(Bundle(options.folder)))
        elif options.action == "verify" and _is_folder(options.stack):
            _verify(options, None, Bundle(Path(options.stack)))
        else:
            options.file = stack_file(options.stack)
            environment = environment_of(options.file)
            bundle = Bundle(options.folder or environment.base / (environment.bundle or "bundle"))
            action = {"list": _list, "create": _create, "verify": _verify, "load": _load}[options.action]
            action(options, environment, bundle)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Failure(
            f"{error.filename or 'the bundle'}: {error.strerror}; mend that and run again"
        ) from None
    return 0


def _is_folder(given: str | None) -> bool:
    """A stack may have a folder of its own name beside it, for its inventories."""
    return given is not None and Path(given).is_dir() and not is_stack_name(given)


def _summary(bundle: Bundle) -> str:
    size = sum(bundle.path(name).stat().st_size for name in bundle.files)
    return f"{bundle.folder} is complete: {len(bundle.files)} files, {len(bundle.images)} images, {size >> 20} MiB"


def _kind(file: bundling.File) -> str:
    if isinstance(file, Program):
        return "plugin" if file.is_plugin else "program"
    return _KINDS[type(file)]


def _list(options: argparse.Namespace, environment: Environment, bundle: Bundle) -> None:
    sources, route = air_gap.needs(environment), bundling.Route(options.files_from, options.images_from)
    find = (
        partial(bundling.cached, route=route) if options.fetch else partial(bundling.at_hand, bundle=bundle)
    )
    images, unread = bundling.images_of(sources.needs, find)
    rows = [
        (
            _kind(file),
            f"{getattr(file, 'name', '')} {getattr(file, 'version', '')}".strip() or file.bundle_path,
            file.url,
        )
        for file in bundling.files_of(sources.needs)
    ]
    rows += [("program", spec.replace("==", ""), "conda-forge") for spec in BUNDLED_PACKAGES]
    rows += [("image", str(each), by) for each, by in images.items() if not sources.is_inside(each.registry)]
    if options.json:
        keys = ("kind", "name", "source")
        print(json.dumps([dict(zip(keys, row, strict=True)) for row in sorted(rows)], indent=1))
    else:
        print(*(f"{kind:<10}  {name:<44}  {source}" for kind, name, source in sorted(rows)), sep="\n")
    if unread:
        names = ", ".join(dict.fromkeys(each.bundle_path for each in unread))
        print(f"More images are named in {names}; pass --fetch to list those too.", file=sys.stderr)


def _create(options: argparse.Namespace, environment: Environment, bundle: Bundle) -> None:
    sources = air_gap.needs(environment)
    made = bundling.create(
        bundle.folder,
        sources.needs,
        skip=lambda image: sources.is_inside(image.registry),
        route=bundling.Route(options.files_from, options.images_from),
        platform=options.platform,
    )
    print(_summary(made))


def _verify(options: argparse.Namespace, environment: Environment | None, bundle: Bundle) -> None:
    bundle.refuse(*bundle.faults())
    if environment:
        sources = air_gap.needs(environment)
        # Any supported Pulumi will do, and a bundle may have an earlier one.
        files = [file.bundle_path for file in bundling.files_of(sources.needs) if file != PULUMI]
        images = bundling.images_of(sources.needs, partial(bundling.at_hand, bundle=bundle))[0]
        names = [*files, *(str(each) for each in images if not sources.is_inside(each.registry))]
        absent = [name for name in names if name not in bundle.files and name not in bundle.images]
        bundle.refuse(*(f"{options.file} needs {name}" for name in absent))
    print(_summary(bundle))


def _load(options: argparse.Namespace, environment: Environment, bundle: Bundle) -> None:
    if environment.registry is None:
        raise Failure(f"{options.file} names no registry to load into; set metalfleet:registry.host")
    # The stack's own login is for pulling. It goes to every cluster, so it should not be able to push.
    registry = replace(environment.registry.to_registry(), username=options.username, password=None)
    if options.username:
        password = getpass.getpass() if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
        if not password:
            raise Failure(f"--username needs the password of {options.username} on standard input")
        registry = replace(registry, password=SecretStr(password))
    print(f"{registry.host} has the bundle's {bundling.load(bundle, registry)} images")
