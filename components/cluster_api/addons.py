"""What a cluster needs before it can start, and its provider leaves to us."""

from ipaddress import ip_address
from typing import Annotated

from metalfleet.base.model import Model
from metalfleet.base.versions import Versioned
from metalfleet.catalog import versions
from metalfleet.components.common.fields import ComputableAddress, IpAddress, Version
from metalfleet.components.common.marks import Immutable
from metalfleet.kube.accounts import binding
from metalfleet.kube.objects import CLUSTER_ROLE, DAEMON_SET, HELM_CHART, SERVICE_ACCOUNT, Object

KUBE_VIP_IMAGE = "ghcr.io/kube-vip/kube-vip"
API_PORT = 6443
OTHER_PORTS = {"rke2-join": 9345, "http": 80, "https": 443}
"""RKE2's ingress controller listens on every node, so the control plane's address serves Rancher too."""
CONTROL_PLANE_NODES = {"node-role.kubernetes.io/control-plane": "true"}
NO_RKE2_CLOUD_CONTROLLER = {"disableComponents": {"kubernetesComponents": ["cloudController"]}}
"""RKE2's own would give each node the provider ID `rke2://<node>`, which no Machine matches."""


class Endpoint(Model):
    """An address that kube-vip keeps on one control-plane node, for Kubernetes, RKE2 and Rancher."""

    address: Annotated[ComputableAddress[IpAddress], Immutable()]
    """A free one on the nodes' network."""
    interface: str | None = None
    """By default, that of the default route."""
    kube_vip_version: Version | None = None

    def versioned(self) -> Versioned:
        return Versioned("infrastructure.endpoint.kubeVipVersion", self.kube_vip_version, versions.KUBE_VIP)

    def host_and_port(self) -> Object:
        return {"host": self.address, "port": API_PORT}

    def kube_vip(self) -> list[Object]:
        name, namespace = "kube-vip", "kube-system"
        environment = {
            "address": self.address,
            "port": str(API_PORT),
            "vip_interface": self.interface,
            "vip_subnet": str(ip_address(self.address).max_prefixlen),
            "cp_namespace": namespace,
            **dict.fromkeys(("cp_enable", "vip_arp", "vip_leaderelection"), "true"),
        }
        container = {
            "name": name,
            "image": f"{KUBE_VIP_IMAGE}:{self.versioned().value}",
            "args": ["manager"],
            "env": [
                {"name": "vip_nodename", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
                *({"name": key, "value": value} for key, value in environment.items() if value),
            ],
            "securityContext": {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}},
        }
        pod = {
            "containers": [container],
            "hostNetwork": True,
            "nodeSelector": CONTROL_PLANE_NODES,
            "priorityClassName": "system-node-critical",
            "serviceAccountName": name,
            # It has to run before the cloud controller has initialised the node.
            "tolerations": [{"operator": "Exists"}],
        }
        verbs, labels = ["get", "list", "watch", "update", "patch"], {"app.kubernetes.io/name": name}
        rules = [
            {"apiGroups": [""], "resources": ["nodes"], "verbs": verbs},
            {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": [*verbs, "create"]},
        ]
        return [
            SERVICE_ACCOUNT.new(name, namespace),
            CLUSTER_ROLE.new(name, rules=rules),
            binding(name, SERVICE_ACCOUNT.ref(name, namespace), name),
            DAEMON_SET.new(
                name,
                namespace,
                spec={
                    "selector": {"matchLabels": labels},
                    "template": {"metadata": {"labels": labels}, "spec": pod},
                },
            ),
        ]


def cloud_controller(chart: str, repository: str, version: str, values: Object) -> list[Object]:
    """A chart that RKE2 installs while its nodes still wait to be initialised."""
    spec = {
        "chart": chart,
        "repo": repository,
        "version": version,
        "bootstrap": True,
        "valuesContent": values,
    }
    return [HELM_CHART.new(chart, "kube-system", spec=spec)]
