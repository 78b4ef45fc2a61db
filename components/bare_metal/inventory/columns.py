"""Which field of a host a column's header names, and how its cells are read."""

import difflib
import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from metalfleet.components.bare_metal.hosts.args import Host
from metalfleet.components.bare_metal.inventory.layers import shape
from metalfleet.components.bare_metal.inventory.sheet import squeezed

IGNORE = "ignore"
NETMASK = "netmask"
"""Not a field: it completes `networkData.address`."""
ESCAPED = "escaped"
"""Not a field: it names the cells of its row, other than free text, whose first apostrophe is not theirs."""
NODE_NAME = "kubernetesNode"
"""Unless a sheet has `nodeOf` or spells it so, a "Kubernetes node" or "Kubernetes role" is merely on record."""


def _fields() -> list[str]:
    paths = []
    for key, inner in dict.fromkeys(shape(Host).values()):
        paths += (
            [key] if inner is None else [f"{key}.{each}" for each, _ in dict.fromkeys(shape(inner).values())]
        )
    return paths


FIELDS = _fields()
MAPPED_ONLY = [
    path for path in FIELDS if path.startswith(("firmware.", "maintenance", "reboot", "allowQuorumLoss"))
]
"""A column with such a name is usually a record, such as of a maintenance contract, and must take no host out."""
_UNASKED = [path for path in FIELDS if path not in MAPPED_ONLY]

_CONTROLLERS = ("bmc", "ipmi", "idrac", "ilo", "redfish", "oob", "drac", "irmc", "cimc", "xcc")


def _of_controller(*words: str) -> str:
    return " ".join(f"{controller}{word}" for controller in _CONTROLLERS for word in words)


_SPELLINGS = {
    "name": "hostname host node nodename server servername",
    "bootMACAddress": "mac macaddress macaddr bootmac pxemac pxemacaddress provisioningmac",
    "bmc.address": _of_controller("", "address", "addr", "ip", "ipaddress", "url", "host", "hostname"),
    "bmc.username": "user username login " + _of_controller("user", "username", "login"),
    "bmc.password": "password pass passwd " + _of_controller("password", "pass", "passwd"),
    "bmc.disableCertificateVerification": "disablecertificateverification",
    "architecture": "arch",
    "rootDeviceHints.deviceName": "disk rootdevice rootdisk",
    "rootDeviceHints.serialNumber": "diskserial diskserialnumber rootdeviceserial",
    "rootDeviceHints.wwn": "wwn diskwwn",
    "image.url": "image",
}
HEADERS = {
    **{word: path for path, words in _SPELLINGS.items() for word in words.split()},
    **{squeezed(path): path for path in _UNASKED},
}
STATIC_ADDRESS = {
    "ipaddress": "networkData.address",
    "netmask": NETMASK,
    "gateway": "networkData.gateway",
    "nameservers": "networkData.nameservers",
    "vlanid": "networkData.vlan",
}
"""EKS Anywhere's columns. In other sheets, an IP address may be the BMC's, or merely on record."""


_OF_AN_INTERFACE = re.compile(
    r"(?:(mac|ip)|networkData\.(mac|ip)Addresses)[.:]\s*([a-z][-.\w]*)", re.IGNORECASE
)


def field_of(header: str, headers: Mapping[str, str]) -> str | None:
    if label := re.fullmatch(r"labels?[.:]\s*(\S+)", header.strip(), re.IGNORECASE):
        return f"labels.{_as_meant(label[1], header)}"
    if (known := headers.get(squeezed(header))) or not (each := _OF_AN_INTERFACE.fullmatch(header.strip())):
        return known
    return f"networkData.{(each[1] or each[2]).lower()}Addresses.{_as_meant(each[3], header)}"


def _as_meant(name: str, header: str) -> str:
    """The case of a label or an interface counts, unless the whole header is in capitals."""
    return name.lower() if header.isupper() else name


def keys_of(path: str) -> tuple[str, ...]:
    """The name of a label or an interface can hold dots."""
    return tuple(path.split(".", 2 if path.startswith("networkData.") else 1))


