"""vcluster: its control plane is a second API server, which lasts as long as its volume."""

import json
import secrets
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import yaml

from metalfleet.base.versions import numbers
from metalfleet.catalog import artifacts, versions
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import (
    DEPLOYMENT,
    SECRET,
    SERVICE,
    STATEFUL_SET,
    VOLUME_CLAIM,
    Object,
    dig,
    secret_text,
)
from metalfleet.sandbox.simulator import Simulator, has_rolled_out
from metalfleet.sandbox.system import StandInChart, System
from metalfleet.sandbox.systems import rancher
from metalfleet.sandbox.systems.harvester import VIP

RELEASE = "rancher-vcluster"
CLAIM_NAMES = {"sqlite": f"data-{RELEASE}-0", "etcd": f"data-{RELEASE}-etcd-0"}
_TEMPLATE = """
{{- $plane := .Values.controlPlane }}
{{- $etcd := dig "backingStore" "etcd" "deploy" "enabled" false $plane }}
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name }}}
spec:
  type: {{ $plane.service.spec.type | default "ClusterIP" }}
  ports: [{name: https, port: 443, targetPort: 8443, nodePort: {{ $plane.service.httpsNodePort | default 0 }}}]
---
apiVersion: v1
kind: Secret
metadata: {name: vc-config-{{ .Release.Name }}}
data: {config.yaml: {{ toYaml .Values | b64enc }}}
---
apiVersion: apps/v1
kind: {{ ternary "Deployment" "StatefulSet" $etcd }}
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {matchLabels: {app: vcluster, release: {{ .Release.Name }}}}
  {{- if not $etcd }}
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: {{ $plane.statefulSet.persistence.volumeClaim.retentionPolicy }}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: {{ $plane.statefulSet.persistence.volumeClaim.size }}}}
  {{- end }}
  template:
    metadata:
      labels: {app: vcluster, release: {{ .Release.Name }}}
      annotations: {vClusterConfigHash: {{ toYaml .Values | sha256sum | quote }}}
    spec: {containers: [{name: syncer, image: "ghcr.io/loft-sh/vcluster-pro:{{ .Chart.Version }}"}]}
"""


def chart(version: str) -> StandInChart:
    newer = "/0.36.1" if numbers(version) >= (0, 33) else ""
    return StandInChart(template=_TEMPLATE, real_values=f"vcluster/charts/vcluster{newer}")


def inner_name(claim: Object) -> str:
    """The sandbox's name for the virtual cluster whose data is on this claim."""
    return f"vcluster-{claim['metadata']['uid'][:8]}"


class _NodePort(ThreadingTCPServer):
    """Does kube-proxy's work for one port."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, address: tuple[str, int], target: tuple[str, int]) -> None:
        super().__init__(address, _Relay)
        self.target = target
        self.open: set[socket.socket] = set()
        threading.Thread(target=self.serve_forever, args=[0.1], daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.socket.close()
        for connection in list(self.open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Relay(BaseRequestHandler):
    server: _NodePort

    def handle(self) -> None:
        self.server.open.add(self.request)
        with suppress(OSError), socket.create_connection(self.server.target) as backend:
            threading.Thread(target=_copy, args=[backend, self.request], daemon=True).start()
            _copy(self.request, backend)
        self.server.open.discard(self.request)


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        while data := source.recv(65536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


_ports: dict[str, _NodePort] = {}
"""By namespace."""


def run_control_plane(sim: Simulator, workload: Object) -> None:
    from metalfleet.sandbox.sandbox import Sandbox

    namespace = workload["metadata"]["namespace"]
    service = workload["metadata"]["name"] == RELEASE and sim.api.get(SERVICE.ref(RELEASE, namespace))
    if not (service and has_rolled_out(workload)):
        return
    name = CLAIM_NAMES["etcd" if workload["kind"] == DEPLOYMENT.kind else "sqlite"]
    if (claim := sim.api.get(VOLUME_CLAIM.ref(name, namespace))) is None:
        raise Pending("there is no volume")
    _ensure_keys(sim, service, claim, on_volume=workload["kind"] == STATEFUL_SET.kind)
    inner = Sandbox(sim.cluster.sandbox).start(inner_name(claim))
    _expose(sim, service, json.loads((inner.folder / "listen.json").read_text())["secure_port"])
    values = yaml.safe_load(
        secret_text(sim.api.get(SECRET.ref(f"vc-config-{RELEASE}", namespace)), "config.yaml") or ""
    )
    config = yaml.safe_load(inner.kubeconfig.read_text())
    config["clusters"][0]["cluster"]["server"] = (
        dig(values, "exportKubeConfig", "server") or "https://localhost:8443"
    )
    sim.apply(SECRET.new(f"vc-{RELEASE}", namespace, stringData={"config": yaml.safe_dump(config)}), service)


def _ensure_keys(sim: Simulator, service: Object, claim: Object, *, on_volume: bool) -> None:
    """The Secret belongs to the Service. A control plane with a volume finds its keys there again."""
    ref = SECRET.ref("rancher-vcluster-certs", service["metadata"]["namespace"])
    if not sim.api.get(ref):
        key = claim["metadata"]["uid"] if on_volume else secrets.token_hex()
        sim.apply(SECRET.new(ref.name, ref.namespace, stringData={"sa.key": key}), service)


def _expose(sim: Simulator, service: Object, target: int) -> None:
    namespace, port = service["metadata"]["namespace"], service["spec"]["ports"][0].get("nodePort")
    address = dig(sim.api.get(VIP), "data", "ip") or str(urlsplit(sim.api.server).hostname), port
    if namespace in _ports and (_ports[namespace].server_address, _ports[namespace].target[1]) != (
        address,
        target,
    ):
        _ports.pop(namespace).close()
    if port and namespace not in _ports and address[0].startswith("127."):
        _ports[namespace] = _NodePort(address, ("127.0.0.1", target))


def follow_service(sim: Simulator, service: Object) -> None:
    namespace = service["metadata"]["namespace"]
    if service["metadata"]["name"] == RELEASE and not sim.api.get(SERVICE.ref(RELEASE, namespace)):
        with suppress(KeyError):
            _ports.pop(namespace).close()


def bind_volume(sim: Simulator, claim: Object) -> None:
    if claim["metadata"]["name"] in CLAIM_NAMES.values():
        sim.set_status(claim, phase="Bound", capacity=claim["spec"]["resources"]["requests"])


def lose_volume(sim: Simulator, claim: Object) -> None:
    from metalfleet.sandbox.sandbox import Sandbox

    if claim["metadata"]["name"] in CLAIM_NAMES.values():
        Sandbox(sim.cluster.sandbox).remove(inner_name(claim))


SYSTEM = System(
    stand_ins={
        artifacts.VCLUSTER: chart,
        **{artifacts.RANCHER.at(pinned): rancher.chart for *_, pinned in versions.VCLUSTER_ADDON.values()},
    },
    controllers={STATEFUL_SET: run_control_plane, DEPLOYMENT: run_control_plane, VOLUME_CLAIM: bind_volume},
    on_delete={SERVICE: follow_service, VOLUME_CLAIM: lose_volume},
)
