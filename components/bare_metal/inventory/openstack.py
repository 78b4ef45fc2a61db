"""OpenStack's lists of nodes: TripleO's instackenv.json, and Ironic's own."""

import re
from contextlib import suppress
from typing import Any

from metalfleet.components.bare_metal.hosts.bmc import DRIVERS, endpoint
from metalfleet.components.bare_metal.inventory.leftovers import Fields
from metalfleet.components.bare_metal.inventory.options import InventoryOptions
from metalfleet.components.bare_metal.inventory.reading import Reader, Reading, name_of
from metalfleet.components.bare_metal.inventory.record import Record, given

_TRIPLEO_KEYS = {
    "bmc.address": "pm_addr",
    "bmc.username": "pm_user",
    "bmc.password": "pm_password",
    "bootMACAddress": "ports",
    "architecture": "arch",
    "bootMode": "capabilities",
    "labels": "capabilities",
    "rootDeviceHints": "root_device",
}
_IRONIC_KEYS = {
    "bmc": "driver_info",
    "bootMACAddress": "ports",
    "architecture": "properties.cpu_arch",
    "bootMode": "properties.capabilities",
    "labels": "properties.capabilities",
    "rootDeviceHints": "properties.root_device",
}
_HINTS = {
    "name": "deviceName",
    "by_path": "deviceName",
    "serial": "serialNumber",
    "wwn_with_extension": "wwnWithExtension",
    "wwn_vendor_extension": "wwnVendorExtension",
    **{key: key for key in ("hctl", "model", "vendor", "wwn", "rotational")},
}


_BOOT_MODES = {"uefi": "UEFI", "bios": "legacy"}
_NO_BOOT_MODE = (
    "Nodes without boot_mode become UEFI here, whatever the default of their Ironic was; "
    "set bootMode in hostDefaults to say which is right for"
)
_DRIVERS = ("", "redfish_", "ipmi_", "drac_", "ilo_", "irmc_")


def _tripleo_node(node: Fields, reading: Reading) -> Record:
    login = {"username": node.take("pm_user"), "password": node.take("pm_password")}
    record = Record("", {"bmc": given(login)}, _TRIPLEO_KEYS)
    scheme = _scheme(node, "pm_type", reading.options)
    _address(record, scheme, node, "pm_addr", "pm_port", "pm_system_id")
    _describe(record, node, node, reading)
    record.data |= given({"architecture": node.take("arch")})
    _verification(record, node)
    return record


def _ironic_node(node: Fields, reading: Reading) -> Record:
    driver, info = node.peek("driver"), node.within("driver_info")
    scheme = _scheme(node, "driver", reading.options)
    if driver == "redfish" and node.peek("boot_interface") == "redfish-virtual-media":
        node.take("boot_interface")
        scheme = "redfish-virtualmedia"
    usable = [each for each in _DRIVERS if each != "redfish_" or not scheme or DRIVERS[scheme].redfish]
    # All from one driver, since a node can keep the settings of one that it used before.
    prefix = next((each for each in usable if info.peek(f"{each}address")), "")
    for other in {*_DRIVERS} - {prefix, ""}:
        info.only_note(f"{other}port")

    def key(name: str) -> str:
        return prefix + name if info.peek(prefix + name) else name

    # Ironic's API masks a password with stars.
    login = {name: text for name in ("username", "password") if (text := info.take(key(name))) != "******"}
    record = Record("", {"bmc": given(login)}, _IRONIC_KEYS)
    info.only_note("drac_port")  # That of WS-Man.
    _address(
        record,
        scheme,
        info,
        key("address"),
        "port" if prefix == "drac_" else key("port"),
        "redfish_system_id",
    )
    info.take_if(("ipmi_bridging",), "no")
    _describe(record, node, node.within("properties"), reading)
    record.data |= given({"architecture": node.take("properties", "cpu_arch")})
    _verification(record, info)
    if node.peek("provision_state") == "active":
        record.data["state"] = "running"
    node.take_if(("provision_state",), "active", "available", "manageable", "enroll")
    node.take_if(("maintenance",), False)
    return record


def _scheme(node: Fields, key: str, options: InventoryOptions) -> str | None:
    """A vendor's driver has no scheme of its own, and `redfish` leaves open how the host boots."""
    name, chosen = str(node.peek(key)).lower(), options.bmc_scheme
    if name == "ipmi" or name.endswith("_ipmitool"):
        node.take(key)
        return "ipmi"
    if name == "redfish":
        node.take(key)
        return chosen if chosen and DRIVERS[chosen].redfish else "redfish"
    return chosen


