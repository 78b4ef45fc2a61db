"""cert-manager, installed once for each cluster however many components need it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pulumi

from metalfleet.base.consequence import Consequence, refusal
from metalfleet.base.errors import Failure
from metalfleet.base.model import Model, Problem
from metalfleet.base.versions import Versioned
from metalfleet.catalog import artifacts
from metalfleet.catalog.images import Image
from metalfleet.catalog.sources import Sources
from metalfleet.components.common.fields import ChartRepository, Values, Version, reserved
from metalfleet.kube.apply.registry import pull_secrets
from metalfleet.kube.lifecycle import Change, Settings
from metalfleet.kube.objects import DEPLOYMENT, Kind, Ref, annotation, merge
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.guard import Guard, GuardLifecycle

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

CERTIFICATE = Kind("cert-manager.io/v1", "Certificate")
ISSUER = Kind("cert-manager.io/v1", "Issuer")
_NAME = "cert-manager"
_PARTS = ("webhook", "cainjector", "acmesolver", "startupapicheck")
_MIRROR_VALUES = " ".join(
    ["global.imagePullSecrets.* image.repository", *(f"{each}.image.repository" for each in _PARTS)]
)
_REUSE = "set `certManager.existing: true` to use it as it is"


class CertManagerArgs(Model):
    """Components on one cluster share one cert-manager, so they must say the same here."""

    existing: bool = False
    """Use the one that the cluster has, and leave it alone."""
    adopt: bool = False
    """Manage the Helm release `cert-manager/cert-manager` that the cluster has."""
    version: Version | None = None
    repository: ChartRepository | None = None
    values: Values = {}
    """Extra chart values."""

    def problems(self) -> Iterator[Problem]:
        if self.existing and (self.adopt or self.version or self.repository or self.values):
            yield Problem("existing", "leaves cert-manager alone, so its other settings would do nothing")
        why = "the CRDs are always installed, and kept on removal"
        yield from reserved("values", self.values, {"crds": why, "installCRDs": why})


def chart_values(args: CertManagerArgs, sources: Sources) -> dict[str, Any]:
    return merge({"crds": {"enabled": True, "keep": True}, **_mirror_values(args, sources)}, args.values)


def _mirror_values(args: CertManagerArgs, sources: Sources) -> dict[str, Any]:
    if sources.registry is None:
        return {}
    version = f"v{(args.version or artifacts.CERT_MANAGER.version).removeprefix('v')}"
    values: dict[str, Any] = {"global": login} if (login := pull_secrets(sources)) else {}
    for part in ("controller", *_PARTS):
        image = Image.parse(sources.image(f"quay.io/jetstack/{_NAME}-{part}:{version}"))
        # Charts before 1.20 have no `imageRegistry`; every version has these.
        own = {"image": {"repository": image.repository}}
        values |= own if part == "controller" else {part: own}
    return values


def cert_manager(cluster: Cluster, args: CertManagerArgs) -> pulumi.Resource:
    """What to come after for cert-manager to be working."""
    return cluster.once("certManager", args, lambda: _declare(cluster, args))


def _declare(cluster: Cluster, args: CertManagerArgs) -> pulumi.Resource:
    name = f"{cluster.name}-{_NAME}"
    if args.existing:
        return cluster.wait(name, is_installed, what=_NAME, parent=cluster)
    return cluster.release(
        _NAME,
        artifacts.CERT_MANAGER.at(source=args.repository),
        chart_values(args, cluster.sources),
        namespace=_NAME,
        version=Versioned(
            "certManager.version", args.version, artifacts.CERT_MANAGER.version, one_minor=True
        ),
        own_values=_MIRROR_VALUES,
        parent=cluster,
        after=[
            Guard(name, CertManagerLifecycle, parent=cluster, cluster=cluster),
            cluster.pull_secret(_NAME),
        ],
        adopt=args.adopt,
        if_exists=f"{_REUSE}, or `certManager.adopt: true` to manage it",
        needed_while=[CERTIFICATE],
    )


def is_installed(api: "Api", params: Settings) -> None:
    if not api.serves(CERTIFICATE):
        raise Failure(
            "certManager.existing: the cluster has no cert-manager; remove the setting to install it"
        )


class CertManagerLifecycle(GuardLifecycle):
    def assess(self, change: Change[Settings]) -> Iterator[Consequence]:
        """Two cert-managers would fight over every Certificate."""
        if change.old or not self.online:
            return
        for found in self.api.list(DEPLOYMENT, labels=f"app.kubernetes.io/name={_NAME}", metadata_only=True):
            if {annotation(found, f"meta.helm.sh/release-{part}") for part in ("name", "namespace")} != {
                _NAME
            }:
                yield refusal(
                    str(Ref.of(found)), f"is a cert-manager that was installed another way; {_REUSE}"
                )
