"""The settings of a Rancher server."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, SecretStr

from metalfleet.base.model import Model, Problem, nearest
from metalfleet.base.versions import Versioned, numbers
from metalfleet.catalog import versions
from metalfleet.catalog.images import Registry
from metalfleet.components.common.cert_manager import CertManagerArgs
from metalfleet.components.common.certificates import certificate_problems
from metalfleet.components.common.fields import (
    ChartRepository,
    Computable,
    DnsName,
    Name,
    Pem,
    Port,
    Secret,
    Values,
    Version,
    leaves,
    matching,
    readable,
    reserved,
)
from metalfleet.components.rancher import releases
from metalfleet.components.rancher.backup_args import BackupArgs
from metalfleet.components.rancher.kinds import MULTI_CLUSTER
from metalfleet.kube.objects import dig

SHORTEST_PASSWORD = 12
"""The default of Rancher's `password-min-length`."""

_RESERVED = {
    "hostname": "use `hostname`",
    "bootstrapPassword": "use `bootstrapPassword`, which reaches Rancher by Secret",
    "replicas": "use `replicas`",
    "features": "use `features`",
    "agentTLSMode": "use `agentTlsMode`",
    "additionalTrustedCAs": "use `additionalCa`",
    "proxy": "use `proxy.url`",
    "noProxy": "use `proxy.noProxy`",
    "systemDefaultRegistry": "use `registry.host`",
    "privateCA": "use `tls.ca`",
    "noDefaultAdmin": "Rancher counts as ready once it has made its first admin",
    **dict.fromkeys(("tls", "ingress.tls", "gateway.gatewayClass.tls"), "use `tls.source`"),
    **dict.fromkeys(("nameOverride", "fullnameOverride"), "Rancher's Deployment must be named rancher"),
}
_OUR_VARIABLES = {
    "CATTLE_SERVER_URL": "hostname",
    "CATTLE_BOOTSTRAP_PASSWORD": "bootstrapPassword",
    **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"), "proxy"),
}


def _not_an_address(name: str) -> str:
    if name.replace(".", "").isdigit():
        raise ValueError(f"{name} is an address, which an Ingress cannot serve; use a DNS name for it")
    return name


class TlsArgs(Model):
    source: Literal["rancher", "letsEncrypt", "secret", "external"] = "rancher"
    """Rancher's own CA, Let's Encrypt, your `certificate`, or a load balancer that ends TLS."""
    certificate: Pem | None = None
    """The server's certificate, followed by any intermediate ones."""
    key: Secret | None = None
    ca: Pem | None = None
    """The private CA behind the certificate. Leave it out for a public one."""
    email: Annotated[str, matching(r"[-+.\w]+@[-.\w]+", "an email address")] | None = None
    environment: Literal["production", "staging"] = "production"
    """Of Let's Encrypt."""
    allow_new_ca: bool = False
    """Let the CA change although clusters are registered. Their agents must then be redeployed by hand."""

    def problems(self) -> Iterator[Problem]:
        needed = {"secret": ("certificate", "key"), "letsEncrypt": ("email",)}.get(self.source, ())
        belongs = {
            "certificate": "secret",
            "key": "secret",
            "email": "letsEncrypt",
            "environment": "letsEncrypt",
        }
        for key in needed:
            if getattr(self, key) is None:
                yield Problem(key, f"is required with `source: {self.source}`")
        for key in self.changed_keys():
            if belongs.get(key, self.source) != self.source:
                yield Problem(key, f"does nothing with `source: {self.source}`; set `source: {belongs[key]}`")
        if self.source == "rancher" and self.ca:
            yield Problem("ca", "Rancher makes its own CA with `source: rancher`; set another source")
        if self.source == "letsEncrypt" and self.environment == "staging" and not self.ca:
            yield Problem("ca", "is required for staging, which nothing trusts; give its root certificates")

    @property
    def publishes_ca(self) -> bool:
        return self.source == "rancher" or self.ca is not None

    @property
    def needs_cert_manager(self) -> bool:
        return self.source in ("rancher", "letsEncrypt")


class ProxyArgs(Model):
    url: Secret
    """For HTTP and HTTPS. It may hold a login, so it reaches Rancher by Secret."""
    no_proxy: tuple[Annotated[str, matching(r"[-.:/*\w]+", "one host, domain or network")], ...] = ()
    """Besides loopback, private networks and the cluster's own names."""

    def problems(self) -> Iterator[Problem]:
        if not (readable(self.url) or "http://").startswith(("http://", "https://", "socks5://")):
            yield Problem("url", "must start with http://, https:// or socks5://")


class RegistryArgs(Model):
    host: Annotated[
        str, matching(r"[-.\w]+(:\d+)?(/[-.\w]+)*", "a registry, such as registry.example.com:5000")
    ]
    """Where Rancher and its clusters pull Rancher's images."""
    username: str | None = None
    password: Secret | None = None
    bundled_charts: bool = True
    """Use the system charts inside Rancher's image, and not those on the internet."""

    def problems(self) -> Iterator[Problem]:
        yield from self.paired("username", "password")

    def login(self) -> Registry:
        return Registry(self.host.partition("/")[0], None, self.username, self.password)


