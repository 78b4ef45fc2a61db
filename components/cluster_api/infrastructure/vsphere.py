"""Virtual machines on vSphere."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

from pydantic import PositiveInt, SecretStr

from metalfleet.base.model import Problem
from metalfleet.base.versions import Versioned, numbers
from metalfleet.catalog import versions
from metalfleet.components.cluster_api.addons import (
    NO_RKE2_CLOUD_CONTROLLER,
    Endpoint,
    cloud_controller,
)
from metalfleet.components.cluster_api.infrastructure.base import (
    Infrastructure,
    Machine,
    Parts,
    Place,
    Release,
)
from metalfleet.components.common.fields import Secret
from metalfleet.components.common.marks import Immutable
from metalfleet.kube.objects import SECRET, Object, dig

CHART_REPOSITORY = "https://kubernetes.github.io/cloud-provider-vsphere"
_LOGIN = "metalfleet-vsphere-login"
"""Not the chart's own name for it: Helm deletes that Secret when it is told to stop making it."""


class VSphereMachine(Machine):
    template: str
    """A virtual machine template with cloud-init and VMware Tools."""
    network: str
    """It must have DHCP."""
    datastore: str | None = None
    folder: str | None = None
    resource_pool: str | None = None
    cpus: PositiveInt = 4
    memory_gib: PositiveInt = 16
    disk_gib: PositiveInt = 80

    def unworkable(self) -> Iterator[Problem]:
        if any("ipAddrs" in each for each in dig(self.spec, "network", "devices", default=[])):
            yield Problem("spec.network.devices", "the provider allows no `ipAddrs` in a template; use DHCP")


class VSphere(Infrastructure):
    release = Release("vsphere", "capv-system", versions.VSPHERE_PROVIDER)
    prefix = "VSphere"

    provider: Literal["vsphere"]
    server: Annotated[str, Immutable()]
    thumbprint: str
    """Of vCenter's certificate. Without one the provider would trust any."""
    datacenter: Annotated[str, Immutable()]
    username: Secret
    password: Secret
    endpoint: Endpoint
    machine: VSphereMachine

    def parts(self, place: Place) -> Parts:
        login, name = self.to_dict("username", "password"), f"{place.name}-vsphere"
        config = {"enabled": True, "vcenter": self.server, "region": "", "zone": ""}
        config |= self.to_dict("datacenter", "thumbprint") | {"secret": {"create": False, "name": _LOGIN}}
        keys = {f"{self.server}.{key}": value for key, value in login.items()}
        # Each minor of the cloud provider supports the Kubernetes minor of the same number.
        version = f"1.{numbers(place.kubernetes)[1]}.0"
        return Parts(
            self.to_dict("server", "thumbprint")
            | {
                "controlPlaneEndpoint": self.endpoint.host_and_port(),
                "identityRef": {"kind": SECRET.kind, "name": name},
            },
            [SECRET.new(name, place.namespace, stringData=login)],
            nodes={"agentConfig": {"kubelet": {"extraArgs": ["cloud-provider=external"]}}},
            servers={"serverConfig": NO_RKE2_CLOUD_CONTROLLER},
            manifests={
                "kube-vip": self.endpoint.kube_vip(),
                "cloud-controller": [
                    SECRET.new(_LOGIN, "kube-system", stringData=keys),
                    *cloud_controller("vsphere-cpi", CHART_REPOSITORY, version, {"config": config}),
                ],
            },
        )

    def machine_spec(self, place: Place, machine: VSphereMachine, *, control_plane: bool) -> Object:
        return {
            **self.to_dict("server", "datacenter"),
            **machine.to_dict("template", "datastore", "folder", "resource_pool"),
            # A linked clone keeps the template's disk size.
            "cloneMode": "fullClone",
            "numCPUs": machine.cpus,
            "memoryMiB": machine.memory_gib * 1024,
            "diskGiB": machine.disk_gib,
            "network": {"devices": [{"networkName": machine.network, "dhcp4": True}]},
        }

    def variables(self) -> dict[str, SecretStr]:
        """The manifest needs both, but the cluster brings its own login."""
        return dict.fromkeys(("VSPHERE_USERNAME", "VSPHERE_PASSWORD"), SecretStr(""))

    def versions(self) -> Iterable[Versioned]:
        return [self.endpoint.versioned()]
