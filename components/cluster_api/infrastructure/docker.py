"""Containers as machines, on the Docker engine that runs the temporary cluster. For trials."""

from collections.abc import Iterable
from typing import Annotated, Literal

from metalfleet.base.versions import Versioned
from metalfleet.catalog import versions
from metalfleet.components.cluster_api.addons import NO_RKE2_CLOUD_CONTROLLER
from metalfleet.components.cluster_api.infrastructure.base import (
    Infrastructure,
    Machine,
    Parts,
    Place,
    Release,
)
from metalfleet.components.common.marks import Recorded
from metalfleet.kube.objects import CONFIG_MAP, Object

NODE_IMAGE = f"kindest/node:{versions.KIND_NODE}"
SOCKET = {"hostPath": "/var/run/docker.sock", "containerPath": "/var/run/docker.sock"}

_HEAD = """global
  maxconn 100000
resolvers docker
  nameserver dns 127.0.0.11:53
defaults
  mode tcp
  timeout connect 5s
  timeout client 50s
  timeout server 50s
  default-server init-addr none resolvers docker resolve-prefer ipv4
frontend stats
  mode http
  bind *:8404
  stats enable
  stats uri /stats
"""
_TLS_CHECK = "check check-ssl verify none"


def _listener(name: str, front: str, back: str, check: str, *options: str) -> str:
    lines = [
        f"bind *:{front}",
        *options,
        "{{- range $name, $node := .BackendServers }}",
        f"server {{{{ $name }}}} {{{{ JoinHostPort $node.Address {back} }}}} {check}",
        "{{- end }}",
    ]
    return "\n  ".join([f"listen {name}", *lines]) + "\n"


_HAPROXY = "".join(
    [
        _HEAD,
        _listener(
            "kubernetes",
            "{{ .FrontendControlPlanePort }}",
            "$.BackendControlPlanePort",
            _TLS_CHECK,
            "option httpchk GET /healthz",
        ),
        # A healthy RKE2 supervisor refuses a caller with no token.
        _listener(
            "rke2-join",
            "9345",
            '"9345"',
            _TLS_CHECK,
            "option httpchk GET /v1-rke2/readyz",
            "http-check expect status 403",
        ),
        _listener("http", "80", '"80"', "check"),
        _listener("https", "443", '"443"', "check"),
    ]
)


class DockerMachine(Machine):
    image: str | None = None
    """A kind node image. RKE2 brings its own Kubernetes, so the image's version does not matter."""


class Docker(Infrastructure):
    release = Release("docker", "capd-system", versions.CLUSTER_API)
    prefix = "Dev"

    provider: Literal["docker"]
    machine: DockerMachine = DockerMachine()
    desktop: Annotated[bool, Recorded()] = False
    """Docker runs in a virtual machine, as on macOS and Windows, so only published ports can be reached."""

    def parts(self, place: Place) -> Parts:
        config = CONFIG_MAP.new(f"{place.name}-load-balancer", place.namespace, data={"value": _HAPROXY})
        balancer = {"customHAProxyConfigTemplateRef": {"name": config["metadata"]["name"]}}
        # The load balancer's health check has no login.
        server = {**NO_RKE2_CLOUD_CONTROLLER, "kubeAPIServer": {"extraArgs": ["--anonymous-auth=true"]}}
        return Parts(
            {"backend": {"docker": {"loadBalancer": balancer}}}, [config], servers={"serverConfig": server}
        )

    def machine_spec(self, place: Place, machine: DockerMachine, *, control_plane: bool) -> Object:
        docker = {"customImage": machine.image or NODE_IMAGE, "bootstrapTimeout": "15m"}
        # After the pivot, the provider may run on any of these nodes.
        return {"backend": {"docker": docker | ({"extraMounts": [SOCKET]} if place.manages_itself else {})}}

    def versions(self) -> Iterable[Versioned]:
        return [Versioned("infrastructure.machine.image", self.machine.image, NODE_IMAGE)]