def _address(record: Record, scheme: str | None, holder: Fields, *keys: str) -> None:
    """`keys` are those of the address, the port and the Redfish system."""
    address_key, port_key, system_key = keys
    if not (address := (holder.text(address_key) or "").strip()):
        return
    port, system = (holder.text(port_key) or "").removesuffix(".0"), holder.peek(system_key)
    if not (scheme and DRIVERS[scheme].redfish):
        holder.only_note(system_key)
        record.set_address(address, scheme, port)
    elif system and isinstance(system, str) and "/redfish/" not in address:
        path = str(holder.take(system_key)).strip("/")
        record.set_address(address.rstrip("/"), scheme, port)
        record.data["bmc"]["address"] += f"/{path}" if "/" in path else f"/redfish/v1/Systems/{path}"
    else:
        record.set_address(address, scheme, port)
        if address.rstrip("/").endswith("/" + str(system).strip("/")):
            holder.take(system_key)
    with suppress(ValueError):
        if port and (full := record.data["bmc"]["address"]) and not _has_port(full, port):
            record.doubts["bmc.address"] = (
                f"{port_key} is not the port of {address_key}; correct it, or give bmc.address in hostOverrides"
            )


def _has_port(address: str, port: str) -> bool:
    found = endpoint(address).port
    return port == str(found) if found else port in ("80", "443", "623")


def _verification(record: Record, holder: Fields) -> None:
    if holder.flag("redfish_verify_ca") is False:
        record.data["bmc"]["disableCertificateVerification"] = True


def _describe(record: Record, node: Fields, properties: Fields, reading: Reading) -> None:
    """What both formats say alike."""
    capabilities = Fields({"capabilities": _capabilities(properties.take("capabilities"))})
    record.data |= given(
        {
            "bootMACAddress": _boot_mac(node),
            "bootMode": _boot_mode(capabilities.within("capabilities"), node),
            "description": node.take("description"),
            "labels": {"profile": capabilities.take("capabilities", "profile")},
            "rootDeviceHints": _hints(record, properties.take("root_device")),
        }
    )
    if "secure" in str(record.data.get("bootMode")).lower():
        record.optional = {"bootMode": "Correct the node, or give bootMode in hostOverrides"}
    capabilities.account((), reading.inventory, record)
    name_of(record, node.take("name"), reading.options.name_prefix)
    record.assumed["bootMode"] = _NO_BOOT_MODE


def _boot_mode(capabilities: Fields, node: Fields) -> Any:
    """Beside the capabilities, which say what is wanted, a node can say how its machine boots now."""
    mode = capabilities.take("boot_mode") or node.take("boot_mode")
    is_secure = capabilities.flag("secure_boot")
    is_secure = node.flag("secure_boot") if is_secure is None else is_secure
    for holder in (node, node.within("instance_info", "capabilities")):
        holder.take_if(("boot_mode",), mode)
        holder.take_if(("secure_boot",), bool(is_secure))
    node.take_if(("instance_info", "deploy_boot_mode"), mode)
    if is_secure:
        return "UEFISecureBoot" if str(mode or "uefi").lower() == "uefi" else f"{mode} with secure_boot"
    return _BOOT_MODES.get(str(mode).lower(), mode)


def _boot_mac(node: Fields) -> Any:
    """That of the first port on the provisioning network. Older files have a list under `mac`."""
    key = "ports" if node.peek("ports") else "mac"
    if not (ports := node.items(key)):
        return node.take(key) or None

    def rank(port: Fields) -> tuple[bool, bool]:
        disabled = str(port.peek("pxe_enabled")).lower() == "false"
        return disabled, port.peek("physical_network") not in (None, "ctlplane")

    port = min(ports, key=rank)
    port.take_if(("pxe_enabled",), True)
    port.take_if(("physical_network",), "ctlplane")
    return port.take("address") if isinstance(port.peek(), dict) else port.take()


def _capabilities(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    pairs = (each.partition(":") for each in value.split(",") if each.strip())
    return {key.strip(): item.strip() or "unset" for key, _, item in pairs}


def _hints(record: Record, hints: Any) -> Any:
    """Ironic's hints in the operator's words. A looser hint might pick another disk, so it is all or none."""
    if not isinstance(hints, dict):
        return hints
    translated: dict[str, Any] = {}
    for key, value in given(hints).items():
        text = str(value).strip().removeprefix("s==").strip()
        if key == "size" and (least := re.fullmatch(r">=\s*([0-9]+)", text)):
            translated["minSizeGigabytes"] = least[1]
        elif key in _HINTS and _HINTS[key] not in translated and not re.match(r"s?[<>=!]", text):
            translated[_HINTS[key]] = text
        else:
            record.needs["rootDeviceHints"] = (
                f"a BareMetalHost has no hint that means the same as this {key}; "
                "give rootDeviceHints in hostOverrides or hostDefaults"
            )
            return None
    return translated


TRIPLEO = Reader(_tripleo_node, ("cpu", "memory", "disk", "_comment"))
IRONIC = Reader(
    _ironic_node,
    (
        *["uuid", "links", "created_at", "updated_at", "provision_updated_at", "driver_internal_info"],
        *["properties.cpus", "properties.memory_mb", "properties.local_gb", "ports.uuid", "ports.links"],
    ),
)
