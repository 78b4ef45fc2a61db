"""Rancher's side of an import, made before the Harvester exists so that its installer can register it."""

from typing import TYPE_CHECKING, Any

import pulumi
from pydantic import SecretStr

from metalfleet.components.rancher import kinds
from metalfleet.components.rancher.handle import RunningRancher
from metalfleet.components.rancher.imports import import_record
from metalfleet.components.rancher.registration import manifest_url
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.resources.component import After

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


def registration(
    name: str, harvester: str, *, rancher: RunningRancher, parent: pulumi.Resource, after: After, timeout: int
) -> pulumi.Output[dict[str, Any]]:
    """Rancher's `url` and `ca`. The set is the one that `import_cluster` declares later under this name."""
    id_ = kinds.cluster_id(harvester)
    record = import_record(
        name,
        rancher=rancher,
        harvester=True,
        parent=parent,
        after=after,
        known_as=harvester,
        if_exists="if that is this Harvester, it is installed; remove `installed: false`",
        timeout=timeout,
    )
    found = rancher.cluster.wait(
        f"{name}-url",
        registration_url,
        Import(id=id_),
        what="Rancher's registration URL",
        parent=parent,
        after=[record],
        # Rancher rotates the token every 30 days.
        recheck=registration_url,
    )
    return pulumi.Output.all(url=found.secret("url"), ca=rancher.ca)


class Import(Settings):
    id: str


def registration_url(api: "Api", params: Import) -> dict[str, SecretStr]:
    return {"url": SecretStr(manifest_url(api, params.id)[0])}
