"""The temporary cluster: making it, furnishing it and getting rid of it."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from metalfleet.base.consequence import abbreviate
from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.components.cluster_api import kinds, providers
from metalfleet.components.cluster_api.providers import Provider, ProviderLifecycle
from metalfleet.components.common.cert_manager import CERTIFICATE
from metalfleet.components.self_managed_rancher.pivot.pivot_cluster import PivotCluster, staged
from metalfleet.components.self_managed_rancher.pivot.plan import Plan
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.resources.step_workspace import StepWorkspace, find_program

_OUR_LABEL = "metalfleet.io/temporary"
_HOST_OPERATOR = "operator"
SETS = (
    "registry",
    _HOST_OPERATOR,
    "core",
    "providers",
    "ironic-operator",
    "ironic-secrets",
    "ironic",
    "hosts",
    "cluster",
)
"""Every set that may be written to it, in order."""


class BootstrapCluster:
    def __init__(self, plan: Plan, workspace: StepWorkspace) -> None:
        self.plan, self.workspace = plan, workspace
        self.settings = plan.temporary
        # The owner is random and known only to this stack, so a kind cluster of this name is ours.
        self.name = f"metalfleet-{plan.name}-{workspace.owner[:8]}"
        self._half_made = workspace.folder / "kind-is-starting"
        self._here = workspace.folder / "runs-here"
        self._in_use = workspace.folder / "temporary-uid"

    def _side(self, kubeconfig: str, context: str | None = None) -> PivotCluster:
        return PivotCluster("temporary", kubeconfig, context, self.workspace.owner, self.plan.timeout)

    def _kind(self, verb: str, noun: str, *flags: str, stdin: str = "") -> str:
        network = self.settings.get("dockerNetwork")
        env = {"KIND_EXPERIMENTAL_DOCKER_NETWORK": network} if network else None
        return self.workspace.run("kind", verb, noun, f"--name={self.name}", *flags, stdin=stdin, env=env)

    def find(self) -> PivotCluster | None:
        if kubeconfig := self.settings.get("kubeconfig"):
            return self._side(kubeconfig, self.settings.get("context"))
        if self._half_made.exists():
            self._kind("delete", "cluster")
            self._half_made.unlink()
        if self.name not in self.workspace.run("kind", "get", "clusters").split():
            return None
        return self._side(self._kind("get", "kubeconfig"))

    def require(self) -> PivotCluster:
        if found := self.find():
            return found
        raise Failure(
            f"this machine has no kind cluster {self.name}, which holds the Cluster API objects; "
            "run again on the machine that began this"
        )

    def ensure(self) -> PivotCluster:
        # Better to miss one now than after the machines have been made.
        for program in ("helm", "clusterctl"):
            find_program(program)
        if found := self.find():
            return found
        self.note_machine()
        say(f"starting kind cluster {self.name}")
        node = {"role": "control-plane", "extraMounts": [*self.settings["mounts"], *self._trust()]}
        config = json.dumps({"apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster", "nodes": [node]})
        # Only this mark tells a cluster that never started from one that is down and holds our Machines.
        self._half_made.touch()
        self._kind(
            "create", "cluster", "--config=-", f"--image={self.settings['image']}", "--wait=5m", stdin=config
        )
        self._half_made.unlink()
        return self.require()

    def _trust(self) -> list[dict[str, Any]]:
        """A mount that gives containerd the registry's CA."""
        folder = self.workspace.folder / "certs.d"
        for host, ca in self.settings.get("trust", {}).items():
            (folder / host).mkdir(parents=True, exist_ok=True)
            (folder / host / "ca.crt").write_text(ca)
        mount = {"hostPath": str(folder), "containerPath": "/etc/containerd/certs.d", "readOnly": True}
        return [mount] if "trust" in self.settings else []

    def remember(self, side: PivotCluster) -> None:
        """Note that machines may now depend on this very cluster."""
        self._in_use.write_text(side.uid)

    def require_same_machine(self, side: PivotCluster | None) -> None:
        """Going on without the cluster that an earlier run used would orphan its machines, or overwrite them."""
        if self._in_use.exists() and self._in_use.read_text() != (side and side.uid):
            raise Failure(
                "bootstrap: an earlier run began on another temporary cluster, which holds its machines. Put "
                "the settings back and run `pulumi up`; or, if that cluster is lost, remove its machines by hand "
                f"and delete {self._in_use}"
            )
        if side is None and not self._here.exists():
            raise Failure(
                "bootstrap: an earlier run began on another machine, whose kind cluster may hold machines. Run "
                f"there; or, if that is lost, remove any machines by hand and create the file {self._here}"
            )

    def note_machine(self) -> None:
        self._here.touch()

    def install_providers(self, side: PivotCluster, wanted: Sequence[Provider]) -> None:
        """Install cert-manager, the operators and the providers."""
        api = side.api
        if inventory := [each["metadata"]["name"] for each in api.list(kinds.INVENTORY, metadata_only=True)]:
            # https://github.com/kubernetes-sigs/cluster-api-operator/issues/311
            raise Failure(
                f"bootstrap.kubeconfig: `clusterctl init` installed {abbreviate(inventory)} there, and clusterctl "
                "cannot move from such a cluster to Turtles; use a cluster without Cluster API, or kind"
            )
        if api.serves(kinds.CAPI_PROVIDER):
            raise Failure(
                "bootstrap.kubeconfig: Turtles runs there, and a second operator would fight it; use kind"
            )
        if self.plan.registry["members"]:
            side.apply(self.plan.registry)
        for chart, installs in zip(
            self.plan.charts, (CERTIFICATE, providers.OPERATOR_KINDS["core"]), strict=True
        ):
            self._helm(side, chart, present=api.serves(installs))
        # The Metal3 provider exits unless it can watch hosts.
        for objects in self.plan.sets:
            if objects["name"] == _HOST_OPERATOR:
                side.apply(objects)
        for name, some_of_them in (("core", wanted[:1]), ("providers", wanted[1:])):
            side.apply(staged(name, providers.members(some_of_them, turtles=False), ProviderLifecycle))

    def apply_sets(self, side: PivotCluster) -> None:
        """Those that `install_providers` has left."""
        for objects in self.plan.sets:
            if objects["name"] != _HOST_OPERATOR:
                say(f"applying the {objects['name']} set to {side}")
                side.apply(objects)

    def _helm(self, side: PivotCluster, chart: Mapping[str, Any], *, present: bool) -> None:
        records = history(side.api, chart["namespace"], chart["name"])
        unfinished = (
            bool(records)
            and records[-1].status != "deployed"
            and _OUR_LABEL in records[-1].secret["metadata"]["labels"]
        )
        # Helm writes a chart's CRDs before its record, so a killed install can pass for a whole one.
        begun = self.workspace.folder / f"installing-{chart['name']}-on-{side.uid}"
        if present and not unfinished and not begun.exists():
            return
        begun.touch()
        if unfinished:
            # Helm refuses to touch a release that a killed run left pending.
            records[-1].rewrite(side.api, {"info": {"status": "failed"}})
        say(f"installing {chart['name']} on {side}")
        flags = {
            "kubeconfig": self.workspace.file(side.kubeconfig),
            "kube-context": side.context,
            "namespace": chart["namespace"],
            "repo": chart["repository"],
            "version": chart["version"],
            "timeout": f"{side.timeout}s",
            "labels": f"{_OUR_LABEL}=true",
        }
        arguments = [
            chart["name"],
            chart["location"],
            *(f"--{key}={value}" for key, value in flags.items() if value),
        ]
        options = ["--install", "--create-namespace", "--wait", "--values=-"]
        self.workspace.run("helm", "upgrade", *options, *arguments, stdin=json.dumps(chart["values"]))
        begun.unlink()

    def discard(self, side: PivotCluster) -> None:
        """Delete it if it is ours. Otherwise take out the providers, with their credentials."""
        self._in_use.unlink(missing_ok=True)
        if not self.settings.get("kubeconfig"):
            say(f"deleting kind cluster {self.name}")
            self._kind("delete", "cluster")
            return
        side.forget("cluster")
        others = side.api.list(kinds.CLUSTER, metadata_only=True)
        for name in reversed(SETS[:-1]):
            if others and name in ("registry", "core", "providers"):
                say(f"the {name} set stays on {side}, which has other Clusters now")
            else:
                side.remove(name)
