"""How OCM's version is pinned at a registry with a port.

The controller finds the running version by splitting an image's name at its colons. With a port it finds none,
and stays Unhealthy. It does not look while `bundleVersion` is `default`, and then upgrades whenever the chart
values change. So there the values name each image, with its tag.
"""

from collections.abc import Mapping

from metalfleet.kube.objects import Object, dig, merge

UPSTREAM = "quay.io/open-cluster-management"
IMAGES = {
    "operatorImage": "registration-operator",
    "registrationImage": "registration",
    "workImage": "work",
    "placementImage": "placement",
    "addOnManagerImage": "addon-manager",
}
"""By the chart value that overrides each."""
UNPINNED = "default"
_OF_KLUSTERLET = ("operatorImage", "registrationImage", "workImage")


def has_port(name: str | None) -> bool:
    """For a registry, with or without a path or an image after it."""
    return ":" in (name or "").partition("/")[0]


def images(registry: str | None, version: str) -> dict[str, str]:
    return {key: f"{registry or UPSTREAM}/{image}:{version}" for key, image in IMAGES.items()}


def klusterlet_values(pins: Mapping[str, str]) -> Object:
    return {"images": {"overrides": {key: pins[key] for key in _OF_KLUSTERLET}}} if pins else {}


def source(hub: Object | None, key: str) -> str:
    return str(dig(hub, "spec", "clusterManager", "source", key, default=""))


def _overrides(hub: Object | None) -> dict[str, str]:
    return dict(dig(hub, "spec", "clusterManager", "values", "images", "overrides", default={}))


def images_of(hub: Object | None) -> dict[str, str]:
    return images(source(hub, "registry"), source(hub, "bundleVersion")) | _overrides(hub)


def by_name(hub: Object) -> Object:
    """The Hub with the same images, pinned in its values."""
    manager = {"source": {"bundleVersion": UNPINNED}, "values": {"images": {"overrides": images_of(hub)}}}
    return merge(hub, {"spec": {"clusterManager": manager}})
