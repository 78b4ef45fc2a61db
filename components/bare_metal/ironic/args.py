"""Ironic's settings, with the rules of ironic-standalone-operator's webhook."""

import re
from collections.abc import Iterator
from ipaddress import ip_address
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from metalfleet.base import certificates
from metalfleet.base.computed import sources_in
from metalfleet.base.model import Model, Problem, invalid, repeats
from metalfleet.base.versions import numbers
from metalfleet.catalog import versions
from metalfleet.components.bare_metal.hosts.disks import ImageUrl
from metalfleet.components.bare_metal.ironic.networking import Networking
from metalfleet.components.common.fields import (
    Computable,
    ComputableUrl,
    HttpUrl,
    IpAddress,
    Labels,
    Pem,
    Secret,
    Values,
    Version,
    Vlan,
    readable,
    reserved,
)
from metalfleet.components.common.marks import Recorded

EXTERNAL_KEYS = ("url", "username", "password", "ca")


class NoInspector(Model):
    """Settings among which somebody may still expect ironic-inspector."""

    @model_validator(mode="before")
    @classmethod
    def _no_inspector(cls, data: Any) -> Any:
        if isinstance(data, dict) and (found := list(inspector_problems(data))):
            raise invalid(found)
        return data


def inspector_problems(keys: dict[str, Any]) -> Iterator[Problem]:
    for key in keys:
        if "inspector" in str(key).lower():
            yield Problem(key, "Ironic now inspects hosts by itself, and there is no inspector; remove this")


def _names_addresses(pem: str | None) -> bool:
    from cryptography.x509 import IPAddress, SubjectAlternativeName

    return bool(sources_in(pem)) or any(
        isinstance(each.value, SubjectAlternativeName) and each.value.get_values_for_type(IPAddress)
        for certificate in certificates.parsed(pem or "")[:1]
        for each in certificate.extensions
    )


class Tls(Model):
    """On by default, with a self-signed certificate from cert-manager."""

    enabled: bool = True
    certificate: Pem | None = None
    """Your own. It must cover `ironic.ironic.svc` and `networking.ipAddress`; in high availability, each node's IP."""
    key: Secret | None = None
    bmc_ca: Pem | None = Field(None, alias="bmcCA")
    """Trusted for the BMCs' certificates."""
    trusted_ca: Pem | None = Field(None, alias="trustedCA")
    """Trusted for image servers."""
    disable_virtual_media_tls: bool | None = Field(None, alias="disableVirtualMediaTLS")
    insecure_rpc: bool | None = Field(None, alias="insecureRPC")
    """With high availability: the replicas do not verify each other's certificate."""

    def problems(self) -> Iterator[Problem]:
        yield from self.paired("certificate", "key")
        if self.certificate and not self.enabled:
            yield Problem("certificate", "would not be used, as `enabled` is false")


class Database(Model):
    """An external MariaDB. Without one, Ironic forgets its nodes at each restart and is told them again."""

    host: Computable[str]
    name: str
    username: Secret
    password: Secret
    ca: Pem | None = None


class AgentImage(Model):
    kernel: ImageUrl
    initramfs: ImageUrl
    architecture: Literal["x86_64", "aarch64"] | None = None


class PrometheusExporter(Model):
    enabled: bool = True
    bind_address: IpAddress | None = None
    disable_service_monitor: bool | None = None
    sensor_collection_interval: int | None = None

    @property
    def monitored(self) -> bool:
        return self.enabled and not self.disable_service_monitor

    def problems(self) -> Iterator[Problem]:
        if self.monitored and self.bind_address and ip_address(self.bind_address).is_loopback:
            yield Problem(
                "bindAddress", "is loopback, where nothing can scrape it; set disableServiceMonitor"
            )


class ProviderNetwork(Model):
    type: Literal["idle", "inspection", "cleaning", "rescuing", "servicing", "provisioning"]
    mode: Literal["access", "trunk", "hybrid"]
    native_vlan: Vlan = Field(alias="nativeVLAN")
    allowed_vlans: list[str] | None = Field(None, alias="allowedVLANs")
    mtu: int | None = None

    def problems(self) -> Iterator[Problem]:
        if (self.mode == "access") == bool(self.allowed_vlans):
            yield Problem("allowedVLANs", "is required in trunk and hybrid mode, and refused in access mode")
        for index, entry in enumerate(self.allowed_vlans or ()):
            ids = (
                [int(part) for part in entry.split("-")]
                if re.fullmatch(r"\d{1,4}(-\d{1,4})?", entry)
                else [0]
            )
            if ids != sorted(set(ids)) or not 1 <= ids[0] <= ids[-1] <= 4094:
                yield Problem(f"allowedVLANs[{index}]", f"{entry!r} is not an id or rising range in 1-4094")


class NetworkingService(Model):
    enabled: bool = True
    provider_networks: list[ProviderNetwork] = Field(default_factory=list)
    switch_config_secret_name: str | None = None
    switch_credentials_secret_name: str | None = None

    def problems(self) -> Iterator[Problem]:
        for index, first in repeats(network.type for network in self.provider_networks):
            yield Problem(f"providerNetworks[{index}].type", f"is the same as that of entry {first}")


