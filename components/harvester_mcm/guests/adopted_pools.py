"""The VMs of an adopted guest's pools. An edit makes a copy of the pool's machine config, with only that changed."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from metalfleet.components.harvester_mcm.kinds import MACHINE_CONFIG
from metalfleet.components.rancher import kinds
from metalfleet.kube.objects import Object

_SIZES = {"cpuCount": "cpuCount", "memoryGib": "memorySize"}
_LISTED = {
    "diskGib": ("diskInfo", "disks", "size", "diskSize"),
    "image": ("diskInfo", "disks", "imageName", "imageName"),
    "network": ("networkInfo", "interfaces", "networkName", "networkName"),
}
"""By setting: the field that holds JSON, its list, the key in the first entry, and the field of older configs."""


def settings_in(config: Object) -> dict[str, Any]:
    """Those that it has in a form which can be read."""
    found = {setting: config.get(field) for setting, field in _SIZES.items()}
    for setting, (field, entries, key, older) in _LISTED.items():
        with suppress(ValueError, LookupError, TypeError):
            found[setting] = (
                json.loads(config[field])[entries][0][key] if config.get(field) else config.get(older)
            )
    return {
        setting: int(value) if str(value).isdecimal() else value for setting, value in found.items() if value
    }


def edited(config: Object, wanted: Mapping[str, Any], prefix: str) -> Object | None:
    """None if the config has those settings. Its name follows from its content, so a repeat makes no second one."""
    current = settings_in(config)
    if not (edits := {key: value for key, value in wanted.items() if current.get(key) != value}):
        return None
    fields = {key: value for key, value in config.items() if key not in ("apiVersion", "kind", "metadata")}
    for setting, value in edits.items():
        if setting in _SIZES:
            fields[_SIZES[setting]] = str(value)
            continue
        field, entries, key, older = _LISTED[setting]
        if fields.get(field):
            listed = json.loads(fields[field])
            listed[entries][0][key] = value
            fields[field] = json.dumps(listed)
        else:
            fields[older] = str(value)
    name = kinds.derived_name(prefix, json.dumps(fields, sort_keys=True), length=8)
    return MACHINE_CONFIG.new(name, kinds.FLEET_DEFAULT, annotations={kinds.NO_CREATOR: "true"}) | fields
