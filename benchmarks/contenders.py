"""Five ways to put the same hosts and Secrets on a cluster, each with its default settings."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import yaml

from benchmarks import sites
from metalfleet.catalog import tools
from metalfleet.components.bare_metal.host_list import HostList
from metalfleet.components.bare_metal.hosts.objects import host_objects
from metalfleet.kube.apply.packed import unpack
from metalfleet.kube.objects import Object
from metalfleet.kube.resources.packing import pack

Command = Sequence[str] | None
NAMESPACE = "metal3"


class Contender:
    """A command is None where the tool has no such operation."""

    name: str
    prepare: Sequence[Sequence[str]] = ()
    create: Command
    preview: Command
    update: Command
    refresh: Command = None
    remove: Command

    def __init__(self, folder: Path, kubeconfig: Path) -> None:
        self.folder, self.kubeconfig = folder, kubeconfig

    def describe(self, size: int, *, edited: bool) -> None:
        """Write the tool's input. It is not timed."""
        inventory = self.folder / sites.hosts(self.folder, size, edited)["bareMetal"]["hosts"]
        hosts = HostList.model_validate({"hosts": str(inventory)}).hosts
        objects = [obj for host in hosts for obj in host_objects(host, NAMESPACE, movable=False)]
        self.write(unpack(*pack(objects)))

    def write(self, objects: list[Object]) -> None:
        raise NotImplementedError

    def state_files(self) -> list[Path]:
        return []


class _Pulumi(Contender):
    prepare = (("pulumi", "stack", "init", "bench"),)
    create = update = ("pulumi", "up", "--yes")
    preview = ("pulumi", "preview")
    refresh = ("pulumi", "refresh", "--yes")
    remove = ("pulumi", "destroy", "--yes")

    def state_files(self) -> list[Path]:
        return list(self.folder.glob(".pulumi/stacks/*/bench.json"))


class Metalfleet(_Pulumi):
    name = "metalfleet"

    def describe(self, size: int, *, edited: bool) -> None:
        sites.write_project(self.folder)
        clusters = {"clusters": {"bench": {"kubeconfig": str(self.kubeconfig)}}}
        sites.write_settings(self.folder, clusters | sites.hosts(self.folder, size, edited))


class PlainPulumi(_Pulumi):
    name = "pulumi"

    def write(self, objects: list[Object]) -> None:
        (self.folder / "objects.json").write_text(json.dumps(objects))
        sites.write_project(self.folder, Path(__file__).with_name("plain_pulumi.py"))


class OpenTofu(Contender):
    name = "opentofu"

    def __init__(self, folder: Path, kubeconfig: Path) -> None:
        super().__init__(folder, kubeconfig)
        prefix = tools.conda_prefix("opentofu", "terraform-provider-kubernetes")
        tofu = str(prefix / "bin/tofu")
        self.prepare = ((tofu, "init", f"-plugin-dir={prefix / 'plugins'}"),)
        self.create = self.update = (tofu, "apply", "-auto-approve")
        self.preview = (tofu, "plan")
        self.refresh = (tofu, "apply", "-refresh-only", "-auto-approve")
        self.remove = (tofu, "destroy", "-auto-approve")

    def write(self, objects: list[Object]) -> None:
        for kind in ("Secret", "BareMetalHost"):
            named = {obj["metadata"]["name"]: obj for obj in objects if obj["kind"] == kind}
            (self.folder / f"{kind}.json").write_text(json.dumps(named))
        shutil.copy(Path(__file__).with_name("main.tf"), self.folder)

    def state_files(self) -> list[Path]:
        return [self.folder / "terraform.tfstate"]


class Helm(Contender):
    name = "helm"
    create = ("helm", "install", "bench", "chart")
    update = ("helm", "upgrade", "bench", "chart")
    preview = (*update, "--dry-run=server")
    remove = ("helm", "uninstall", "bench")

    def write(self, objects: list[Object]) -> None:
        (self.folder / "chart/templates").mkdir(parents=True, exist_ok=True)
        (self.folder / "chart/Chart.yaml").write_text("{apiVersion: v2, name: bench, version: 1.0.0}")
        (self.folder / "chart/templates/objects.yaml").write_text(
            yaml.dump_all(objects, Dumper=yaml.CSafeDumper)
        )


class Kubectl(Contender):
    name = "kubectl"
    create = update = ("kubectl", "apply", "--server-side", "-f", "objects.yaml")
    preview = ("kubectl", "diff", "--server-side", "-f", "objects.yaml")
    # Its wait would ask after five objects a second, all of them gone by then.
    remove = ("kubectl", "delete", "--wait=false", "-f", "objects.yaml")

    def write(self, objects: list[Object]) -> None:
        (self.folder / "objects.yaml").write_text(yaml.dump_all(objects, Dumper=yaml.CSafeDumper))


CONTENDERS = {each.name: each for each in (Metalfleet, PlainPulumi, OpenTofu, Helm, Kubectl)}
