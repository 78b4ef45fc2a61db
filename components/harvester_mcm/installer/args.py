"""The settings of the installer's files."""

import json
import re
from collections.abc import Iterator
from ipaddress import ip_address, ip_network
from typing import Annotated, Any, Literal

from pydantic import Field, SecretStr

from metalfleet.base.computed import derived, sources_in
from metalfleet.base.model import Model, Problem, nearest, repeats
from metalfleet.base.versions import numbers
from metalfleet.catalog import versions
from metalfleet.components.common.fields import (
    ComputableAddress,
    DnsName,
    HttpUrl,
    Secret,
    Values,
    Version,
    Vlan,
    matching,
    readable,
)
from metalfleet.components.harvester_mcm.fields import Ipv4, Ipv4Cidr, Nic
from metalfleet.components.harvester_mcm.installer.config import config_problems
from metalfleet.components.harvester_mcm.networks.args import BondMode, Mtu
from metalfleet.kube.objects import without_none

# GetSystemSettingsAllowList in harvester-installer's pkg/config/config.go. Any other name stops it.
_SINCE_1_6 = """
    additional-ca api-ui-version auto-disk-provision-paths auto-rotate-rke2-certs backup-target
    containerd-registry csi-driver-config default-storage-class default-vm-termination-grace-period-seconds
    harvester-csi-ccm-versions http-proxy kubeconfig-default-token-ttl-minutes log-level ntp-servers
    overcommit-config release-download-url server-version ssl-certificates ssl-parameters storage-network
    support-bundle-expiration support-bundle-image support-bundle-namespaces
    support-bundle-node-collection-timeout support-bundle-timeout ui-index ui-path ui-plugin-index ui-source
    upgradable-versions upgrade-checker-enabled upgrade-checker-url vip-pools vm-force-reset-policy
    volume-snapshot-class
"""
_SINCE_1_8 = """
    additional-guest-memory-overhead-ratio cluster-pod-security-standard csi-online-expand-validation
    kubevirt-migration longhorn-v2-data-engine-enabled max-hotplug-ratio rancher-cluster
    ui-plugin-bundled-version upgrade-config vm-migration-network
"""
_EXPLAINED = {
    "rancher-manager-support": "stops the installer in every release; `manager: embedded` sets it afterwards",
    "cluster-registration-url": "is written for you; name the Rancher in `manager`",
}

Addon = Literal[
    "harvester_vm_import_controller",
    "harvester_pcidevices_controller",
    "harvester_seeder",
    "rancher_monitoring",
    "rancher_logging",
    "nvidia_driver_toolkit",
    "kubeovn_operator",
    "descheduler",
]
Device = Annotated[str, matching(r"/dev/\S+", "a device, such as /dev/disk/by-id/wwn-0x5000c500a1b2c3d4")]
Mac = Annotated[str, matching(r"([0-9A-Fa-f]{2}:){5}[0-9A-Fa-f]{2}", "a MAC address")]


class NodeArgs(Model):
    hostname: DnsName
    device: Device
    """The disk to install on. The installer wipes it."""
    data_disk: Device | None = None
    """A disk for VM data. The installer wipes it."""
    interfaces: tuple[Nic, ...] = Field(min_length=1)
    ip: Ipv4 | None = None
    """Without it the node uses DHCP."""
    role: Literal["default", "management", "worker", "witness"] = "default"
    config: Values = {}
    """Extra keys for this node's file. One that has a setting is refused."""

    def problems(self) -> Iterator[Problem]:
        return config_problems(self.config)