class RancherServerArgs(Model):
    """A Rancher server."""

    hostname: Computable[Annotated[DnsName, AfterValidator(_not_an_address)]]
    bootstrap_password: Secret
    """The first password of `admin`. Rancher reads it once, at first installation."""
    port: Port = 443
    """Where browsers and agents reach the hostname."""
    version: Version | None = None
    repository: ChartRepository | None = None
    replicas: Annotated[int, Field(ge=1)] = 3
    ingress_class: DnsName | None = None
    """By default, the cluster's default class."""
    tls: TlsArgs = Field(default_factory=TlsArgs)
    agent_tls_mode: Literal["strict", "system-store"] | None = None
    """By default `strict` when there is a CA to publish, else `system-store`."""
    additional_ca: Pem | None = None
    """What Rancher itself must trust, such as the CA of a login provider."""
    proxy: ProxyArgs | None = None
    registry: RegistryArgs | None = None
    features: dict[Name, bool] = Field(default_factory=dict)
    """The defaults of feature flags, read at start. Some, such as `turtles`, can only be set here."""
    cert_manager: CertManagerArgs = Field(default_factory=CertManagerArgs)
    backup: BackupArgs | None = None
    """Without it, an upgrade has no way back."""
    values: Values = Field(default_factory=dict)
    """Extra chart values."""
    verify_url: bool = True
    """False if this machine can reach Rancher neither by its hostname nor by its address."""
    adopt: bool = False
    """Manage the Helm release `cattle-system/rancher` that the cluster has. It stays on removal."""
    timeout: Annotated[int, Field(ge=1)] = 1200
    """Seconds to wait for each stage."""

    @property
    def url(self) -> str:
        return f"https://{self.hostname}{'' if self.port == 443 else f':{self.port}'}"

    @property
    def chart_version(self) -> str:
        return (self.version or versions.RANCHER).removeprefix("v")

    @property
    def runs_chart_version(self) -> bool:
        """False when `values` names an image tag of its own."""
        return not (self.values.get("rancherImageTag") or dig(self.values, "image", "tag"))

    def versioned(self, default: str = versions.RANCHER) -> Versioned:
        return Versioned("version", self.version and self.version.removeprefix("v"), default, one_minor=True)

    def problems(self) -> Iterator[Problem]:
        """A subclass that overrides this must call it."""
        tls, password = self.tls, readable(self.bootstrap_password)
        if password is not None and len(password) < SHORTEST_PASSWORD:
            yield Problem("bootstrapPassword", f"is too short; use at least {SHORTEST_PASSWORD} characters")
        if numbers(self.chart_version) < releases.OLDEST:
            yield Problem("version", f"{self.version} is too old; use 2.12 or later")
        checked = certificate_problems(
            self.hostname, certificate=tls.certificate, key=readable(tls.key), ca=tls.ca
        )
        yield from (problem.under("tls") for problem in checked)
        if self.agent_tls_mode == "strict" and not tls.publishes_ca:
            # https://github.com/rancher/rancher/issues/46798
            yield Problem(
                "agentTlsMode", "strict agents crash without a CA; set `tls.ca`, or use system-store"
            )
        if self.backup:
            yield from (problem.under("backup") for problem in self.backup.misfits(self.chart_version))
        yield from self._feature_problems()
        yield from self._expansion_problems()
        yield from reserved("values", self.values, _RESERVED)
        for key in ("extraEnv", "imagePullSecrets"):
            if not isinstance(self.values.get(key, []), list):
                yield Problem(f"values.{key}", "must be a list")
        for path, name in leaves(self.values.get("extraEnv")):
            if path[1:] == ("name",) and name in _OUR_VARIABLES:
                yield Problem(
                    f"values.extraEnv[{path[0]}]", f"{name} follows `{_OUR_VARIABLES[name]}`; use that"
                )

    def _expansion_problems(self) -> Iterator[Problem]:
        given = self.values.get("extraEnv")
        names = [name for path, name in leaves(given) if path[1:] == ("name",) and isinstance(name, str)]
        for path, value in leaves(given):
            text = readable(value) if path[1:] == ("value",) and isinstance(value, SecretStr) else None
            if text and any(f"$({name})" in text for name in names):
                yield Problem(
                    f"values.extraEnv[{path[0]}].value",
                    "refers to another variable, which Kubernetes does not expand in a secret; write it out",
                )

    def _feature_problems(self) -> Iterator[Problem]:
        known = releases.feature_flags(self.chart_version)
        for name in self.features:
            if known and name not in known:
                yield Problem(
                    f"features.{name}",
                    f"Rancher {self.chart_version} has no such flag, and would ignore them all; "
                    f"{nearest(name, known)}",
                )
        if self.features.get(MULTI_CLUSTER) is False:
            yield Problem(f"features.{MULTI_CLUSTER}", "users, projects and imports need it; leave it on")
