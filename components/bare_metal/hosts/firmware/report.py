"""What a machine reports of its firmware, and how that differs from what is wanted."""

from typing import NamedTuple

from metalfleet.components.bare_metal.hosts.firmware.objects import versions
from metalfleet.kube.objects import Object, condition, dig


class Difference(NamedTuple):
    name: str
    """Of a BIOS setting or a component."""
    reported: str | None
    wanted: str


def reported_settings(settings: Object | None) -> dict[str, str]:
    return dict(dig(settings, "status", "settings", default={}))


def reported_versions(components: Object | None, field: str = "currentVersion") -> dict[str, str]:
    listed = dig(components, "status", "components", default=[])
    return {each["component"]: each.get(field, "") for each in listed}


def has_reported(obj: Object | None) -> bool:
    """Whether the operator has asked Ironic. A BMC may have nothing to report."""
    return bool(dig(obj, "status", "lastUpdated"))


def is_evaluated(obj: Object) -> bool:
    """Until then the operator acts on none of it."""
    return bool(condition(obj, "ChangeDetected").get("observedGeneration") == obj["metadata"]["generation"])


def urls(components: Object | None, part: str = "spec") -> dict[str, str]:
    """By component. Those of the status are the ones that the operator has begun to flash, whatever came of it."""
    return {each["component"]: each["url"] for each in dig(components, part, "updates", default=[])}


def wanted_settings(settings: Object | None) -> dict[str, str]:
    """As text, which is how the operator compares them."""
    return {name: str(value) for name, value in dig(settings, "spec", "settings", default={}).items()}


def differing_settings(declared: Object | None, live: Object | None) -> list[Difference]:
    return differences(wanted_settings(declared), reported_settings(live))


def differing_versions(declared: Object | None, live: Object | None) -> list[Difference]:
    return differences(versions(declared), reported_versions(live))


def differences(wanted: dict[str, str], reported: dict[str, str]) -> list[Difference]:
    return [
        Difference(name, reported.get(name), value)
        for name, value in sorted(wanted.items())
        if reported.get(name) != value
    ]
