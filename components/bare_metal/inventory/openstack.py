"""OpenStack's lists of nodes: TripleO's instackenv.json, and Ironic's own."""

import re
from typing import Any

from metalfleet.components.bare_metal.hosts.args import mac_address
from metalfleet.components.bare_metal.hosts.bmc import DRIVERS
from metalfleet.components.bare_metal.inventory.options import InventoryOptions
from metalfleet.components.bare_metal.inventory.record import Inventory, Record, given
from metalfleet.kube.objects import dig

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


def tripleo_node(place: str, node: dict[str, Any], options: InventoryOptions, inventory: Inventory) -> Record:
    login = {"username": node.get("pm_user"), "password": node.get("pm_password")}
    record = Record(place, {"bmc": given(login)}, _TRIPLEO_KEYS)
    scheme = _scheme(node.get("pm_type"), options)
    _address(record, node.get("pm_addr"), scheme, node.get("pm_port"), node.get("pm_system_id"))
    _describe(record, node, node | {"cpu_arch": node.get("arch")}, node, options)
    return record


def ironic_node(place: str, node: dict[str, Any], options: InventoryOptions, inventory: Inventory) -> Record:
    scheme = _scheme(node.get("driver"), options)
    if node.get("driver") == "redfish" and node.get("boot_interface") == "redfish-virtual-media":
        scheme = "redfish-virtualmedia"
    prefixes = ["", "redfish_", "ipmi_", "drac_", "ilo_", "irmc_"]
    if scheme and not DRIVERS[scheme].redfish:
        prefixes.remove("redfish_")
    # All from one driver, since a node can keep the settings of one that it used before.
    prefix = next((each for each in prefixes if dig(node, "driver_info", f"{each}address")), "")

    def info(key: str) -> Any:
        value = dig(node, "driver_info", prefix + key) or dig(node, "driver_info", key)
        return None if value == "******" else value  # How Ironic's API masks a password.

    record = Record(place, {"bmc": given({"username": info("username"), "password": info("password")})})
    record.keys = _IRONIC_KEYS
    port = None if prefix == "drac_" else info("port")
    _address(record, info("address"), scheme, port, dig(node, "driver_info", "redfish_system_id"))
    _describe(record, node, node.get("properties"), node.get("driver_info"), options)
    if node.get("provision_state") == "active":
        record.data["state"] = "running"
    return record


def _scheme(driver: Any, options: InventoryOptions) -> str | None:
    """A vendor's driver has no scheme of its own, and `redfish` leaves open how the host boots."""
    name, chosen = str(driver).lower(), options.bmc_scheme
    if name == "ipmi" or name.endswith("_ipmitool"):
        return "ipmi"
    if name == "redfish" and not (chosen and DRIVERS[chosen].redfish):
        return "redfish"
    return chosen


def _address(record: Record, address: Any, scheme: str | None, port: Any, system: Any) -> None:
    if not isinstance(address, str) or not address.strip():
        return
    address, port = address.strip(), str(port or "").removesuffix(".0")
    if system and scheme and DRIVERS[scheme].redfish and "/redfish/" not in address:
        path = str(system).strip("/")
        record.set_address(address.rstrip("/"), scheme, port)
        record.data["bmc"]["address"] += f"/{path}" if "/" in path else f"/redfish/v1/Systems/{path}"
    else:
        record.set_address(address, scheme, port)


def _describe(
    record: Record, node: dict[str, Any], properties: Any, driver: Any, options: InventoryOptions
) -> None:
    """What both formats say alike."""
    mac, capabilities = _boot_mac(node), _capabilities(dig(properties, "capabilities"))
    mode = capabilities.get("boot_mode")
    mode = {"uefi": "UEFI", "bios": "legacy"}.get(str(mode).lower(), mode)
    record.data |= given(
        {
            "name": _name(record, node.get("name"), mac, options.name_prefix),
            "bootMACAddress": mac,
            "bootMode": "UEFISecureBoot" if str(capabilities.get("secure_boot")).lower() == "true" else mode,
            "architecture": dig(properties, "cpu_arch"),
            "description": node.get("description"),
            "labels": {"profile": capabilities.get("profile")},
            "rootDeviceHints": _hints(record, dig(properties, "root_device")),
        }
    )
    if str(dig(driver, "redfish_verify_ca")).lower() == "false":
        record.data["bmc"]["disableCertificateVerification"] = True


def _name(record: Record, name: Any, mac: Any, prefix: str | None) -> Any:
    if name:
        return name.strip().lower() if isinstance(name, str) else name
    if prefix is None:
        record.needs["name"] = (
            "is missing; add it, or set inventory.namePrefix (--name-prefix on the command line) "
            "to name such nodes after their MAC addresses"
        )
        return None
    try:
        return prefix + mac_address(str(mac)).replace(":", "")
    except ValueError:
        return None


def _boot_mac(node: dict[str, Any]) -> Any:
    """That of the first port on the provisioning network. Older files have a list under `mac`."""
    ports = node.get("ports") or node.get("mac") or []
    if not isinstance(ports, list):
        return ports

    def rank(port: Any) -> tuple[bool, bool]:
        disabled = str(dig(port, "pxe_enabled")).lower() == "false"
        return disabled, dig(port, "physical_network") not in (None, "ctlplane")

    port = min(ports, key=rank, default=None)
    return port.get("address") if isinstance(port, dict) else port


def _capabilities(value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        return {
            key.strip(): item.strip() for key, _, item in (each.partition(":") for each in value.split(","))
        }
    return value if isinstance(value, dict) else {}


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
