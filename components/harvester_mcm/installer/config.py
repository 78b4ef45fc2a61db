"""Keeps the installer's extra `config` away from the keys that have a setting.

The installer takes a key in camelCase, in snake_case, in any case of letters, and in the singular. See
FuzzyNames in harvester-installer's pkg/config/rename.go, whose result Go's JSON decoder then reads.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from metalfleet.base.model import Problem

_FIRST_CREATES = "the first of `nodes` creates, the rest join"
_RESERVED: Mapping[str, Any] = {
    "scheme_version": "it follows the file's format",
    "server_url": _FIRST_CREATES,
    "token": "use `token`",
    "system_settings": "use `systemSettings`",
    "os": {
        "hostname": "use the node's `hostname`",
        "password": "use `password`",
        "ssh_authorized_keys": "use `sshAuthorizedKeys`",
        "dns_nameservers": "use `dnsNameservers`",
        "ntp_servers": "use `ntpServers`",
    },
    "install": {
        "mode": _FIRST_CREATES,
        "automatic": "use `automatic`",
        "device": "use the node's `device`",
        "data_disk": "use the node's `dataDisk`",
        "role": "use the node's `role`",
        "iso_url": "use `isoUrl`",
        "config_url": "a second file could name other disks; put its keys under `config`",
        "vip": "use `vip`",
        **dict.fromkeys(("vip_mode", "vip_hw_addr"), "use `vipHwAddr`"),
        "addons": {},
        "management_interface": {
            "interfaces": "use the node's `interfaces`",
            **dict.fromkeys(("method", "ip"), "use the node's `ip`"),
            "subnet_mask": "use `subnet`",
            "gateway": "use `gateway`",
            "vlan_id": "use `vlanId`",
            "mtu": "use `mtu`",
            "bond_options": {"mode": "use `bondMode`"},
        },
    },
}
"""For each key, what to use instead; or for a map that takes further keys, the same for what is in it."""


def config_problems(
    config: Mapping[str, Any], path: str = "config", reserved: Mapping[str, Any] = _RESERVED
) -> Iterator[Problem]:
    for key, value in config.items():
        where = f"{path}.{key}"
        for name, instead in reserved.items():
            if not _is_read_as(str(key), name):
                continue
            if isinstance(instead, str):
                yield Problem(where, f"cannot be overridden here; {instead}")
            elif not isinstance(value, Mapping):
                yield Problem(
                    where, "must be a map, as anything else would replace what the settings put there"
                )
            elif inner := [*config_problems(value, where, instead)]:
                yield from inner
            elif key != name:
                yield Problem(where, f"would compete with `{name}`, which the file has too; spell it so")


def _is_read_as(key: str, name: str) -> bool:
    plain = name.replace("_", "")
    return key.casefold().replace("_", "") in (plain, plain.removesuffix("s"), plain.removesuffix("es"))


def installed_with(config: Mapping[str, Any], name: str) -> Any:
    """The value of a key under `install`, however it is spelt."""
    return next(
        (value for key, value in config.get("install", {}).items() if _is_read_as(str(key), name)), None
    )
