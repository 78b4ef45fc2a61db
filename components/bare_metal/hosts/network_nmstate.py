"""NMState that is passed on unchanged: what of it a review may show, and the addresses in it."""

from typing import Any

import yaml

from metalfleet.base.masking import MASK
from metalfleet.base.yaml_reading import Limits, YamlError, load

SECTIONS = ("interfaces", "routes", "route-rules", "dns-resolver")
_LIMITS = Limits(depth=32, values=20_000)
# Other sections, such as 802.1x, macsec and libreswan, hold keys and passwords.
_PUBLIC = (
    "name type state identifier mac-address mtu controller ipv4 ipv6 link-aggregation vlan vxlan vrf bridge "
    "ethernet ethtool"
)


def is_nmstate(document: Any) -> bool:
    return isinstance(document, dict) and any(key in document for key in SECTIONS)


def public_part(text: str) -> dict[str, Any]:
    """Every scalar is text. Raises ValueError, whose message quotes no value."""
    try:
        document = load(text, _LIMITS, yaml.CBaseLoader)
    except YamlError as error:
        raise ValueError(f"is not YAML, at its line {error.line}: {error}") from None
    interfaces = document.get("interfaces", []) if is_nmstate(document) else None
    if not isinstance(interfaces, list) or not all(isinstance(each, dict) for each in interfaces):
        raise ValueError("is not NMState; it needs a list of `interfaces`")
    public = _PUBLIC.split()
    shown = [{key: value if key in public else MASK for key, value in each.items()} for each in interfaces]
    return {key: value if key in SECTIONS else MASK for key, value in document.items()} | {
        "interfaces": shown
    }
