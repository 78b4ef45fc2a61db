"""The settings of `BareMetalOperator`."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from metalfleet.base.consequence import abbreviate
from metalfleet.base.model import Problem
from metalfleet.base.versions import numbers
from metalfleet.catalog import versions
from metalfleet.components.bare_metal.host_list import HostList
from metalfleet.components.bare_metal.hosts.args import Host
from metalfleet.components.bare_metal.hosts.network_fleet import network_problems
from metalfleet.components.bare_metal.ironic.args import (
    EXTERNAL_KEYS,
    IronicArgs,
    NoInspector,
    inspector_problems,
    pod_spec_problems,
)
from metalfleet.components.bare_metal.ironic.networking import Dhcp
from metalfleet.components.bare_metal.kinds import OUR_IRONIC
from metalfleet.components.common.cert_manager import CertManagerArgs
from metalfleet.components.common.fields import HttpUrl, Name, Values, Version, reserved
from metalfleet.components.common.marks import Immutable, Recorded
from metalfleet.components.common.rollout import RolloutArgs

Mode = Literal["production", "developer", "external", "pivot", "existing"]
_LONGEST_NAME = 253 - len("-network-data")


class OperatorArgs(NoInspector):
    """The Bare Metal Operator itself. A change to any of this restarts it."""

    version: Version | None = None
    manifest: Annotated[HttpUrl | None, Recorded()] = None
    """A mirror of the release manifest; `{version}` in it is filled in."""
    image: str | None = None
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = None
    deploy_kernel_url: HttpUrl | None = None
    deploy_ramdisk_url: HttpUrl | None = None
    """With `deployKernelUrl`. Without them, Ironic serves the agent from its own pod."""
    env: dict[str, str] = Field(default_factory=dict)
    """More of its environment, such as `PROVISIONING_LIMIT`."""
    pod_spec: Values = Field(default_factory=dict)
    """Extra fields of its pod, such as `tolerations`."""

    def problems(self) -> Iterator[Problem]:
        yield from self.paired("deploy_kernel_url", "deploy_ramdisk_url")
        own = {"DEPLOY_KERNEL_URL": "use deployKernelUrl", "DEPLOY_RAMDISK_URL": "use deployRamdiskUrl"}
        own |= dict.fromkeys(
            ("IRONIC_ENDPOINT", "IRONIC_NAME", "IRONIC_NAMESPACE"), "use mode and ironic.url"
        )
        yield from reserved("env", self.env, own)
        yield from (problem.under("env") for problem in inspector_problems(self.env))
        yield from pod_spec_problems(self.pod_spec)


class HostRolloutArgs(RolloutArgs):
    """How many hosts a new image, RAID or inspection takes out of service at a time. See [rollouts](rollouts.md)."""

    drain_timeout_seconds: PositiveInt = 300
    """For the pods of a wave's nodes to be evicted. After that the rollout stops."""


