"""`make bench-paths`: every other way in, at a usual size and at ten times that, each beside a peer."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.fleet import bare_cluster
from benchmarks.inventories import FORMATS, netbox_interfaces, servers, write_folder
from benchmarks.measuring import markdown_table, measure
from benchmarks.sites import SITES, STACK_FILE, Site, write_project, write_settings
from metalfleet.catalog import tools, versions
from metalfleet.components.cluster_api.kinds import CAPI_PROVIDER
from metalfleet.components.rancher.kinds import USER
from metalfleet.kube.apply.ownership import OWNER
from metalfleet.kube.client.polling import Pending, concurrently, until
from metalfleet.kube.objects import NAMESPACE
from metalfleet.sandbox.sandbox import Sandbox
from metalfleet.sandbox.systems import rancher

_PARSERS = {
    "csv": "import csv, sys; list(csv.DictReader(sys.stdin))",
    "json": "import json, sys; json.load(sys.stdin)",
    "xlsx": "import openpyxl; list(openpyxl.load_workbook('hosts.xlsx', read_only=True).active.values)",
    "yaml": "import sys, yaml; list(yaml.load_all(sys.stdin, yaml.CSafeLoader))",
}
_API = "from metalfleet.automation import Level, Stack; Stack('bench')"
_CHANGED, _NOT_READY = 3, 4


class Timing(NamedTuple):
    path: str
    seconds: float
    peer: str = ""
    peers_seconds: float = 0


class Shell:
    def __init__(self, folder: Path, environment: Mapping[str, str] | None = None) -> None:
        path = os.pathsep.join(
            map(str, (Path(sys.executable).parent, tools.bin_folder(), os.environ["PATH"]))
        )
        self.folder, self.environment = folder, environment or {**os.environ, "PATH": path}

    def time(self, *command: str, success: Sequence[int] = (0,), runs: int = 3) -> float:
        """The best of a few runs."""
        return min(measure(command, self.folder, self.environment, success).seconds for _ in range(runs))

    def output(self, *command: str) -> str:
        return subprocess.check_output(command, cwd=self.folder, env=self.environment, text=True)


def start_up(folder: Path, size: int) -> Iterator[Timing]:
    shell = Shell(folder)
    yield Timing(
        "`--help`", shell.time("metalfleet", "--help"), "pulumi --help", shell.time("pulumi", "--help")
    )


def inventories(folder: Path, size: int) -> Iterator[Timing]:
    shell, hosts = Shell(folder), servers(size)
    (folder / "interfaces.csv").write_text(netbox_interfaces(hosts))
    for name, (extension, write) in FORMATS.items():
        file, content = folder / f"hosts.{extension}", write(hosts)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        options = ["--bmc-scheme=redfish-virtualmedia", *["--interfaces=interfaces.csv"] * (name == "NetBox")]
        yield Timing(
            f"`inventory`, {name}",
            shell.time("metalfleet", "inventory", file.name, *options),
            f"Python's {extension} parser",
            shell.time("python", "-c", _PARSERS[extension].replace("sys.stdin", f"open({file.name!r})")),
        )
    write_folder(folder / "racks", hosts)
    each_file = (
        "import glob, yaml; [list(yaml.load_all(open(f), yaml.CSafeLoader)) for f in glob.glob('racks/*')]"
    )
    yield Timing(
        "`inventory`, a folder of manifests",
        shell.time("metalfleet", "inventory", "racks"),
        "Python's yaml parser",
        shell.time("python", "-c", each_file),
    )


def offline(site: Site, folder: Path, size: int) -> Iterator[Timing]:
    shell, clusters = Shell(folder), {"clusters": {"mgmt": {"kubeconfig": "mgmt.kubeconfig"}}}
    write_settings(folder, clusters | site.write(folder, size, False))
    for words in (
        "init --quiet",
        "add .",
        "-c user.name=bench -c user.email=bench commit --quiet --message=base",
    ):
        shell.output("git", *words.split())
    write_settings(folder, clusters | site.write(folder, size, True))
    seconds = {
        **{name: shell.time("metalfleet", name, STACK_FILE) for name in ("check", "render", "graph")},
        "review --base": shell.time("metalfleet", "review", "--base=HEAD", success=[_CHANGED]),
    }
    (folder / "chart/templates").mkdir(parents=True)
    (folder / "chart/Chart.yaml").write_text("{apiVersion: v2, name: bench, version: 1.0.0}")
    documents = shell.output("metalfleet", "render", STACK_FILE).split("\n---\n")
    for start in range(0, len(documents), 1000):  # Helm takes no file of over 5 MiB.
        (folder / f"chart/templates/{start}.yaml").write_text("\n---\n".join(documents[start : start + 1000]))
    helm = shell.time("helm", "template", "chart")
    return (Timing(f"`{name}`", each, "helm template", helm) for name, each in seconds.items())


def live(site: Site, folder: Path, size: int) -> Iterator[Timing]:
    sandbox = Sandbox(folder / "sandbox")
    sandbox.prepare()
    try:
        cluster = bare_cluster(sandbox) if site is SITES["hosts"] else sandbox.start("mgmt")
        where = {"bundle": str(sandbox.bundle), "clusters": {"mgmt": {"kubeconfig": str(cluster.kubeconfig)}}}
        shell = Shell(folder, sandbox.environment())
        write_project(folder)
        shell.output("pulumi", "stack", "init", "bench")

        def edit(edited: bool) -> None:
            write_settings(folder, where | site.write(folder, size, edited))

        edit(False)
        yield Timing("first `pulumi up`", shell.time("pulumi", "up", "--yes", "--skip-preview", runs=1))
        edit(True)
        previews = {
            "`pulumi preview`": shell.time("pulumi", "preview"),
            "`review`": shell.time("metalfleet", "review", success=[_CHANGED]),
            "`Stack.preview`": shell.time("python", "-c", f"{_API}.preview()"),
        }
        status = shell.time("metalfleet", "status", success=[0, _NOT_READY])
        applies = {"`pulumi up`": shell.time("pulumi", "up", "--yes", "--skip-preview", runs=1)}
        edit(False)
        applies["`Stack.up`"] = shell.time("python", "-c", f"{_API}.up(stop_at=Level.REFUSED)", runs=1)

        # Rancher's objects are in the virtual cluster, whose name comes last.
        kubectl = ("kubectl", f"--kubeconfig={sandbox.clusters()[-1].kubeconfig}")
        get = (*kubectl, "get", site.kinds, "--all-namespaces", f"--selector={OWNER}", "--output=json")
        yield Timing("`status`", status, "kubectl get", shell.time(*get))
        (folder / "objects.json").write_text(shell.output(*get))
        for verb, ours in (("diff", previews), ("apply", applies)):
            flags = ("--server-side", "--force-conflicts", "--filename=objects.json")
            theirs = shell.time(*kubectl, verb, *flags, success=[0, int(verb == "diff")], runs=1)
            yield from (Timing(name, each, f"kubectl {verb}", theirs) for name, each in ours.items())
    finally:
        sandbox.down()


def first_preview(site: Site, folder: Path, size: int) -> Iterator[Timing]:
    """For clusters that are too many to start. Their manager is real, and has a simulated Rancher and Turtles."""
    sandbox = Sandbox(folder / "sandbox")
    sandbox.prepare()
    try:
        manager = sandbox.start("capi")
        manager.api.apply(NAMESPACE.new("cattle-system"))
        manager.api.apply(rancher.server(versions.RANCHER))

        def has_turtles() -> None:
            if not manager.api.serves(CAPI_PROVIDER):
                raise Pending("it is starting")

        until("Turtles", 120, has_turtles)
        shell = Shell(folder, sandbox.environment())
        write_project(folder)
        shell.output("pulumi", "stack", "init", "bench")
        where = {"clusters": {"mgmt": {"kubeconfig": str(manager.kubeconfig)}}}
        write_settings(folder, where | site.write(folder, size, False))
        seconds = {
            "`pulumi preview`": shell.time("pulumi", "preview", runs=1),
            "`review`": shell.time("metalfleet", "review", success=[_CHANGED], runs=1),
            "`Stack.preview`": shell.time("python", "-c", f"{_API}.preview()", runs=1),
        }
        (folder / "__main__.py").write_text("")
        empty = shell.time("pulumi", "preview")
        yield from (Timing(name, each, "an empty Pulumi program", empty) for name, each in seconds.items())
    finally:
        sandbox.down()


def restore(folder: Path, size: int) -> Iterator[Timing]:
    """A Rancher with so many users that are newer than its backup."""
    sandbox = Sandbox(folder / "sandbox")
    sandbox.prepare()
    try:
        cluster, shell = sandbox.start("mgmt"), Shell(folder, sandbox.environment())
        where = {"bundle": str(sandbox.bundle), "clusters": {"mgmt": {"kubeconfig": str(cluster.kubeconfig)}}}
        backup: dict[str, object] = {
            "s3": {"endpoint": "s3.invalid", "bucket": "b"},
            "encryptionKey": "x" * 32,
        }
        server = {
            "hostname": "rancher.invalid",
            "verifyUrl": False,
            "bootstrapPassword": "x" * 12,
            "backup": backup,
        }
        write_project(folder)
        shell.output("pulumi", "stack", "init", "bench")
        write_settings(folder, where | {"rancher": {"server": server}})
        shell.output("pulumi", "up", "--yes", "--skip-preview")
        concurrently(cluster.api.apply, [USER.new(f"u-{n}", username=f"user-{n}") for n in range(size)])
        get = shell.time("kubectl", f"--kubeconfig={cluster.kubeconfig}", "get", "users", "--output=json")
        yield Timing("`status` with backups", shell.time("metalfleet", "status"), "kubectl get", get)
        yield Timing("`review` with no edit", shell.time("metalfleet", "review"), "kubectl get", get)
        backup["restore"] = {"file": next((sandbox.folder / "s3" / "b").iterdir()).name}
        write_settings(folder, where | {"rancher": {"server": server}})
        review = shell.time("metalfleet", "review", success=[_CHANGED])
        yield Timing("`review` of a restore", review, "kubectl get", get)
    finally:
        sandbox.down()


CASES: dict[str, tuple[Callable[[Path, int], Iterator[Timing]], int]] = {
    "start-up": (start_up, 0),
    "inventories": (inventories, 1000),
    "users-to-prune": (restore, 300),
    **{name: (partial(offline, site), site.usual) for name, site in SITES.items()},
    **{f"live-{name}": (partial(live, site), site.usual) for name, site in SITES.items() if site.kinds},
    "live-workload-clusters": (partial(first_preview, SITES["workload-clusters"]), 10),
}


def _cell(timing: Timing) -> str:
    ratio = f" ({timing.peers_seconds / timing.seconds:.2g}x)" if timing.peer else ""
    return f"{timing.seconds:.2f} s{ratio}"


def rows(name: str) -> Iterator[list[str]]:
    case, usual = CASES[name]
    runs = []
    for size in dict.fromkeys((usual, 10 * usual)):
        with tempfile.TemporaryDirectory() as folder:
            runs.append(list(case(Path(folder), size)))
    what = f"{usual:,} {name.removeprefix('live-').replace('inventories', 'hosts')}" if usual else ""
    for small, large in zip(runs[0], runs[-1], strict=True):
        yield [small.path, what, _cell(small), _cell(large) if usual else "", small.peer]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    found = []
    for name in parser.parse_args().cases:
        for row in rows(name):
            print(*row, sep="\t", file=sys.stderr, flush=True)
            found.append(row)
    print(markdown_table(["Path", "Usual size", "Time", "At ten times that", "Peer"], found))


if __name__ == "__main__":
    main()
