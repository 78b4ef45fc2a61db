"""A folder of local clusters, with a bundle and a Pulumi backend of its own."""

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from metalfleet.base.errors import Failure
from metalfleet.catalog import tools
from metalfleet.kube.objects import NODE
from metalfleet.sandbox import bundle, processes, programs
from metalfleet.sandbox.control_plane import ControlPlane
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.system import all_systems

PASSPHRASE = "sandbox"
"""Public, as the `dev` stack's encrypted values are in git. They guard only simulated machines."""
_MARKER = ".metalfleet-sandbox"


class Sandbox:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.bundle = self.folder / "bundle"

    def prepare(self, lag: float = 0) -> None:
        """Make the folder, and everything in it but the clusters.

        :param lag: Seconds before a simulated controller notices an edit.
        """
        self._refuse_foreign_folder()
        tools.install()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.chmod(0o700)
        (self.folder / _MARKER).touch()
        (self.folder / ".gitignore").write_text("*\n")
        (self.folder / "lag").write_text(str(lag))
        for name in ("state", "pulumi"):
            (self.folder / name).mkdir(exist_ok=True)
        programs.install(self.folder)
        bundle.write_all(self.bundle)
        exports = [f"export {key}={shlex.quote(value)}" for key, value in self._variables().items()]
        path = f'export PATH={shlex.quote(self._path())}:"$PATH"'
        (self.folder / "env").write_text("\n".join([*exports, path, ""]))

    def _refuse_foreign_folder(self) -> None:
        if self.folder.exists() and any(self.folder.iterdir()) and not (self.folder / _MARKER).exists():
            raise Failure(f"{self.folder} holds files that are not a sandbox's; choose another folder")

    def _path(self) -> str:
        return os.pathsep.join(
            map(str, (self.folder / "bin", Path(sys.executable).parent, tools.bin_folder()))
        )

    def _variables(self) -> dict[str, str]:
        return {
            "KUBECONFIG": str(self.cluster("mgmt").kubeconfig),
            "METALFLEET_STEPS": str(self.folder / "steps"),
            "PULUMI_HOME": str(self.folder / "pulumi"),
            "PULUMI_BACKEND_URL": f"file://{self.folder / 'state'}",
            "PULUMI_CONFIG_PASSPHRASE": PASSPHRASE,
            "PULUMI_SKIP_UPDATE_CHECK": "true",
        }

    def environment(self) -> dict[str, str]:
        """This process's environment, with Pulumi and kubectl pointed at the sandbox alone."""
        return {**os.environ, **self._variables(), "PATH": f"{self._path()}{os.pathsep}{os.environ['PATH']}"}

    def cluster(self, name: str) -> ControlPlane:
        return ControlPlane(self.folder, name)

    def clusters(self) -> list[ControlPlane]:
        return [self.cluster(file.stem) for file in sorted(self.folder.glob("*.kubeconfig"))]

    def start(
        self,
        name: str,
        *,
        simulate: bool = True,
        address: str = "127.0.0.1",
        port: int | None = None,
        names: Sequence[str] = ("localhost",),
        unsimulated: Sequence[str] = (),
    ) -> ControlPlane:
        """Start a cluster, or bring back one that exists.

        :param simulate: False for an API server alone, with no controller at all.
        :param names: What its certificate covers besides `address`, which must be a loopback one.
        :param unsimulated: Each `apiVersion/kind` that has a real controller. With any, webhooks are called.
        """
        assert address.startswith("127.")
        cluster = self.cluster(name)
        with FileLock(self.folder / f".{name}.lock"):
            if not cluster.kubeconfig.exists():
                cluster.create(address, port, names, unsimulated)
            cluster.start(simulate=simulate)
            if not cluster.api.get(NODE.ref(name)):
                simulator = Simulator(cluster)
                for system in all_systems():
                    for flavour, furnish in system.flavours.items():
                        if name.startswith(flavour):
                            furnish(simulator)
                labels = {"kubernetes.io/hostname": name, "node-role.kubernetes.io/control-plane": "true"}
                simulator.apply(NODE.new(name, labels=labels))
        return cluster

    def remove(self, name: str) -> None:
        cluster = self.cluster(name)
        cluster.stop()
        cluster.kubeconfig.unlink(missing_ok=True)
        shutil.rmtree(cluster.folder, ignore_errors=True)

    def down(self) -> None:
        """Stop every process and delete the folder, with the clusters and the stacks that were on them."""
        self._refuse_foreign_folder()
        processes.stop(self.folder)
        if self.folder.exists():
            shutil.rmtree(self.folder)
