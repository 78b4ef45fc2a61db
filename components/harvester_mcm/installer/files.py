"""The installer's configuration file, for the first node and the joining ones."""

import json
from collections.abc import Mapping
from ipaddress import ip_network
from typing import Any

import yaml
from pydantic import SecretStr

from metalfleet.base.versions import numbers
from metalfleet.catalog import artifacts
from metalfleet.components.harvester_mcm.installer.args import InstallerArgs, NodeArgs, as_text
from metalfleet.components.rancher import harvester
from metalfleet.kube.objects import merge, without_none


def files(args: InstallerArgs, registration: Mapping[str, str] | None) -> dict[str, str]:
    """The text of each of `documents`, with secrets in clear."""
    plain = json.loads(json.dumps(documents(args, registration), default=SecretStr.get_secret_value))
    return {hostname: yaml.safe_dump(document, sort_keys=False) for hostname, document in plain.items()}


def documents(args: InstallerArgs, registration: Mapping[str, str] | None) -> dict[str, dict[str, Any]]:
    """Each node's file by hostname.

    :param registration: Rancher's `url` and `ca`, if any. None for a cluster that exists: every node joins.
    """
    found = {node.hostname: _joining(args, node) for node in args.nodes}
    if registration is not None:
        found[args.nodes[0].hostname] = _creating(args, args.nodes[0], registration)
    return found


def _creating(args: InstallerArgs, node: NodeArgs, registration: Mapping[str, str]) -> dict[str, Any]:
    settings = {name: as_text(value) for name, value in args.system_settings.items()}
    if url := registration.get("url"):
        can_verify = numbers(args.release) >= (1, 7, 2)
        settings[harvester.REGISTRATION.name] = harvester.verified(url) if can_verify else url
    if ca := registration.get("ca"):
        settings["additional-ca"] = "\n".join(filter(None, [settings.get("additional-ca", "").strip(), ca]))
    install = {
        "mode": "create",
        "vip": args.vip,
        "vip_mode": "dhcp" if args.vip_hw_addr else "static",
        "vip_hw_addr": args.vip_hw_addr,
        "addons": {addon: {"enabled": True} for addon in args.addons} or None,
    }
    return merge(
        _common(args, node),
        without_none({"install": without_none(install), "system_settings": settings or None}),
    )


def _joining(args: InstallerArgs, node: NodeArgs) -> dict[str, Any]:
    return merge(_common(args, node), {"server_url": f"https://{args.vip}:443", "install": {"mode": "join"}})


def _common(args: InstallerArgs, node: NodeArgs) -> dict[str, Any]:
    interface = {
        "interfaces": [{"name": name} for name in node.interfaces],
        "method": "static" if node.ip else "dhcp",
        "bond_options": {"mode": args.bond_mode, "miimon": "100"},
        "vlan_id": args.vlan_id,
        "mtu": args.mtu,
    }
    if node.ip and args.subnet:
        interface |= {
            "ip": node.ip,
            "subnet_mask": str(ip_network(args.subnet).netmask),
            "gateway": args.gateway,
        }
    system = {
        "hostname": node.hostname,
        "password": args.password,
        "ssh_authorized_keys": args.ssh_authorized_keys or None,
        "dns_nameservers": args.dns_nameservers or None,
        "ntp_servers": args.ntp_servers or None,
    }
    install = {
        "automatic": args.automatic,
        "iso_url": args.iso_url or artifacts.HARVESTER_ISO.format(version=args.release),
        "role": node.role,
        "device": node.device,
        "data_disk": node.data_disk,
        "management_interface": without_none(interface),
    }
    document = {
        "scheme_version": 1,
        "token": args.token,
        "os": without_none(system),
        "install": without_none(install),
    }
    return merge(merge(document, args.config), node.config)
