"""Servers that `BareMetalOperator` manages."""

from collections.abc import Iterable, Iterator
from ipaddress import ip_address, ip_network
from typing import Annotated, Literal

from pydantic import Field

from metalfleet.base.model import Model, Problem, repeats
from metalfleet.base.versions import Versioned
from metalfleet.catalog import versions
from metalfleet.components.common.fields import Cidr, HttpUrl, IpAddress, Labels, matching
from metalfleet.components.self_managed_rancher.addons import NO_RKE2_CLOUD_CONTROLLER, Endpoint
from metalfleet.components.self_managed_rancher.fixes import METAL3_INTERFACE_NAMES
from metalfleet.components.self_managed_rancher.infrastructure.base import (
    Infrastructure,
    Machine,
    Parts,
    Place,
    Release,
)
from metalfleet.kube.objects import Kind, Object, dig, without_none

IP_POOL = Kind("ipam.metal3.io/v1alpha1", "IPPool")


class Image(Model):
    """An operating system with cloud-init."""

    url: HttpUrl
    checksum: str
    """The digest, or the URL of a file that holds it."""
    checksum_type: Literal["md5", "sha256", "sha512"] = "sha256"
    disk_format: Literal["raw", "qcow2", "vdi", "vmdk"] | None = None
    """Required: the Metal3 provider cannot claim a host without it."""


class Metal3Machine(Machine):
    image: Image
    host_selector: Labels
    """The labels of the hosts that may be taken. Their root disks are overwritten."""

    def problems(self) -> Iterator[Problem]:
        if not self.host_selector:
            yield Problem(
                "hostSelector", "is empty, so any host could be overwritten; name at least one label"
            )

    def unworkable(self) -> Iterator[Problem]:
        if not (self.image.disk_format or dig(self.spec, "image", "diskFormat")):
            yield Problem(
                "image.diskFormat",
                "is required, as the provider can claim no host without it; set raw, qcow2, vdi or vmdk",
            )


class Network(Model):
    """One interface of every node. Without a range it uses DHCP."""

    interface: Annotated[str, matching(r"[a-z][a-z0-9]*", "an interface's name, such as eno1", limit=15)]
    """As inspection found it. cloud-init gives it that name in the node's own system too."""
    cidr: Cidr | None = None
    start: IpAddress | None = None
    end: IpAddress | None = None
    gateway: IpAddress | None = None

    @property
    def size(self) -> int:
        return int(ip_address(str(self.end))) - int(ip_address(str(self.start))) + 1

    def holds(self, address: str) -> bool:
        return (
            bool(self.cidr) and 0 <= int(ip_address(address)) - int(ip_address(str(self.start))) < self.size
        )

    def problems(self) -> Iterator[Problem]:
        given = self.to_dict("cidr", "start", "end", "gateway")
        if missing := [key for key in ("cidr", "start", "end") if given and key not in given]:
            yield from (Problem(key, "is required for static addresses") for key in missing)
        elif self.cidr:
            for key, address in self.to_dict("start", "end", "gateway").items():
                if ip_address(address) not in ip_network(self.cidr):
                    yield Problem(key, f"{address} is outside {self.cidr}")
            if self.size < 1:
                yield Problem("end", f"{self.end} comes before {self.start}; swap them")
            if self.gateway and self.holds(self.gateway):
                yield Problem("gateway", f"{self.gateway} is in the nodes' range; narrow the range")


class Metal3(Infrastructure):
    release = Release("metal3", "capm3-system", versions.METAL3_PROVIDER)
    ipam = Release("metal3", "metal3-ipam-system", versions.METAL3_IPAM)
    prefix = "Metal3"

    provider: Literal["metal3"]
    machine: Metal3Machine
    endpoint: Endpoint
    networks: list[Network] = Field(default_factory=list)
    """The nodes' addresses. Without any, each host keeps the `networkData` of its inventory."""
    dns_servers: list[IpAddress] = Field(default_factory=list)

    def problems(self) -> Iterator[Problem]:
        for index, _ in repeats(network.interface for network in self.networks):
            yield Problem(f"networks[{index}].interface", "is listed twice; keep one")
        for network in self.networks:
            if network.holds(self.endpoint.address):
                yield Problem(
                    "endpoint.address", f"is in the range of {network.interface}; choose one outside"
                )
        if self.dns_servers and not self.networks:
            yield Problem(
                "dnsServers", "has no effect without `networks`; put them in the hosts' networkData"
            )

    def _pool(self, place: Place, network: Network) -> Object:
        name = f"{place.name}-{network.interface}"
        addresses = {"start": network.start, "end": network.end}
        spec = {
            "clusterName": place.name,
            "namePrefix": name,
            "pools": [addresses],
            "gateway": network.gateway,
        }
        return IP_POOL.new(
            name,
            place.namespace,
            spec=without_none(spec) | {"prefix": ip_network(str(network.cidr)).prefixlen},
        )

    def _data_template(self, place: Place) -> Object:
        links, networks = [], dict[str, list[Object]]()
        for each in self.networks:
            link = {"id": each.interface, "type": "phy", "macAddress": {"fromHostInterface": each.interface}}
            links.append(link | ({"name": each.interface} if METAL3_INTERFACE_NAMES in place.fixes else {}))
            entry: Object = {"id": each.interface, "link": each.interface}
            family = f"ipv{ip_network(each.cidr).version}" if each.cidr else "ipv4DHCP"
            if each.cidr:
                entry["ipAddressFromIPPool"] = self._pool(place, each)["metadata"]["name"]
            if each.gateway:
                entry["routes"] = [
                    {"network": "0.0.0.0" if family == "ipv4" else "::", "gateway": {"string": each.gateway}}
                ]
            networks.setdefault(family, []).append(entry)
        data = {
            "links": {"ethernets": links},
            "networks": networks,
            "services": {"dns": self.dns_servers} if self.dns_servers else None,
        }
        # The provider adds `providerid` to the config drive only if there is a `metaData` block.
        names = [{"key": key, "object": "machine"} for key in ("name", "local-hostname", "local_hostname")]
        spec = {
            "clusterName": place.name,
            "metaData": {"objectNames": names},
            "networkData": without_none(data) if links else None,
        }
        return place.hashed(self.kind("DataTemplate"), "nodes", without_none(spec))

    def parts(self, place: Place) -> Parts:
        agent = {
            "kubelet": {"extraArgs": ["provider-id=metal3://{{ ds.meta_data.providerid }}"]},
            "nodeLabels": ["metal3.io/uuid={{ ds.meta_data.uuid }}"],
        }
        return Parts(
            {"controlPlaneEndpoint": self.endpoint.host_and_port(), "cloudProviderEnabled": False},
            [*(self._pool(place, each) for each in self.networks if each.cidr), self._data_template(place)],
            nodes={"agentConfig": agent},
            servers={"serverConfig": NO_RKE2_CLOUD_CONTROLLER},
            manifests={"kube-vip": self.endpoint.kube_vip()},
        )

    def machine_spec(self, place: Place, machine: Metal3Machine, *, control_plane: bool) -> Object:
        return {
            "image": machine.image.to_dict(),
            "hostSelector": {"matchLabels": machine.host_selector},
            "dataTemplate": {"name": self._data_template(place)["metadata"]["name"]},
        }

    def versions(self) -> Iterable[Versioned]:
        return [self.endpoint.versioned()]