class BareMetalOperatorArgs(HostList, NoInspector):
    """Metal3 on a cluster, and the hosts that it manages."""

    mode: Mode = "production"
    """What is installed. `production`: Ironic and the operator. `developer`: Ironic and the CRDs.
    `external`: the operator. `pivot`: as production, ready for `clusterctl move`. `existing`: only hosts.
    """
    namespace: Annotated[Name, Immutable()] = "metal3"
    """Of the hosts. Cluster API claims only those in its Machines' namespace."""
    ironic: IronicArgs = Field(default_factory=IronicArgs)
    operator: OperatorArgs = Field(default_factory=OperatorArgs)
    cert_manager: CertManagerArgs = Field(default_factory=CertManagerArgs)
    adopt: bool = False
    """Manage the operators and the Ironic that the cluster has. Hosts have an `adopt` of their own."""
    wait_for_hosts: bool = True
    """False to finish once the hosts are written, without learning whether they work."""
    timeout_seconds: PositiveInt = 3600
    """For Ironic, the hosts, and each wave of a rollout. It starts again whenever a delayed host gets its turn."""
    tolerate_failures: NonNegativeInt = 0
    """How many hosts may fail without failing the run. They are listed all the same."""
    rollout: HostRolloutArgs = HostRolloutArgs()
    removing_hosts: PositiveInt | None = None
    """Consent to remove more than half of the hosts at once: exactly how many."""

    @property
    def installs_ironic(self) -> bool:
        return self.mode in ("production", "developer", "pivot")

    @property
    def dhcp_networks(self) -> list[str]:
        dhcp = self.ironic.networking.dhcp
        return [each.network for each in dhcp.ranges] if dhcp else []

    @property
    def node_clusters(self) -> dict[str, str]:
        """The clusters that hosts are nodes of, each with one such host."""
        return {host.node_of: host.name for host in reversed(self.hosts) if host.node_of}

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from self._mode_problems()
        yield from self.rollout.misfits({host.name: host.labels for host in self.hosts})
        if self.namespace == OUR_IRONIC.namespace:
            yield Problem("namespace", f"{self.namespace} is where Ironic runs; choose another for the hosts")
        if long := [host.name for host in self.hosts if len(host.name) > _LONGEST_NAME]:
            yield Problem(
                "hosts", f"{abbreviate(long, 1)}: a name may have {_LONGEST_NAME} characters; shorten it"
            )
        if dhcp := self.ironic.networking.dhcp:
            yield from self._addresses_in_range(
                dhcp, [each for each in self.hosts if not _has_interfaces(each)]
            )
        elif self.installs_ironic and not self.ironic.external_dhcp:
            booting = [host.name for host in self.hosts if host.state == "new" and host.bmc.network_boot]
            if booting:
                yield Problem(
                    "ironic.networking.dhcp",
                    f"is required, as these hosts boot from the network: {abbreviate(booting)}. Or give them a "
                    "virtual-media BMC address, or set ironic.externalDhcp if the site's DHCP boots them",
                )

    def unworkable(self) -> Iterator[Problem]:
        """What upstream takes and then cannot do. A stack that has it loads, and `check` and `up` refuse it."""
        yield from (problem.under("ironic") for problem in self.ironic.unworkable())
        yield from self.doubts
        yield from network_problems(self.hosts)
        if dhcp := self.ironic.networking.dhcp:
            yield from self._addresses_in_range(dhcp, [*filter(_has_interfaces, self.hosts)])
        kept = [host.name for host in self.hosts if host.network_data and host.network_data.nmstate]
        if kept and self.installs_ironic and not self.operator.image:
            yield Problem(
                "hosts",
                f"{abbreviate(kept)}: networkData.nmstate: upstream's operator and Ironic do not read NMState; "
                "have it translated or give `interfaces`, or name your distribution's operator.image",
            )
        takes_files = numbers(self.operator.version or versions.BARE_METAL_OPERATOR) < (0, 14, 0)
        for host in self.hosts:
            if host.image and host.image.url.startswith("file:") and not takes_files:
                yield Problem(
                    "hosts",
                    f"{host.name}: image.url: operator 0.14 takes no file: URL; serve it over HTTP",
                )

    def _mode_problems(self) -> Iterator[Problem]:
        networking, unused = self.ironic.networking, f"has no effect in {self.mode} mode; remove it"
        for key in self.ironic.changed_keys():
            if self.installs_ironic and key in ("url", "ca"):
                yield Problem(f"ironic.{key}", "is for an Ironic elsewhere; set mode: external, or remove it")
            elif not self.installs_ironic and (self.mode == "existing" or key not in EXTERNAL_KEYS):
                yield Problem(f"ironic.{key}", unused)
        if self.mode == "existing":
            idle = ("operator", "certManager", "adopt")
            yield from (Problem(key, unused) for key in self.changed_keys() if key in idle)
        elif self.mode == "external" and not self.ironic.url:
            yield Problem("ironic.url", "is required in external mode")
        elif self.mode == "developer":
            idle = ("image", "imagePullPolicy", "podSpec")
            yield from (
                Problem(f"operator.{key}", unused) for key in self.operator.changed_keys() if key in idle
            )
            if not networking.given("ipAddress", "externalIP"):
                yield Problem(
                    "ironic.networking.ipAddress", "is required, for the workstation to reach Ironic"
                )
        elif self.mode == "pivot":
            if not (networking.ip_address and networking.interface):
                yield Problem(
                    "ironic.networking", "needs ipAddress and interface in pivot mode, for keepalived"
                )
            if networking.keepalived and not networking.keepalived.enabled:
                yield Problem("ironic.networking.keepalived.enabled", "must be true in pivot mode")

    def _addresses_in_range(self, dhcp: Dhcp, hosts: list[Host]) -> Iterator[Problem]:
        for host in hosts:
            static = (
                [("networkData", each) for each in host.network_data.addresses] if host.network_data else []
            )
            if host.bmc.host.replace(".", "").isdigit() or ":" in host.bmc.host:
                static.append(("bmc.address", host.bmc.host))
            for key, address in static:
                if clash := dhcp.clash(address):
                    yield Problem("hosts", f"{host.name}: {key}: {clash}")


def _has_interfaces(host: Host) -> bool:
    """These may come from NMState, which a stack can have had in its inventory without effect."""
    return bool(host.network_data and host.network_data.interfaces)
