"""Cluster API's real core manager and webhooks, on a sandbox cluster."""

import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from filelock import FileLock

from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.catalog import tools
from metalfleet.catalog.programs import CLUSTERCTL, GoBuild, Program
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.client.api import ApiError
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.objects import Kind, encode, merge
from metalfleet.sandbox import processes
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator

_MODULE = "sigs.k8s.io/cluster-api"
MANAGER = Program("capi-manager", CLUSTERCTL.version, "", GoBuild(_MODULE, CLUSTERCTL.version, _MODULE, 3))
"""Upstream publishes it only in an image, so there is no download."""

_GROUPS = {
    "": "Cluster ClusterClass Machine MachineDeployment MachineDrainRule MachineHealthCheck MachinePool MachineSet",
    "addons.": "ClusterResourceSet ClusterResourceSetBinding",
    "ipam.": "IPAddress IPAddressClaim",
    "runtime.": "ExtensionConfig",
    "bootstrap.": "RKE2Config RKE2ConfigTemplate",
    "controlplane.": "RKE2ControlPlane",
    "infrastructure.": "DevCluster DevMachine DevMachineTemplate",
}
KINDS = {
    name: Kind(f"{prefix}cluster.x-k8s.io/v1beta2", name)
    for prefix, names in _GROUPS.items()
    for name in names.split()
}
"""Those that the manager watches, and those of the RKE2 and Docker providers."""
UNSIMULATED = ["/".join(kind) for kind in KINDS.values()]
_ADMITTED = ("Cluster", "Machine", "MachineDeployment", "MachineHealthCheck", "MachineSet")


def plural(kind):
    return kind.kind.lower() + ("es" if kind.kind.endswith("s") else "s")


class _Installed(Served):
    def crd(self):
        """As in a release: clusterctl looks for the first label, and the manager for the second."""
        labels = {"clusterctl.cluster.x-k8s.io": "", "cluster.x-k8s.io/v1beta2": "v1beta2"}
        return merge(super().crd(), {"metadata": {"labels": labels}})


def built(program):
    path = tools.location(program)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.parent / ".lock"), tempfile.TemporaryDirectory() as work:
        if not path.exists():
            say(f"Building {program.name} from its Go module: about {program.go.minutes} minutes, once")
            tools._build(program.go, Path(work, program.name))
            tools._put(program, Path(work, program.name))
    return path


def port_of(cluster):
    return urlsplit(kubeconfig.select(cluster.kubeconfig.read_text(), None)[0]["server"]).port


def start_manager(cluster, workload=None):
    """On a cluster that was started with `unsimulated=UNSIMULATED`. It can reach only that and `workload`."""
    Simulator(cluster).serve(
        _Installed(kind, plural(kind), name != "ExtensionConfig") for name, kind in KINDS.items()
    )
    port, role = processes.free_port(), f"{cluster.name}/{MANAGER.name}"
    command = [
        sys.executable,
        Path(__file__).with_name("real_confined.py"),
        port,
        ",".join({str(port_of(each)) for each in (cluster, workload or cluster)}),
        built(MANAGER),
        f"--kubeconfig={cluster.kubeconfig}",
        f"--webhook-port={port}",
        f"--webhook-cert-dir={cluster.folder}",
        "--diagnostics-address=0",
        "--health-addr=0",
        "--feature-gates=ClusterTopology=true,MachinePool=true",  # As Turtles sets them.
        "--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields",
    ]
    process = processes.ensure(cluster.sandbox, role, command)
    for type_, verb in (("Mutating", "mutate"), ("Validating", "validate")):
        webhooks = [_webhook(verb, KINDS[name], port, cluster.ca) for name in _ADMITTED]
        kind = Kind("admissionregistration.k8s.io/v1", f"{type_}WebhookConfiguration")
        cluster.api.apply(kind.new(MANAGER.name, webhooks=webhooks))

    def admits():
        if process.status() == psutil.STATUS_ZOMBIE:
            raise Failure(f"{role} stopped:\n{processes.log_of(cluster.sandbox, role).read_text()[-1000:]}")
        # The CRD takes this, and only the validating webhook misses the references.
        empty = KINDS["Cluster"].new("probe", "default", spec={"paused": True})
        try:
            cluster.api.impatient().apply(empty, dry_run=True)
        except Failure as error:
            if isinstance(error, ApiError) and "denied the request" in str(error):
                return
            raise Pending(str(error)) from None
        raise Pending("the API server does not call them yet")

    until(f"the webhooks of {role}", 120, admits)


def _webhook(verb, kind, port, ca):
    name = kind.kind.lower()
    deletion = ["DELETE"] if (verb, name) == ("validate", "cluster") else []
    rule = {"apiGroups": ["cluster.x-k8s.io"], "apiVersions": ["v1beta2"], "resources": [plural(kind)]}
    return {
        "name": f"{verb}.{name}.cluster.x-k8s.io",
        "clientConfig": {
            "url": f"https://127.0.0.1:{port}/{verb}-cluster-x-k8s-io-v1beta2-{name}",
            "caBundle": encode(ca),
        },
        "rules": [rule | {"operations": ["CREATE", "UPDATE", *deletion]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
    }
