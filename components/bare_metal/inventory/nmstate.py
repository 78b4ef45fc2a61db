"""NMState, as OpenShift and SUSE Edge write it, turned into a host's `networkData`."""

from collections.abc import Mapping
from ipaddress import ip_address
from typing import Any

import yaml
from pydantic import SecretStr

from metalfleet.components.bare_metal.hosts.network_interfaces import ANYWHERE
from metalfleet.components.bare_metal.inventory.leftovers import Fields
from metalfleet.components.bare_metal.inventory.options import InventoryOptions
from metalfleet.components.bare_metal.inventory.record import Inventory, Record, given
from metalfleet.components.bare_metal.inventory.syntax import typed

_KEEP = "inventory.nmstate to keep (--nmstate on the command line)"
_WAY_OUT = f"Complete or replace this NMState with networkData in hostOverrides, or set {_KEEP}"
_TAKEN_FOR_BOOT = (
    "NMState has one physical interface, without a MAC address, which is taken for the boot interface"
)
_Entry = dict[str, Any]


class _UntranslatableError(Exception):
    """Its message completes "is NMState with ..."."""


def read_nmstate(
    state: Fields,
    record: Record,
    options: InventoryOptions,
    inventory: Inventory,
    *,
    macs: Mapping[str, str],
    source: tuple[str, str] | None = None,
    may_be_boot: bool = True,
) -> None:
    """Set the record's network data, if the file has any.

    :param macs: By interface, those that the file gives beside the NMState.
    :param source: The key and the text of the Secret that it came from.
    :param may_be_boot: Whether a lone interface without a MAC address is the one that the host boots from.
    """
    if not state.peek():
        return
    if options.nmstate == "keep":
        whole = state.take()
        key, text = source or ("nmstate", yaml.dump(typed(whole), Dumper=yaml.CSafeDumper, sort_keys=False))
        record.data["networkData"] = {"nmstate": SecretStr(str(text)), "nmstateKey": key}
        return
    try:
        network = record.data["networkData"] = _translated(state, dict(macs))
        record.optional = {"networkData": _WAY_OUT}
        if not may_be_boot:
            network.pop("bootInterface", None)
        elif "bootInterface" in network:
            record.assumed["networkData.macAddresses"] = _TAKEN_FOR_BOOT
        inventory.note(
            f"NMState is translated to network_data.json; if your images read NMState, set {_KEEP}"
        )
    except _UntranslatableError as error:
        state.take()
        record.doubts["networkData"] = (
            f"is NMState with {error}, which metalfleet cannot translate; if your images read NMState, set "
            f"{_KEEP}, or else give networkData in hostOverrides"
        )


def _translated(state: Fields, macs: dict[str, str]) -> _Entry:
    if any(rule.peek("state") != "absent" for rule in state.items("route-rules", "config")):
        raise _UntranslatableError("route rules")
    listed: dict[str, _Entry] = {}
    for each in state.items("interfaces"):
        if each.peek("state") in ("down", "absent", "ignore"):
            continue
        each.take_if(("state",), "up")
        each.take_if(("identifier",), "name", "mac-address")
        if not (name := each.text("name")) or name in listed:
            raise _UntranslatableError("an interface that has no name of its own")
        listed[name] = _interface(each, name, macs)
    if not listed:
        raise _UntranslatableError("no interface that is up")
    if not any(each.get("dhcp") or each.get("addresses") or "ipv6" in each for each in listed.values()):
        raise _UntranslatableError("neither an address nor DHCP")
    _join(listed)
    _route(listed, state)
    addresses = {
        name: " ".join(found) for name, each in listed.items() if (found := each.pop("addresses", ()))
    }
    ports = [port for name, each in listed.items() if "vlan" not in each for port in _ports(each) or [name]]
    network = {
        "interfaces": [*listed.values()],
        "bootInterface": ports[0] if len(ports) == 1 and ports[0] not in macs else None,
        "macAddresses": macs,
        "ipAddresses": addresses,
        "nameservers": state.take("dns-resolver", "config", "server") or None,
    }
    return given(network)