def probably_meant(header: str, present: Collection[str]) -> str | None:
    """The field that an unknown header is a slip for. Leaving such a column out would lose a setting."""
    group = header.partition(".")[0].lower() + "."
    if "." in header and (
        inside := {squeezed(path): path for path in _UNASKED if path.lower().startswith(group)}
    ):
        return inside[difflib.get_close_matches(squeezed(header), inside, n=1, cutoff=0)[0]]
    known = [word for word, path in HEADERS.items() if path != NODE_NAME or "nodeOf" in present]
    close = difflib.get_close_matches(squeezed(header), known, cutoff=0.8)
    # Beside the real column, a near name such as "MAC Address 2" is other data. So is "Node No" beside the name.
    fields = [HEADERS[each] for each in close]
    best = fields[:2] if fields[:1] == ["nodeOf"] else fields[:1]
    return best[0] if best and {*best}.isdisjoint(present) else None


_FREE_TEXT = [path for path in FIELDS if path.startswith(("description", "architecture", "rootDeviceHints."))]


def without_formulas(row: Mapping[str, str]) -> dict[str, str]:
    """With an apostrophe before whatever a spreadsheet would run.

    A password may well start with one of its own, so only in free text does a reader drop it unasked.
    """
    risky = [path for path, cell in row.items() if re.match(r"'*[-+=@]", cell)]
    named = [path for path in risky if path not in _FREE_TEXT]
    return {
        **row,
        **{path: f"'{row[path]}" for path in risky},
        **({ESCAPED: "|".join(named)} if named else {}),
    }


def _free_text(cell: str) -> str:
    return cell[1:] if re.match(r"'+[-+=@]", cell) else cell


def _items(cell: str) -> list[str]:
    return [item.strip() for item in re.split(r"[|,;\n]", cell) if item.strip()]


def _pairs(what: str, example: str, cell: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for key, equals, value in (item.partition("=") for item in _items(cell)):
        if not equals or pairs.setdefault(key.strip(), value.strip()) != value.strip():
            raise ValueError(f"must give each {what} once, like {example}")
    return pairs


def _json(cell: str) -> Any:
    from metalfleet.components.bare_metal.inventory.syntax import parse_json, typed

    return typed(parse_json(cell))


def _one_of(*choices: str) -> Callable[[str], str]:
    spelt = {squeezed(choice): choice for choice in choices}
    return lambda cell: spelt.get(squeezed(cell), cell)


def _identifier(cell: str) -> str:
    if re.fullmatch(r"\d([.,]\d+)?E\+\d+", cell, re.IGNORECASE):
        raise ValueError(
            "was rounded to a number by a spreadsheet; format the column as text and type it again"
        )
    return _free_text(cell)


class AmbiguousCellError(ValueError):
    """Its text is valid as it stands, but may mean something else."""


def _whole_number(cell: str) -> str:
    if re.fullmatch(r"\d{1,3}([., ]\d{3})+", cell):
        error = AmbiguousCellError if cell.endswith(".000") and cell.count(".") == 1 else ValueError
        raise error("may have a decimal or a thousands separator; write a whole number in digits alone")
    return cell


JSON_CELLS = (
    "raid.hardwareRAIDVolumes",
    "raid.softwareRAIDVolumes",
    "firmware.settings",
    "firmware.updates",
    "networkData.interfaces",
    "networkData.links",
    "networkData.networks",
    "networkData.services",
    "spec",
)
CELL_READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(JSON_CELLS, _json),
    **dict.fromkeys(_FREE_TEXT, _free_text),
    **dict.fromkeys(("rootDeviceHints.minSizeGigabytes", "networkData.vlan", "inspection"), _whole_number),
    "labels": partial(_pairs, "label", "rack=r1|role=worker"),
    "networkData.macAddresses": partial(_pairs, "interface", "eno1=52:54:00:aa:10:01|eno2=52:54:00:aa:10:02"),
    "networkData.ipAddresses": partial(_pairs, "interface", "bond0=192.0.2.10|eno3=198.51.100.10"),
    "networkData.nameservers": lambda cell: " ".join(_items(cell)).split(),
    "state": _one_of("new", "running"),
    "bootMode": _one_of("UEFI", "UEFISecureBoot", "legacy"),
    "onRemove": _one_of("detach", "deprovision"),
    "image.format": str.lower,
    "image.checksumType": str.lower,
    "rootDeviceHints.serialNumber": _identifier,
    "rootDeviceHints.wwn": _identifier,
}
