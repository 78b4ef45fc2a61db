"""A host's firmware as Metal3's objects, which have the host's name."""

import json

from metalfleet.components.bare_metal.hosts.firmware.args import Firmware
from metalfleet.components.common.metal3 import HOST, MAINTENANCE
from metalfleet.kube.objects import Kind, Object, annotation

SETTINGS = Kind(HOST.api_version, "HostFirmwareSettings")
COMPONENTS = Kind(HOST.api_version, "HostFirmwareComponents")
POLICY = Kind(HOST.api_version, "HostUpdatePolicy")
SCHEMA = Kind(HOST.api_version, "FirmwareSchema")
REPORTING = (SETTINGS.kind, COMPONENTS.kind)
"""The kinds whose status has what the machine reports. The operator makes an empty one of each for every host."""
KINDS = (*REPORTING, POLICY.kind)

_VERSIONS = "metalfleet.io/versions"


def firmware_objects(firmware: Firmware, name: str, namespace: str, *, in_maintenance: bool) -> list[Object]:
    marks = {MAINTENANCE: "true"} if in_maintenance else {}
    objects, updates = [], sorted(firmware.updates.items())
    if firmware.settings:
        objects.append(SETTINGS.new(name, namespace, annotations=marks, spec={"settings": firmware.settings}))
    if updates:
        wanted = json.dumps({component: each.version for component, each in updates})
        spec = {"updates": [{"component": component, "url": each.url} for component, each in updates]}
        objects.append(COMPONENTS.new(name, namespace, annotations=marks | {_VERSIONS: wanted}, spec=spec))
    if objects and firmware.servicing == "reboot":
        policy = dict.fromkeys(("firmwareSettings", "firmwareUpdates"), "onReboot")
        objects.append(POLICY.new(name, namespace, spec=policy))
    return objects


def versions(components: Object | None) -> dict[str, str]:
    """Those that the settings ask for. Metal3 itself knows only URLs."""
    return dict(json.loads(annotation(components, _VERSIONS) or "{}"))