def _interface(state: Fields, name: str, macs: dict[str, str]) -> _Entry:
    kind = state.text("type") or ("vlan" if state.peek("vlan") else "ethernet")
    entry: _Entry = {"interface": name, "mtu": state.take("mtu"), **_ip(state, name)}
    if state.peek("controller"):
        raise _UntranslatableError(f"a controller on {name}")
    if kind == "bond":
        bond = state.within("link-aggregation")
        ports = bond.take("port") or bond.take("ports") or bond.take("slaves")
        if not (isinstance(ports, list) and all(isinstance(port, str) for port in ports)):
            raise _UntranslatableError(f"no list of ports on {name}")
        entry["bond"] = {
            "interfaces": ports,
            "mode": bond.take("mode"),
            "miimon": bond.take("options", "miimon"),
            "hashPolicy": bond.take("options", "xmit_hash_policy"),
            "lacpRate": bond.take("options", "lacp_rate"),
        }
    elif kind == "vlan":
        if str(state.peek("vlan", "protocol")).lower() == "802.1ad":
            raise _UntranslatableError(f"802.1ad on {name}")
        entry["vlan"] = {"id": state.take("vlan", "id"), "link": state.text("vlan", "base-iface")}
    elif kind != "ethernet":
        raise _UntranslatableError(f"an interface of the type {kind}")
    elif name not in macs and (mac := state.text("mac-address")):
        macs[name] = mac
    else:
        state.take_if(("mac-address",), macs.get(name))
    return given(entry)


def _ip(state: Fields, name: str) -> _Entry:
    entry: _Entry = {"dhcp": False, "addresses": []}
    for family in ("ipv4", "ipv6"):
        ip = state.within(family)
        if ip.flag("enabled") is False:
            ip.take_if(("dhcp",), False)
            continue
        dhcp, autoconf = ip.flag("dhcp"), family == "ipv6" and ip.flag("autoconf")
        if family == "ipv4":
            entry["dhcp"] = bool(dhcp)
        elif dhcp or autoconf:
            entry["ipv6"] = "dhcp" if dhcp else "slaac"
        for key in ("auto-dns", "auto-gateway", "auto-routes"):
            ip.take_if((key,), True)
        if ip.peek("address") and not ip.items("address"):
            raise _UntranslatableError(f"addresses on {name} that are no list")
        for each in ip.items("address"):
            if not str(each.peek("ip")).lower().startswith("fe80:"):
                address, length = each.text("ip"), each.text("prefix-length")
                if not (address and length):
                    raise _UntranslatableError(f"an address on {name} without `ip` and `prefix-length`")
                entry["addresses"].append(f"{address}/{length}")
                entry.setdefault("prefix", length)
    if entry["dhcp"] and entry["addresses"]:
        raise _UntranslatableError(f"both DHCP and a static address on {name}")
    return entry


def _ports(entry: _Entry) -> list[str]:
    ports: list[str] = entry.get("bond", {}).get("interfaces", [])
    return ports


def _join(listed: dict[str, _Entry]) -> None:
    """A bond's ports have no entries of their own here, and a VLAN's link must have one."""
    for bond in [*listed.values()]:
        for name in _ports(bond):
            port = listed.pop(name, {})
            if port.get("dhcp") or port.get("addresses") or port.keys() & {"ipv6", "bond", "vlan"}:
                raise _UntranslatableError(f"settings of its own on the port {name}")
            if "mtu" in port and port["mtu"] != bond.setdefault("mtu", port["mtu"]):
                raise _UntranslatableError(f"another MTU on the port {name} than on its bond")
    for each in [*listed.values()]:
        if link := each.get("vlan", {}).get("link"):
            listed.setdefault(link, given({"interface": link, "dhcp": False, "mtu": each.get("mtu")}))


def _route(listed: dict[str, _Entry], state: Fields) -> None:
    defaults: set[str] = set()
    for each in state.items("routes", "config"):
        if each.peek("state") == "absent":
            continue
        each.take_if(("table-id",), "254", "0")
        to, via = each.text("destination"), each.text("next-hop-address")
        interface = listed.get(each.text("next-hop-interface") or "", {})
        if each.peek("table-id") not in (None, "254", "0"):
            raise _UntranslatableError("a route in another table than the main one")
        if not (to and _is_router(via) and interface.get("addresses")):
            raise _UntranslatableError("a route that does not go through a router on a static network")
        if to in defaults:
            raise _UntranslatableError("two default routes")
        defaults |= {to} & {*ANYWHERE.values()}
        if to in defaults and "gateway" not in interface:
            interface["gateway"] = via
        else:
            interface.setdefault("routes", []).append({"to": to, "via": via})


def _is_router(address: str | None) -> bool:
    try:
        return not ip_address(address or "").is_unspecified
    except ValueError:
        return False
