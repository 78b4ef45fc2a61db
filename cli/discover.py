"""`metalfleet discover`"""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from metalfleet.automation import discovery
from metalfleet.automation.project import ensure_project
from metalfleet.base.consequence import abbreviate
from metalfleet.base.errors import Failure
from metalfleet.cli.pairs import pair
from metalfleet.cli.table import columns
from metalfleet.stacks.discovery.estate import discover
from metalfleet.stacks.discovery.survey import Data, Remark
from metalfleet.stacks.project_file import Project

_NAMED = 10


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It changes no cluster, and neither prints nor writes a secret."
    parser.add_argument(
        "clusters", nargs="+", type=pair, metavar="CLUSTER=KUBECONFIG", help="call each as its Rancher does"
    )
    parser.add_argument(
        "--context",
        action="append",
        type=pair,
        default=[],
        metavar="CLUSTER=NAME",
        help="if its file has several",
    )
    parser.add_argument("--stack", default="prod", help="the new stack's name; default: prod")
    parser.add_argument(
        "--into", type=Path, default=Path(), metavar="DIR", help="the project; default: this folder"
    )
    parser.add_argument("--with-changes", action="store_true", help="also take what adoption would change")
    parser.add_argument(
        "--all", action="store_true", help=f"name everything in the lists, not {_NAMED} of each"
    )


def _clusters(options: argparse.Namespace) -> dict[str, Data]:
    clusters: dict[str, Data] = {}
    for name, file in options.clusters:
        if name in clusters or not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?", name):
            raise Failure(
                f"{name!r} is given twice or is no cluster's name; use up to 40 of a-z, 0-9 and '-'"
            )
        if not (path := Path(file).expanduser()).is_file():
            raise Failure(f"cluster {name}: its kubeconfig is no file; give the path of one")
        clusters[name] = {"kubeconfig": os.path.abspath(path)}  # noqa: PTH100
    for name, context in options.context:
        if name not in clusters:
            raise Failure(f"--context names {name}, which is not among the clusters")
        clusters[name]["context"] = context
    return clusters


def _portable(file: str, project: Path) -> str:
    for base, prefix in ((project.resolve(), ""), (Path.home(), "~/")):
        if Path(file).is_relative_to(base):
            return f"{prefix}{Path(file).relative_to(base)}"
    return file


def run(options: argparse.Namespace) -> int:
    if not re.fullmatch(r"\w[\w.-]*", options.stack, re.ASCII):
        raise Failure(f"{options.stack!r} is not a stack's name; use letters, digits, '-', '_' and '.'")
    clusters, file = _clusters(options), Project.at(options.into).stack_file(options.stack)
    discovery.require_new(file)
    estate = discover(clusters, with_changes=options.with_changes)
    _list("Left out:", estate.left, options.all)
    _list("Adopted, with a note:", estate.notes, options.all)
    if not estate.components:
        raise Failure("found nothing to adopt, so no file was written")
    named = {
        name: each | {"kubeconfig": _portable(each["kubeconfig"], options.into)}
        for name, each in clusters.items()
    }
    discovery.save(texts := discovery.files_of(estate, named, file))
    ensure_project(options.into)
    rows = [
        (f"  {key}", each["name"], _counts(each))
        for key, found in estate.components.items()
        for each in found
    ]
    print("Adopted:", columns(rows), f"Wrote {', '.join(map(str, texts))}.", sep="\n")
    if mistakes := discovery.mistakes_in(file):
        print("These need an edit first:", *mistakes, sep="\n  ", file=sys.stderr)
        return 1
    print(f"Next: metalfleet review {options.stack}")
    return 0


def _counts(settings: Data) -> str:
    everything = settings | settings.get("content", {})
    return ", ".join(f"{key}: {len(value)}" for key, value in everything.items() if isinstance(value, list))


def _list(title: str, remarks: Sequence[Remark], is_whole: bool) -> None:
    grouped: dict[tuple[str, str], list[str]] = {}
    for each in remarks:
        grouped.setdefault((each.cluster, each.text), []).append(each.subject)
    rows = [
        (f"  {cluster}: {abbreviate(names, len(names) if is_whole else _NAMED)}: {text}",)
        for (cluster, text), names in grouped.items()
    ]
    if rows:
        print(title, columns(rows), sep="\n")
