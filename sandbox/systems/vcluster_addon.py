"""Harvester's Addon controller, and the HelmChart controller that it hands the work to."""

import json
import ssl
import subprocess
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from metalfleet.catalog import artifacts, tools
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import HELM_CHART, NODE, POD, Object, Ref, annotation, dig, is_true
from metalfleet.sandbox import bundle
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.system import System
from metalfleet.sandbox.systems.harvester import ADDON

_FINALIZER = "wrangler.cattle.io/on-helm-chart-remove"
_OUTCOME = "sandbox.metalfleet.io/job"
"""Annotation that stands for the Job: the HelmChart's generation, and whether Helm succeeded."""
_CONDITIONS = ("InProgress", "Completed", "OperationFailed")
_POD_LIFE = 5.0
_logs: list[str] = []
_log_was_read = threading.Event()


def furnish(sim: Simulator) -> None:
    sim.serve([Served(HELM_CHART, "helmcharts")])


def _report(sim: Simulator, addon: Object, status: str, holds: str, message: str = "") -> None:
    conditions = [
        {"type": each, "status": str(each == holds), "message": message if each == holds else ""}
        for each in _CONDITIONS
    ]
    sim.set_status(addon, status=status, conditions=conditions)


def run_addon(sim: Simulator, addon: Object) -> None:
    ref, spec, status = Ref.of(addon), addon["spec"], dig(addon, "status", "status")
    chart = sim.api.get(HELM_CHART.ref(ref.name, ref.namespace))
    if not spec["enabled"]:
        if chart:
            _report(sim, addon, "AddonDisabling", "InProgress")
            sim.api.delete(Ref.of(chart))
            raise Pending("uninstalling")
        return _report(sim, addon, "AddonDisabled", "Completed")
    if is_true(addon, "OperationFailed"):
        return None
    wanted = {key: spec[key] for key in ("chart", "repo", "version", "valuesContent")}
    if any(dig(chart, "spec", key) != value for key, value in wanted.items()):
        _report(sim, addon, "AddonUpdating" if chart else "AddonEnabling", "InProgress")
        sim.apply(HELM_CHART.new(ref.name, ref.namespace, spec={**wanted, "backOffLimit": 5}), addon)
        raise Pending("installing")
    generation, succeeded = json.loads(annotation(chart, _OUTCOME) or "[0, false]")
    if generation != dig(chart, "metadata", "generation"):
        raise Pending("the Job runs")
    if succeeded:
        return _report(sim, addon, "AddonDeploySuccessful", "Completed")
    return _report(
        sim, addon, status, "OperationFailed", f"addon deployment job helm-install-{ref.name} failed"
    )


def run_helm_chart(sim: Simulator, chart: Object) -> None:
    ref, spec, generation = Ref.of(chart), chart["spec"], chart["metadata"]["generation"]
    if chart["metadata"].get("deletionTimestamp"):
        _helm(sim, ref, "uninstall", "--ignore-not-found")
        return sim.set_finalizer(chart, _FINALIZER, False)
    if _FINALIZER not in chart["metadata"].get("finalizers", ()):
        return sim.set_finalizer(chart, _FINALIZER, True)
    current = sim.api.get(ref)
    if current is None or json.loads(annotation(current, _OUTCOME) or "[0]")[0] >= generation:
        return None
    pulled = artifacts.VCLUSTER.at(spec["version"])
    bundle.write(sim.cluster.folder, pulled)
    arguments = (
        str(sim.cluster.folder / pulled.bundle_path),
        "--install",
        "--values=-",
        "--server-side=false",
    )
    error = sim.fault(chart) or _helm(sim, ref, "upgrade", *arguments, values=spec["valuesContent"])
    if error:
        _fail_in_a_pod(sim, ref, error)
    sim.patch(chart, {"metadata": {"annotations": {_OUTCOME: json.dumps([generation, not error])}}})
    return None


def _helm(sim: Simulator, release: Ref, verb: str, *arguments: str, values: str = "") -> str:
    """The error, if Helm fails."""
    where = [f"--namespace={release.namespace}", f"--kubeconfig={sim.cluster.kubeconfig}"]
    command = [str(tools.bin_folder() / "helm"), verb, release.name, *arguments, *where]
    result = subprocess.run(command, input=values, capture_output=True, text=True, check=False)
    return result.stderr if result.returncode else ""


def _fail_in_a_pod(sim: Simulator, chart: Ref, error: str) -> None:
    """The cause is only in the log of a pod that goes after its last attempt."""
    _logs[:] = ["+ helm install", error]
    _serve_logs(sim)
    container = {"name": "helm", "image": "rancher/klipper-helm"}
    spec = {"nodeName": sim.cluster.name, "restartPolicy": "OnFailure", "containers": [container]}
    labels = {"job-name": f"helm-install-{chart.name}"}
    pod = sim.apply(POD.new(f"helm-install-{chart.name}", chart.namespace, labels=labels, spec=spec))
    _log_was_read.wait(_POD_LIFE)
    _log_was_read.clear()
    path = f"/api/v1/namespaces/{chart.namespace}/pods/{pod['metadata']['name']}"
    sim.api.request("DELETE", path, params={"gracePeriodSeconds": 0})


class _Kubelet(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write("\n".join(_logs).encode())
        _log_was_read.set()

    def log_message(self, *_: Any) -> None:
        pass


@cache
def _serve_logs(sim: Simulator) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sim.cluster.folder / "tls.crt", sim.cluster.folder / "tls.key")
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Kubelet)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    node = NODE.new(sim.cluster.name)
    addresses = [{"type": "InternalIP", "address": "127.0.0.1"}]
    sim.set_status(
        node, addresses=addresses, daemonEndpoints={"kubeletEndpoint": {"Port": server.server_port}}
    )


SYSTEM = System(
    controllers={ADDON: run_addon, HELM_CHART: run_helm_chart},
    flavours={"harvester": furnish},
)
