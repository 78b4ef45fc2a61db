"""The keys of a stack that are not components."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import SecretStr, field_validator

from metalfleet.base.model import Model, Problem
from metalfleet.catalog.images import Registry
from metalfleet.components.common.fields import DnsName, HttpUrl, Labels, Name, Pem, Secret, matching


class ClusterArgs(Model):
    """A cluster that exists."""

    kubeconfig: str | Secret | None = None
    """A path from the project's folder, or the file's text as a secret."""
    context: str | None = None
    """Needed when the kubeconfig has several."""
    stack: str | None = None
    """In place of `kubeconfig`: another stack, as `organization/project/stack`."""
    output: str = "kubeconfig"
    """The output of that stack which holds the kubeconfig; dots lead into a map."""
    uid: str | None = None
    """Set it, as the refusal says, to accept that the cluster was rebuilt."""
    labels: Labels = {}
    """For the `selector` and `rollout.by` of [apps](apps.md). They are written nowhere."""

    @field_validator("kubeconfig", mode="before")
    @classmethod
    def _text(cls, value: Any) -> Any:
        if not isinstance(value, str | SecretStr | Path | None):
            raise ValueError(
                "must be a path, or the file's text set with `pulumi config set --secret --path`"
            )
        return str(value) if isinstance(value, Path) else value

    def problems(self) -> Iterator[Problem]:
        if bool(self.kubeconfig) == bool(self.stack):
            yield Problem("", "give either `kubeconfig` or `stack`; your current context is never used")


class MirrorArgs(Model):
    """The registry that mirrors every image, under the path that it has upstream."""

    host: Annotated[
        str,
        matching(
            r"(localhost|[a-z0-9][-a-z0-9]*(\.[-a-z0-9]+)+)(:\d{1,5})?|[a-z0-9][-a-z0-9]*:\d{1,5}",
            "a registry's host with no scheme or path, such as registry.example.com:5000",
        ),
    ]
    ca: Pem | None = None
    """The private CA behind its certificate."""
    username: str | None = None
    password: Secret | None = None
    """With `username`. It goes to every cluster, so use a login that can only pull."""

    def problems(self) -> Iterator[Problem]:
        yield from self.paired("username", "password")

    def to_registry(self) -> Registry:
        return Registry(**dict(self))


class SharedConfig(Model):
    """The keys that are not components."""

    clusters: dict[Name, ClusterArgs] = {}
    """The clusters that exist, by name."""
    bundle: str | None = None
    """A folder of charts and manifests to use in place of the internet, from the project's folder."""
    bundle_url: HttpUrl | None = None
    """Where a web server shows that folder to the site's machines and clusters."""
    registry: MirrorArgs | None = None
    air_gapped: bool = False
    """Refuse whatever points outside the site."""
    inside: tuple[DnsName, ...] = ()
    """The site's own domains. Private addresses, the registry and `bundleUrl` need no mention."""