class InstallerArgs(Model):
    """The first of `nodes` creates the cluster, and the others join it."""

    version: Version | None = None
    """The Harvester release to install."""
    iso_url: HttpUrl | None = None
    """A mirror of that release's image."""
    automatic: bool = False
    """Wipe the disks and install without asking."""
    token: Secret
    password: Secret | None = None
    """For the user `rancher`, as `openssl passwd -6` prints it."""
    ssh_authorized_keys: tuple[str, ...] = ()
    vip: ComputableAddress[Ipv4]
    vip_hw_addr: Mac | None = None
    """Lease the VIP by DHCP for this MAC address."""
    subnet: Ipv4Cidr | None = None
    gateway: Ipv4 | None = None
    dns_nameservers: tuple[Ipv4, ...] = ()
    ntp_servers: tuple[str, ...] = ()
    vlan_id: Vlan | None = None
    mtu: Mtu | None = None
    bond_mode: BondMode = "active-backup"
    system_settings: Values = {}
    """Harvester's settings by name. A map, number or boolean is written as JSON."""
    addons: tuple[Addon, ...] = ()
    nodes: tuple[NodeArgs, ...] = Field(min_length=1)
    config: Values = {}
    """Extra keys for every file. One that has a setting is refused."""

    @property
    def release(self) -> str:
        return f"v{(self.version or versions.HARVESTER).removeprefix('v')}"

    def problems(self) -> Iterator[Problem]:
        if not (self.password or self.ssh_authorized_keys):
            yield Problem("", "give `password` or `sshAuthorizedKeys`; the installer needs one")
        if (token := readable(self.token)) is not None and not re.fullmatch(r"[ -~]+", token):
            yield Problem("token", "must be printable ASCII on one line")
        if self.iso_url and not self.version:
            yield Problem("version", "is required with `isoUrl`, as each release accepts different settings")
        if numbers(self.release) < (1, 6):
            yield Problem("version", f"{self.release} is too old; use v1.6.0 or later")
        if self.nodes[0].role in ("worker", "witness"):
            yield Problem("nodes[0].role", "the first node creates the cluster; put a management node first")
        for key in ("hostname", "ip"):
            for index, first in repeats(getattr(node, key) for node in self.nodes):
                yield Problem(f"nodes[{index}].{key}", f"is that of nodes[{first}]; give each its own")
        yield from self._address_problems()
        yield from self._setting_problems()
        yield from config_problems(self.config)

    def unworkable(self) -> Iterator[Problem]:
        ends = [str(ip_network(self.subnet)[index]) for index in (0, -1)] if self.subnet else []
        for path, address in without_none({"vip": self.vip, "gateway": self.gateway, **self._static}).items():
            if address in ends:
                yield Problem(
                    path, f"{address} is the first or last address of {self.subnet}; choose another"
                )
            elif path != "gateway" and address == self.gateway:
                yield Problem(path, f"{address} is the gateway; choose a free address")

    @property
    def _static(self) -> dict[str, str]:
        return {f"nodes[{index}].ip": node.ip for index, node in enumerate(self.nodes) if node.ip}

    def _address_problems(self) -> Iterator[Problem]:
        static = self._static
        needed = {"subnet": self.subnet, "gateway": self.gateway, "dnsNameservers": self.dns_nameservers}
        for key in (key for key, value in needed.items() if static and not value):
            yield Problem(key, "is required when a node has an `ip`")
        for path, address in without_none({"vip": self.vip, "gateway": self.gateway, **static}).items():
            if self.subnet and ip_address(address) not in ip_network(self.subnet):
                yield Problem(path, f"{address} is outside {self.subnet}")
            if path in static and address == self.vip:
                yield Problem(path, f"{address} is the VIP; give the node its own address")

    def _setting_problems(self) -> Iterator[Problem]:
        allowed = (_SINCE_1_6 + _SINCE_1_8 * (numbers(self.release) >= (1, 8))).split()
        for name, value in self.system_settings.items():
            if name not in allowed:
                unknown = f"would stop the installer of {self.release}; {nearest(name, allowed)}"
                yield Problem(f"systemSettings.{name}", _EXPLAINED.get(name, unknown))
            elif name == "containerd-registry" and not _is_json_map(value):
                yield Problem(f"systemSettings.{name}", "must be a map; anything else stops the installer")


def _is_json_map(value: Any) -> bool:
    if sources_in(value):
        return True
    text = readable(value) if isinstance(value, SecretStr) else as_text(value)
    try:
        return text is None or isinstance(json.loads(text), dict)
    except ValueError:
        return False


def as_text(value: Any) -> str:
    return derived(_as_text, value)


def _as_text(value: Any) -> str:
    value = value.get_secret_value() if isinstance(value, SecretStr) else value
    return value if isinstance(value, str) else json.dumps(value, default=SecretStr.get_secret_value)
