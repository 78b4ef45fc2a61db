"""What Ironic demands of a network_data.json. The operator takes its refusal for a passing fault, and says nothing."""

import re
from collections.abc import Callable, Iterator, Mapping
from ipaddress import ip_address
from typing import Any, NamedTuple

from metalfleet.base.model import Problem, repeats


class _Value(NamedTuple):
    what: str
    fits: Callable[[Any], object]
    is_required: bool = True

    @property
    def optional(self) -> "_Value":
        return self._replace(is_required=False)


def _one_of(names: str) -> _Value:
    return _Value(f"one of {', '.join(names.split())}", lambda value: value in names.split())


def _version(value: Any) -> int | None:
    if not isinstance(value, str) or "%" in value or (":" in value and "." in value):
        return None
    try:
        return ip_address(value).version
    except ValueError:
        return None


def _address(version: int) -> _Value:
    return _Value(f"an IPv{version} address", lambda value: _version(value) == version)


_TEXT = _Value("text", lambda value: isinstance(value, str))
_MAPS = _Value(
    "a list of maps", lambda value: isinstance(value, list) and all(isinstance(each, dict) for each in value)
)
_MAC = _Value("a MAC address", lambda value: re.fullmatch(r"(?i)([0-9a-f]{2}[:-]){5}[0-9a-f]{2}", str(value)))
_MASKS = {str(ip_address(2**32 - 2**bits)) for bits in range(1, 33)}
_NETMASK = {4: _Value("a netmask up to 255.255.255.254", lambda value: str(value) in _MASKS), 6: _address(6)}
_HOST = {
    4: _address(4),
    6: _Value("an IPv6 address", lambda value: _version(re.sub(r"/\d\d?$", "", str(value))) == 6),
}
_LINK = {
    "id": _TEXT,
    "type": _one_of("phy bond vlan bridge dvs hw_veb hyperv ovs tap vhostuser vif"),
    "mtu": _Value(
        "from 1 to 65535",
        lambda value: value is None or (type(value) in (int, float) and 1 <= value <= 65535),
    ).optional,
    "vif_id": _TEXT.optional,
}
_PHYSICAL = {"ethernet_mac_address": _MAC}
_BY_TYPE = {
    "bond": _PHYSICAL
    | {
        "bond_mode": _one_of(
            "802.3ad balance-rr active-backup balance-xor broadcast balance-tlb balance-alb"
        ),
        "bond_links": _Value(
            "a list of ids", lambda value: isinstance(value, list) and all(map(_TEXT.fits, value))
        ),
    },
    "vlan": {
        "vlan_mac_address": _MAC,
        "vlan_link": _TEXT,
        "vlan_id": _Value(
            "a whole number from 1 to 4094", lambda value: type(value) is int and 0 < value < 4095
        ),
    },
}
_NETWORK = {
    "id": _TEXT,
    "network_id": _TEXT,
    "link": _TEXT,
    "type": _one_of("ipv4 ipv4_dhcp ipv6 ipv6_dhcp ipv6_slaac"),
    "routes": _MAPS.optional,
}
_SERVICE = {"type": _one_of("dns"), "address": _Value("an IP address", _version)}


def document_problems(document: Mapping[str, Any]) -> Iterator[Problem]:
    yield from _schema_problems(document)
    yield from _loose_ends(document)


def _loose_ends(document: Mapping[str, Any]) -> Iterator[Problem]:
    """What Ironic lets pass, and leaves the host without its network."""
    for part in ("links", "networks"):
        ids = (each.get("id") for each in document[part])
        for index, first in repeats(each if isinstance(each, str) else None for each in ids):
            yield Problem(f"{part}[{index}].id", f"is also the id of {part}[{first}]; give each its own")
    kinds = {str(link.get("id")): link.get("type") for link in document["links"]}
    bonded: set[str] = set()
    for index, link in enumerate(document["links"]):
        if link.get("type") == "bond" and isinstance(ports := link.get("bond_links"), list):
            free = {
                each for each in map(str, ports) if kinds.get(each, "bond") not in ("bond", "vlan")
            } - bonded
            if not ports or len(free) < len(ports):
                reason = "must be the ids of physical links of the list, each in one bond only"
                yield Problem(f"links[{index}].bond_links", reason)
            bonded |= free
        carrier = link.get("vlan_link")
        if (
            link.get("type") == "vlan"
            and carrier
            and (str(carrier) not in kinds or carrier == link.get("id"))
        ):
            yield Problem(f"links[{index}].vlan_link", "must be the id of another of the links")
    for index, network in enumerate(document["networks"]):
        for key in ("ip_address", "netmask") if network.get("type") in ("ipv4", "ipv6") else ():
            if key not in network and "/" not in str(network.get("ip_address")):
                yield Problem(f"networks[{index}].{key}", "is required for a static network")


def _schema_problems(document: Mapping[str, Any]) -> Iterator[Problem]:
    for index, link in enumerate(document["links"]):
        yield from _unfit(f"links[{index}]", link, _LINK | _BY_TYPE.get(str(link.get("type")), _PHYSICAL))
    for index, network in enumerate(document["networks"]):
        path, version = f"networks[{index}]", 6 if str(network.get("type")).startswith("ipv6") else 4
        static = {"ip_address": _HOST[version].optional, "netmask": _NETMASK[version].optional}
        yield from _unfit(path, network, _NETWORK | static)
        route = {"network": _address(version), "netmask": _NETMASK[version], "gateway": _address(version)}
        for number, each in enumerate(network["routes"] if _MAPS.fits(network.get("routes")) else ()):
            here = f"{path}.routes[{number}]"
            yield from _unfit(here, each, route | {"services": _MAPS.optional})
            for position, service in enumerate(each["services"] if _MAPS.fits(each.get("services")) else ()):
                yield from _unfit(
                    f"{here}.services[{position}]", service, _SERVICE | {"address": _HOST[version]}
                )
    for index, service in enumerate(document["services"]):
        yield from _unfit(f"services[{index}]", service, _SERVICE)


def _unfit(path: str, entry: Mapping[str, Any], values: Mapping[str, _Value]) -> Iterator[Problem]:
    for key, value in values.items():
        if key in entry and not value.fits(entry[key]):
            yield Problem(f"{path}.{key}", f"must be {value.what}")
        elif key not in entry and value.is_required:
            yield Problem(f"{path}.{key}", f"is required by Ironic; give {value.what}")
