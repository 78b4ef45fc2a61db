"""A guest with a mirror."""

from typing import TYPE_CHECKING

from metalfleet.catalog import artifacts
from metalfleet.catalog.images import Image
from metalfleet.catalog.sources import Sources
from metalfleet.components.rancher import kinds
from metalfleet.kube.objects import SECRET, Object, encode, merge, without_none

if TYPE_CHECKING:
    from metalfleet.components.harvester_mcm.guests.args import GuestArgs


def guest_with_mirror(guest: "GuestArgs", sources: Sources) -> tuple["GuestArgs", list[Object]]:
    """The settings, and the Secret that they then name."""
    registry = sources.registry
    if registry is None:
        return guest, []
    version = guest.kubernetes_version
    # Rancher's own list has only the RKE2 releases that were out when it was made.
    installer = Image.parse(f"rancher/system-agent-installer-rke2:{version.replace('+', '-')}")
    sources.need(artifacts.RKE2_IMAGES.at(version), installer)
    login = SECRET.new(
        f"{guest.name}-registry",
        kinds.FLEET_DEFAULT,
        annotations={"v2prov-secret-authorized-for-cluster": guest.name},
        type="rke.cattle.io/auth-config",
        stringData={"username": registry.username, "password": registry.password},
    )
    config = without_none(
        {
            "authConfigSecretName": login["metadata"]["name"] if registry.password else None,
            "caBundle": registry.ca and encode(registry.ca),
        }
    )
    rke = {
        "machineGlobalConfig": {"system-default-registry": registry.host},
        **({"registries": {"configs": {registry.host: config}}} if config else {}),
    }
    spec = merge({"rkeConfig": rke}, guest.spec)
    return guest.model_copy(update={"spec": spec}), [login] if registry.password else []
