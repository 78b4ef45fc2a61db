"""Checks BIOS settings against what a host reports and its FirmwareSchema.

The operator makes the same checks, and after one mistake ignores all of a host's settings without an error.
"""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from metalfleet.base.consequence import abbreviate
from metalfleet.base.model import nearest
from metalfleet.components.bare_metal.hosts.firmware.objects import SCHEMA
from metalfleet.components.bare_metal.hosts.firmware.report import reported_settings
from metalfleet.kube.objects import Object, Ref, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


class Schemas:
    """Reads each once, as the hosts of one model share it."""

    def __init__(self, api: "Api") -> None:
        self._api, self._read = api, dict[Ref, Object]()

    def mistakes(self, wanted: Iterable[tuple[str, str]], live: Object) -> Iterator[str]:
        """:param live: A HostFirmwareSettings that has reported."""
        if not (reported := reported_settings(live)):
            yield "its BMC reports no BIOS settings; take `firmware.settings` away from it"
            return
        for name, value in wanted:
            if name not in reported:
                yield f"has no BIOS setting {name}; {_way_out(name, frozenset(reported))}"
            elif reason := objection(self._of(live).get(name, {}), value, reported[name]):
                yield f"its BIOS setting {name} cannot be {json.dumps(value)}: {reason}"

    def _of(self, live: Object) -> Object:
        named = dig(live, "status", "schema", default={})
        ref = SCHEMA.ref(named.get("name", ""), named.get("namespace"))
        if ref not in self._read:
            self._read[ref] = dig(self._api.get(ref), "spec", "schema", default={})
        return self._read[ref]


@lru_cache(maxsize=256)
def _way_out(name: str, known: frozenset[str]) -> str:
    hint = nearest(name, known)
    return hint if hint.endswith("?") else "`kubectl get hostfirmwaresettings NAME -o yaml` lists them"


def objection(rule: Object, value: str, reported: str) -> str | None:
    """As `SettingSchema.Validate` in baremetal-operator. A BMC without a registry gives no type."""
    if rule.get("read_only"):
        return "it is read-only; remove it"
    match rule.get("attribute_type", ""):
        case "":
            return None
        case "Enumeration":
            allowed = rule.get("allowable_values", [])
            return None if value in allowed else f"use one of: {abbreviate(allowed, 20)}"
        case "Integer" if not re.fullmatch(r"0|-?[1-9][0-9]{0,18}", value):
            return "use a whole number"
        case "Integer":
            return _outside(int(value), rule.get("lower_bound"), rule.get("upper_bound"), "")
        case "String":
            return _outside(
                len(value.encode()), rule.get("min_length"), rule.get("max_length"), " characters"
            )
        case "Boolean" if reported not in ("true", "false"):
            return (
                f'Ironic reports it as {json.dumps(reported)}, and the operator takes only "true" or "false", '
                "so the two would never agree; remove it, and set it in the BMC"
            )
        case "Boolean":
            return None if value in ("true", "false") else 'use "true" or "false"'
    return f"Metal3 sets nothing of type {rule['attribute_type']}; remove it"


def _outside(number: int, least: int | None, most: int | None, unit: str) -> str | None:
    if least is not None and number < least:
        return f"use at least {least}{unit}"
    return f"use at most {most}{unit}" if most is not None and number > most else None
