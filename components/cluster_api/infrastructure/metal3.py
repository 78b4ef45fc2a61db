"""Servers that `BareMetalOperator` manages."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from ipaddress import ip_address, ip_network
from typing import Annotated, Literal

from pydantic import Field

from metalfleet.base.model import Model, Problem, nearest
from metalfleet.base.versions import Versioned
from metalfleet.catalog import versions
from metalfleet.components.cluster_api.addons import NO_RKE2_CLOUD_CONTROLLER, Endpoint
from metalfleet.components.cluster_api.infrastructure.base import (
    Infrastructure,
    Machine,
    Parts,
    Place,
    Release,
)
from metalfleet.components.cluster_api.infrastructure.metal3_networks import (
    RANGE,
    Network,
    Networks,
    ip_pool,
    link_monitoring,
    network_data,
)
from metalfleet.components.common.fields import HttpUrl, IpAddress, Labels
from metalfleet.components.common.interfaces import second_gateways
from metalfleet.components.common.marks import Recorded
from metalfleet.kube.objects import Object, dig, without_none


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
    networks: Networks | None = None
    """For a pool on other hardware or another subnet: in place of `infrastructure.networks`."""

    @property
    def selector(self) -> dict[str, str]:
        """As the provider gets it."""
        return {**self.host_selector, **dig(self.spec, "hostSelector", "matchLabels", default={})}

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


class Metal3(Infrastructure):
    release = Release("metal3", "capm3-system", versions.METAL3_PROVIDER)
    ipam = Release("metal3", "metal3-ipam-system", versions.METAL3_IPAM)
    prefix = "Metal3"

    provider: Literal["metal3"]
    machine: Metal3Machine
    endpoint: Endpoint
    networks: Networks = Field(default_factory=list)
    """The nodes' interfaces and addresses. Without any, each host keeps the `networkData` of its inventory."""
    dns_servers: list[IpAddress] = Field(default_factory=list)
    shared_hosts: Annotated[bool, Recorded()] = False
    """Consent to select hosts that other clusters select too. A host may then pass from one to another."""

    def problems(self) -> Iterator[Problem]:
        if self.machine.networks is not None:
            yield Problem("machine.networks", "is for a pool's `machine`; use `infrastructure.networks` here")
        if self.dns_servers and not self.networks:
            yield Problem(
                "dnsServers", "has no effect without `networks`; put them in the hosts' networkData"
            )

    def networks_of(self, machine: Metal3Machine) -> list[Network]:
        return self.networks if machine.networks is None else machine.networks

    def ranges(self, machines: Mapping[str, Metal3Machine]) -> Iterator[tuple[str, str, Network]]:
        """For machines by the path of their group: that path, and each network with a range, and its path."""
        for group, machine in machines.items():
            home = "infrastructure" if machine.networks is None else f"{group}.machine"
            for index, network in enumerate(self.networks_of(machine)):
                if network.cidr:
                    yield group, f"{home}.networks[{index}]", network

    def pool_problems(self, groups: Mapping[str, tuple[Metal3Machine, int]]) -> Iterator[Problem]:
        """For each group's machine, and how many of those there are during a rollout."""
        pools, needed = dict[str, tuple[str, Network]](), Counter[str]()
        for group, path, network in self.ranges({group: each[0] for group, each in groups.items()}):
            first_path, first = pools.setdefault(network.pool_name, (path, network))
            needed[network.pool_name] += groups[group][1]
            if first.to_dict(*RANGE) != network.to_dict(*RANGE):
                yield Problem(
                    f"{path}.pool", f"{first_path} has another range in {first.pool_name}; name another"
                )
        for name, (path, network) in pools.items():
            if network.holds(self.endpoint.address):
                yield Problem(
                    "infrastructure.endpoint.address",
                    f"is in the range of {network.interface}; choose one outside",
                )
            if network.size < needed[name]:
                yield Problem(
                    f"{path}.end",
                    f"the range has {network.size} addresses, and a rollout needs {needed[name]}; widen it",
                )

    def endpoint_problems(self, servers: Metal3Machine, *, strictly: bool) -> Iterator[Problem]:
        """:param strictly: Also refuse what is seldom meant, but can work."""
        listed, address, named = self.networks_of(servers), self.endpoint.address, self.endpoint.interface
        for each in listed:
            if address in (each.gateway, *(route.via for route in each.routes)):
                yield Problem("endpoint.address", f"is a router on {each.interface}; choose a free address")
            if each.bond and named in each.bond.interfaces:
                yield Problem("endpoint.interface", f"is part of {each.interface}; name that")
                return
        if not (strictly and listed):
            return
        yield from (each.under("networks") for each in second_gateways(listed))
        carriers = (
            [each for each in listed if each.interface == named]
            if named
            else [each for each in listed if each.gateway] or listed
        )
        if not carriers:
            yield Problem(
                "endpoint.interface",
                f"{named} is not in `networks`; {nearest(str(named), [each.interface for each in listed])}",
            )
        elif not any(
            each.uses_dhcp(listed) or (each.cidr and ip_address(address) in ip_network(each.cidr))
            for each in carriers
        ):
            yield Problem(
                "endpoint.address",
                f"is not on the network of {carriers[0].interface}; choose an address there, or another `interface`",
            )

    def _data_template(self, place: Place, machine: Metal3Machine) -> Object:
        # The provider adds `providerid` to the config drive only if there is a `metaData` block.
        names = [{"key": key, "object": "machine"} for key in ("name", "local-hostname", "local_hostname")]
        spec = {
            "clusterName": place.name,
            "metaData": {"objectNames": names},
            "networkData": network_data(place, self.networks_of(machine), self.dns_servers),
        }
        return place.hashed(self.kind("DataTemplate"), "nodes", without_none(spec))

    def parts(self, place: Place) -> Parts:
        agent = {
            "kubelet": {"extraArgs": ["provider-id=metal3://{{ ds.meta_data.providerid }}"]},
            "nodeLabels": ["metal3.io/uuid={{ ds.meta_data.uuid }}"],
        }
        cluster = {
            "controlPlaneEndpoint": self.endpoint.host_and_port(),
            "cloudProviderEnabled": False,
            "failureDomains": [{"name": rack, "controlPlane": True} for rack in place.racks] or None,
        }
        return Parts(
            without_none(cluster),
            nodes={"agentConfig": agent},
            servers={"serverConfig": NO_RKE2_CLOUD_CONTROLLER},
            manifests={"kube-vip": self.endpoint.kube_vip()},
        )

    def machine_spec(self, place: Place, machine: Metal3Machine, *, control_plane: bool) -> Object:
        return {
            "image": machine.image.to_dict(),
            "hostSelector": {"matchLabels": machine.host_selector},
            "dataTemplate": {"name": self._data_template(place, machine)["metadata"]["name"]},
        }

    def machine_objects(self, place: Place, machine: Metal3Machine) -> Iterable[Object]:
        pools = [ip_pool(place, each) for each in self.networks_of(machine) if each.cidr]
        return [*pools, self._data_template(place, machine)]

    def machine_config(self, machine: Metal3Machine) -> Object:
        return link_monitoring(self.networks_of(machine))

    def versions(self) -> Iterable[Versioned]:
        return [self.endpoint.versioned()]
