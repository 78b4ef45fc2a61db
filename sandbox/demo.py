"""Starts a sandbox for a person: the clusters that a stack needs, and `pulumi up` on it."""

import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from metalfleet.base.consequence import abbreviate
from metalfleet.base.errors import Failure
from metalfleet.components.common.metal3 import phase
from metalfleet.components.harvester_mcm.kinds import VM
from metalfleet.components.ocm_fleet.kinds import SPOKE
from metalfleet.components.rancher.kinds import PROVISIONING_CLUSTER
from metalfleet.kube.client.polling import concurrently
from metalfleet.kube.objects import DEPLOYMENT
from metalfleet.sandbox.control_plane import ControlPlane
from metalfleet.sandbox.sandbox import Sandbox
from metalfleet.sandbox.systems.metal3_hosts import HOST
from metalfleet.stacks.environment import Environment


def bring_up(sandbox: Sandbox, names: Sequence[str], stack: str | None) -> None:
    wanted = [*names, *(_clusters_of(sandbox, stack) if stack else ())]
    sandbox.prepare()
    concurrently(sandbox.start, {*wanted, *(cluster.name for cluster in sandbox.clusters())} or {"mgmt"})
    if stack:
        for command in (["stack", "select", "--create", stack], ["up", "--yes", "--skip-preview"]):
            if subprocess.run(["pulumi", *command], env=sandbox.environment()).returncode:
                raise Failure(
                    f"`pulumi {command[0]}` failed; the sandbox's logs are in {sandbox.folder / 'logs'}"
                )


def _clusters_of(sandbox: Sandbox, stack: str) -> Iterator[str]:
    """The stack runs unattended and with the sandbox's state, so it must reach no other cluster."""
    for name, args in Environment.from_file(Path(f"Pulumi.{stack}.yaml")).clusters.items():
        file = Path(args.kubeconfig).resolve() if isinstance(args.kubeconfig, str) else None
        if file is None or file != sandbox.cluster(file.stem).kubeconfig:
            raise Failure(
                f"cluster {name} of stack {stack} is not in the sandbox; set its kubeconfig to "
                f"{sandbox.folder.name}/{name}.kubeconfig, or run `pulumi up` yourself"
            )
        yield file.stem


def contents(cluster: ControlPlane) -> Iterator[str]:
    """A few lines on what the cluster holds."""
    hosts = cluster.api.list(HOST.kind)
    if states := Counter(map(phase, hosts)):
        yield f"hosts: {', '.join(f'{count} {state}' for state, count in states.most_common())}"
    titles = {SPOKE: "OCM spokes", VM: "virtual machines", PROVISIONING_CLUSTER: "Rancher's clusters"}
    for kind, title in {DEPLOYMENT: "deployments", **titles}.items():
        if names := [each["metadata"]["name"] for each in cluster.api.list(kind, metadata_only=True)]:
            yield f"{title}: {abbreviate(names)}"
