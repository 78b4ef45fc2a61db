"""Virtual machines on Harvester."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from metalfleet.base.errors import Failure
from metalfleet.base.model import Problem
from metalfleet.catalog import versions
from metalfleet.components.cluster_api.addons import OTHER_PORTS
from metalfleet.components.cluster_api.infrastructure.base import (
    Infrastructure,
    Machine,
    Parts,
    Place,
    Release,
)
from metalfleet.components.common.fields import ComputableUrl, HttpsUrl, Name, Secret, matching, readable
from metalfleet.components.common.kubeconfigs import portable_server
from metalfleet.components.common.marks import Immutable
from metalfleet.kube.objects import SECRET, Object

Qualified = Annotated[str, matching(r"[-a-z0-9]+/\S+", "a namespace and a name, such as default/vlan10")]


class HarvesterMachine(Machine):
    image: Qualified
    """With cloud-init and `dhclient`. At boot the provider installs `qemu-guest-agent` and `iptables`."""
    networks: Annotated[list[Qualified], Field(min_length=1)]
    """The first must have DHCP, unless `spec.vmNetworkConfig` gives addresses."""
    ssh_user: str
    ssh_key_pair: Qualified
    cpus: PositiveInt = 4
    memory_gib: PositiveInt = 16
    disk_gib: PositiveInt = 80


class Harvester(Infrastructure):
    release = Release("harvester-harvester", "caphv-system", versions.HARVESTER_PROVIDER)
    api_version = "infrastructure.cluster.x-k8s.io/v1beta1"
    prefix = "Harvester"

    provider: Literal["harvester"]
    server: ComputableUrl[HttpsUrl] | None = None
    """Not needed: the provider replaces it with the server of `kubeconfig`."""
    kubeconfig: Secret
    """The text of one for Harvester itself."""
    cloud_config: Secret
    """The kubeconfig for Harvester's cloud provider and CSI driver, which every node holds."""
    target_namespace: Annotated[Name, Immutable()] = "default"
    ip_pool: Annotated[Name | None, Immutable()] = None
    """The IPPool for the load balancer's address; by default it comes from DHCP."""
    machine: HarvesterMachine

    def unworkable(self) -> Iterator[Problem]:
        users = {
            "kubeconfig": (self.kubeconfig, "the provider's pod"),
            "cloudConfig": (self.cloud_config, "a node"),
        }
        for key, (secret, where) in users.items():
            try:
                server = (text := readable(secret)) and portable_server(text, where)
            except Failure as failure:
                yield Problem(key, str(failure))
                continue
            if key == "kubeconfig" and server and self.server not in (None, server):
                yield Problem(
                    "server", "differs from the server in `kubeconfig`, which the provider uses; remove it"
                )

    def parts(self, place: Place) -> Parts:
        identity = {"name": f"{place.name}-harvester", "namespace": place.namespace}
        listeners = [
            {"name": name, "port": port, "backendPort": port, "protocol": "TCP"}
            for name, port in OTHER_PORTS.items()
        ]
        address = {"ipamType": "pool", "ipPoolRef": self.ip_pool} if self.ip_pool else {"ipamType": "dhcp"}
        return Parts(
            self.to_dict("server", "target_namespace")
            | {"identitySecret": identity, "loadBalancerConfig": {**address, "listeners": listeners}},
            [SECRET.new(identity["name"], place.namespace, stringData={"kubeconfig": self.kubeconfig})],
            # RKE2 ships the cloud provider, which sets each node's addresses and provider ID.
            servers={"serverConfig": {"cloudProviderName": "harvester"}},
            secret_files=dict.fromkeys(
                (
                    "/etc/kubernetes/cloud-config",
                    "/var/lib/rancher/rke2/etc/config-files/cloud-provider-config",
                ),
                self.cloud_config,
            ),
        )

    def machine_spec(self, place: Place, machine: HarvesterMachine, *, control_plane: bool) -> Object:
        root = {"volumeType": "image", "imageName": machine.image, "volumeSize": f"{machine.disk_gib}Gi"}
        sizes = {"cpu": machine.cpus, "memory": f"{machine.memory_gib}Gi", "volumes": [root]}
        return machine.to_dict("networks", "ssh_user", "ssh_key_pair") | sizes
