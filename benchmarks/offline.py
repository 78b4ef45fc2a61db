"""The commands that ask no cluster."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.inventories import FORMATS, netbox_interfaces, servers, write_folder
from benchmarks.measuring import Shell, Timing
from benchmarks.sites import CHANGED, STACK_FILE, Site, write_settings

_PARSERS = {
    "csv": "import csv, sys; list(csv.DictReader(sys.stdin))",
    "json": "import json, sys; json.load(sys.stdin)",
    "xlsx": "import openpyxl; list(openpyxl.load_workbook('hosts.xlsx', read_only=True).active.values)",
    "yaml": "import sys, yaml; list(yaml.load_all(sys.stdin, yaml.CSafeLoader))",
}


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
    shell.commit_all()
    write_settings(folder, clusters | site.write(folder, size, True))
    seconds = {
        **{name: shell.time("metalfleet", name, STACK_FILE) for name in ("check", "render", "graph")},
        "review --base": shell.time("metalfleet", "review", "--base=HEAD", success=[CHANGED]),
    }
    (folder / "chart/templates").mkdir(parents=True)
    (folder / "chart/Chart.yaml").write_text("{apiVersion: v2, name: bench, version: 1.0.0}")
    # Braces are cloud-init's.
    documents = shell.output("metalfleet", "render", STACK_FILE).replace("{{", '{{"{{"}}').split("\n---\n")
    for start in range(0, len(documents), 1000):  # Helm takes no file of over 5 MiB.
        (folder / f"chart/templates/{start}.yaml").write_text("\n---\n".join(documents[start : start + 1000]))
    helm = shell.time("helm", "template", "chart")
    return (Timing(f"`{name}`", each, "helm template", helm) for name, each in seconds.items())
