"""What shows that the controller has acted on a Hub as it is now. Just after an edit, `Running` is old news."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from metalfleet.components.ocm_fleet import pins, values
from metalfleet.components.ocm_fleet.hub import add_ons
from metalfleet.components.ocm_fleet.kinds import ADD_ON, ADD_ON_TEMPLATE, CLUSTER_MANAGER, MANAGED_BY
from metalfleet.kube.objects import Object, condition, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


def running_image(manager: Object | None) -> str:
    return str(dig(manager, "spec", "registrationImagePullSpec", default=""))


def templates(hub: Object) -> dict[str, str]:
    """By the name of each AddOnTemplate, that of its add-on; in the Hub's order."""
    configs = dig(hub, "spec", "addOnConfigs", default=[])
    return {f"{each['name']}-{each['version']}": each["name"] for each in configs}


def outstanding(api: "Api", hub: Object) -> Iterator[str]:
    """In the controller's order, so that nothing is read before what causes it has been seen."""
    made = api.list(ADD_ON_TEMPLATE, labels=MANAGED_BY, metadata_only=True)
    for name in sorted({each["metadata"]["name"] for each in made} ^ templates(hub).keys()):
        yield f"the controller has yet to {'make' if name in templates(hub) else 'delete'} {ADD_ON_TEMPLATE.ref(name)}"
    for each in sorted(add_ons.installed(hub) ^ add_ons.wanted(hub)):
        # The status goes on listing the last one if somebody else has uninstalled it.
        if add_ons.wanted(hub) or api.get(ADD_ON.ref(each.name)):
            yield f"the controller has yet to install or uninstall {each.name}"
    if reason := values.unapplied(hub):
        yield reason
    manager = api.get(CLUSTER_MANAGER)
    if (image := running_image(manager)) != pins.images_of(hub)["registrationImage"]:
        yield f"the ClusterManager is still at {image or 'no image'}"
    progress = condition(manager, "Progressing")
    is_seen = dig(manager, "status", "observedGeneration") == dig(manager, "metadata", "generation")
    if not is_seen or progress.get("status") == "True":
        yield f"the ClusterManager is rolling out. {progress.get('message', '') * is_seen}".strip(". ")