class IronicOperatorArgs(Model):
    """ironic-standalone-operator, which runs Ironic."""

    version: Version | None = None
    manifest: Annotated[HttpUrl | None, Recorded()] = None
    """A mirror of the release manifest; `{version}` in it is filled in."""
    image: str | None = None
    agent_base_url: HttpUrl | None = None
    """Where each Ironic pod downloads the agent from (`IPA_BASEURI`)."""
    env: dict[str, str] = Field(default_factory=dict)
    """More of its environment, such as `IPA_HTTPS_PROXY`."""
    pod_spec: Values = Field(default_factory=dict)
    """Extra fields of its pod, such as `tolerations`."""

    def problems(self) -> Iterator[Problem]:
        return pod_spec_problems(self.pod_spec)


def pod_spec_problems(pod_spec: dict[str, Any]) -> Iterator[Problem]:
    return reserved(
        "podSpec", pod_spec, dict.fromkeys(("containers", "volumes"), "it would replace upstream's")
    )


class IronicArgs(NoInspector):
    """The Ironic to install or, in `external` mode, the one to use."""

    url: ComputableUrl[HttpUrl] | None = None
    """Of an external Ironic, such as `https://ironic.example.com:6385/v1/`."""
    ca: Pem | None = None
    """Trusted for `url`; by default, the system's roots."""
    username: Secret | None = None
    password: Secret | None = None
    """With `username`. An Ironic that is installed without them gets a random login."""

    version: Literal["35.0", "37.0", "38.0", "latest"] | None = None
    networking: Networking = Field(default_factory=Networking)
    external_dhcp: Annotated[bool, Recorded()] = False
    """Says that the site's own DHCP server sends network-booting hosts to Ironic."""
    node_selector: Labels | None = None
    tls: Tls = Field(default_factory=Tls)
    database: Database | None = None
    high_availability: bool = False
    agent_images: list[AgentImage] | None = None
    """In place of the agent that each Ironic pod would download."""
    prometheus_exporter: PrometheusExporter | None = None
    networking_service: NetworkingService | None = None
    operator: IronicOperatorArgs = Field(default_factory=IronicOperatorArgs)
    spec: Values = Field(default_factory=dict)
    """Other fields of the Ironic object, such as `images`, `deployRamdisk` and `extraConfig`."""

    def problems(self) -> Iterator[Problem]:
        yield from self.paired("username", "password")
        if not self.url and not re.fullmatch(r"[-\w]+", readable(self.username) or "-", re.ASCII):
            yield Problem("username", "may hold only letters, digits, '-' and '_'")
        if (pinned := self.networking.given("interface", "ipAddress")) and not self.node_selector:
            yield Problem(
                "nodeSelector", f"is required with networking.{pinned[0]}, to pick nodes that have it"
            )
        yield from self._high_availability_problems()
        dhcp, version = self.networking.dhcp, self.version or versions.IRONIC
        if dhcp and dhcp.extra_ranges and version != "latest" and numbers(version) < numbers("37.0"):
            yield Problem("networking.dhcp.extraRanges", 'needs a newer Ironic; set version: "37.0"')
        for index, first in repeats(image.architecture or "" for image in self.agent_images or ()):
            yield Problem(f"agentImages[{index}].architecture", f"is the same as that of entry {first}")
        own = "version networking nodeSelector tls database highAvailability prometheusExporter networkingService"
        settings = {key: f"use ironic.{key}" for key in own.split()}
        settings |= {
            "overrides.agentImages": "use ironic.agentImages",
            "apiCredentialsName": "use ironic.password",
        }
        yield from reserved("spec", self.spec, settings)

    def unworkable(self) -> Iterator[Problem]:
        tls = self.tls
        if (
            self.high_availability
            and tls.enabled
            and not (tls.insecure_rpc or _names_addresses(tls.certificate))
        ):
            yield Problem(
                "tls",
                "with highAvailability, the replicas call each other by IP address, and no host could be enrolled; "
                "give a `certificate` that covers the address of every node that Ironic may run on, "
                "or set `insecureRPC: true` to leave those calls unverified",
            )
        if self.database and {*(readable(self.database.password) or "")} & {*"@%$"}:
            yield Problem(
                "database.password", "Ironic puts it into a URL as it is; choose one without `@`, `%` and `$`"
            )

    def _high_availability_problems(self) -> Iterator[Problem]:
        if not self.high_availability:
            if self.tls.insecure_rpc is not None:
                yield Problem("tls.insecureRPC", "applies only with highAvailability; remove it")
            return
        if self.database is None:
            yield Problem("database", "is required with highAvailability")
        for key in self.networking.given("ipAddress", "dhcp", "keepalived"):
            yield Problem(f"networking.{key}", "cannot be combined with highAvailability; keep one")
        if self.prometheus_exporter and self.prometheus_exporter.monitored:
            yield Problem("prometheusExporter.disableServiceMonitor", "must be true with highAvailability")
