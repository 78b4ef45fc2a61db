"""EC2 instances in a VPC of their own."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field, PositiveInt, SecretStr

from metalfleet.base.versions import Versioned, numbers
from metalfleet.catalog import versions
from metalfleet.components.cluster_api.addons import (
    API_PORT,
    CONTROL_PLANE_NODES,
    OTHER_PORTS,
    cloud_controller,
)
from metalfleet.components.cluster_api.fixes import AWS_NODE_NAME
from metalfleet.components.cluster_api.infrastructure.base import (
    Infrastructure,
    Machine,
    Parts,
    Place,
    Release,
)
from metalfleet.components.common.fields import Cidr, Secret, Version, matching
from metalfleet.components.common.marks import Immutable
from metalfleet.kube.objects import Object

CHART_REPOSITORY = "https://kubernetes.github.io/cloud-provider-aws"
_CNI_PORTS = {
    "canal": [("udp", 8472), ("tcp", 9099)],
    "calico": [("udp", 4789), ("tcp", 179), ("tcp", 5473), ("tcp", 9098), ("tcp", 9099)],
    "cilium": [("udp", 8472), ("tcp", 4240)],
}


def _rule(port: int, protocol: str = "tcp", **source: object) -> Object:
    return {
        "description": f"{protocol} {port}",
        "protocol": protocol,
        "fromPort": port,
        "toPort": port,
        **source,
    }


class AwsMachine(Machine):
    ami: Annotated[str, matching(r"ami-[0-9a-f]+", "an image's id, such as ami-0123456789abcdef0")]
    instance_type: str = "m6i.xlarge"
    disk_gib: PositiveInt = 80


class Aws(Infrastructure):
    release = Release("aws", "capa-system", versions.AWS_PROVIDER)
    prefix = "AWS"

    provider: Literal["aws"]
    region: Annotated[str, Immutable()]
    credentials: Secret
    """From `clusterawsadm bootstrap credentials encode-as-profile`. The cluster keeps using them."""
    allowed_cidrs: Annotated[list[Cidr], Field(min_length=1)]
    """Who may reach Kubernetes and Rancher: this machine, the temporary cluster and your users."""
    ssh_key_name: str = ""
    cloud_controller_chart_version: Version | None = None
    machine: AwsMachine

    def _chart(self) -> Versioned:
        setting = "infrastructure.cloudControllerChartVersion"
        return Versioned(setting, self.cloud_controller_chart_version, versions.AWS_CLOUD_CONTROLLER_CHART)

    def parts(self, place: Place) -> Parts:
        ports = OTHER_PORTS.values()
        balancer = {
            "loadBalancerType": "nlb",
            "crossZoneLoadBalancing": True,
            "additionalListeners": [{"port": port, "protocol": "TCP"} for port in ports],
            "ingressRules": [
                # Nodes reach the load balancer from outside, through the NAT gateways. The provider opens the
                # API's port to those itself, and EC2 refuses a permission that comes twice.
                *(_rule(port, natGatewaysIPsSource=True) for port in ports),
                *(_rule(port, cidrBlocks=self.allowed_cidrs) for port in (API_PORT, 80, 443)),
            ],
        }
        inside = ["apiserver-lb", "controlplane", "node"]
        network = {
            "cni": {"cniIngressRules": [_rule(port, protocol) for protocol, port in _CNI_PORTS[place.cni]]},
            "additionalControlPlaneIngressRules": [
                _rule(port, sourceSecurityGroupRoles=inside) for port in ports
            ],
        }
        values = {
            "args": ["--v=2", "--cloud-provider=aws", "--configure-cloud-routes=false"],
            "hostNetworking": True,
            "nodeSelector": CONTROL_PLANE_NODES,
            "image": {"tag": f"v1.{numbers(place.kubernetes)[1]}.0"},
        }
        # The cloud controller finds an instance by its private DNS name. The RKE2 provider ignores `nodeName`.
        name = "{{ ds.meta_data.local_hostname }}"
        nodes: Object = {"agentConfig": {"kubelet": {"extraArgs": ["cloud-provider=external"]}}}
        if AWS_NODE_NAME in place.fixes:
            nodes["preRKE2Commands"] = [f"hostnamectl set-hostname {name}"]
        else:
            nodes["agentConfig"]["nodeName"] = name
        chart = cloud_controller(
            "aws-cloud-controller-manager", CHART_REPOSITORY, self._chart().value, values
        )
        return Parts(
            self.to_dict("region", "ssh_key_name")
            | {"controlPlaneLoadBalancer": balancer, "network": network},
            nodes=nodes,
            servers={"serverConfig": {"cloudProviderName": "external"}},
            manifests={"cloud-controller": chart},
        )

    def machine_spec(self, place: Place, machine: AwsMachine, *, control_plane: bool) -> Object:
        role = "control-plane" if control_plane else "nodes"
        return {
            "ami": {"id": machine.ami},
            "instanceType": machine.instance_type,
            # The profiles that `clusterawsadm bootstrap iam create-cloudformation-stack` makes.
            "iamInstanceProfile": f"{role}.cluster-api-provider-aws.sigs.k8s.io",
            "rootVolume": {"size": machine.disk_gib, "encrypted": True},
        }

    def variables(self) -> dict[str, SecretStr]:
        return {"AWS_B64ENCODED_CREDENTIALS": self.credentials}

    def versions(self) -> Iterable[Versioned]:
        return [self._chart()]
