"""The same hosts in each inventory format."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl
import yaml


class Server(NamedTuple):
    name: str
    mac: str
    bmc: str
    ip: str
    password: str
    rack: str

    @property
    def url(self) -> str:
        return f"redfish-virtualmedia://{self.bmc}/redfish/v1/Systems/1"

    @property
    def login(self) -> dict[str, str]:
        return {"username": "metal", "password": self.password}


def servers(size: int, *, edited: bool = False) -> list[Server]:
    """Each has a password of its own. The edit moves one to another rack."""
    return [
        Server(
            f"host-{number:05}",
            f"52:54:00:{number.to_bytes(3).hex(':')}",
            f"10.1.{number // 250}.{number % 250 + 1}",
            f"10.2.{number // 250}.{number % 250 + 2}",
            f"pw-{number * 2654435761:x}",
            "moved" if edited and number == size // 2 else f"r{number // 40}",
        )
        for number in range(size)
    ]


def _table(header: str, rows: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([header.split(","), *rows])
    return text.getvalue()


def _yaml(*documents: Any) -> str:
    return yaml.dump_all(documents, Dumper=yaml.CSafeDumper)


def own_csv(hosts: Sequence[Server]) -> str:
    return _table(
        "name,state,bootMACAddress,bmc.address,bmc.username,bmc.password,labels",
        (
            (each.name, "new", each.mac, each.url, "metal", each.password, f"rack={each.rack}")
            for each in hosts
        ),
    )


def _listed(hosts: Sequence[Server]) -> list[dict[str, Any]]:
    return [
        {"name": each.name, "bootMACAddress": each.mac, "bmc": {"address": each.url, **each.login}}
        for each in hosts
    ]


def _eks_anywhere(hosts: Sequence[Server]) -> str:
    shared = ("255.255.0.0", "10.2.0.1", "10.0.0.53|10.0.1.53", "type=worker", "/dev/sda")
    return _table(
        "hostname,bmc_ip,bmc_username,bmc_password,mac,ip_address,netmask,gateway,nameservers,labels,disk",
        ((each.name, each.bmc, "metal", each.password, each.mac, each.ip, *shared) for each in hosts),
    )


def _netbox(hosts: Sequence[Server]) -> str:
    return _table(
        "Name,Status,Site,Rack,Role,OOB IP",
        ((each.name, "Active", "north", each.rack, "Server", f"{each.bmc}/16") for each in hosts),
    )


def netbox_interfaces(hosts: Sequence[Server]) -> str:
    ports = (("eno1", "False"), ("bmc", "True"))
    return _table(
        "Device,Name,Management only,Primary MAC",
        ((each.name, *port, each.mac) for each in hosts for port in ports),
    )


def _tripleo(hosts: Sequence[Server]) -> str:
    nodes = [
        {"name": each.name, "pm_type": "ipmi", "pm_addr": each.bmc, "ports": [{"address": each.mac}]}
        | {"pm_user": "metal", "pm_password": each.password}
        for each in hosts
    ]
    return json.dumps({"nodes": nodes}, indent=2)


def _ironic(hosts: Sequence[Server]) -> str:
    nodes = [
        {"name": each.name, "driver": "ipmi", "ports": [{"address": each.mac}]}
        | {
            "driver_info": {
                "ipmi_address": each.bmc,
                "ipmi_username": "metal",
                "ipmi_password": each.password,
            }
        }
        for each in hosts
    ]
    return json.dumps({"nodes": nodes}, indent=2)


def _manifests(hosts: Sequence[Server]) -> str:
    objects: list[dict[str, Any]] = []
    for each in hosts:
        spec = {"bootMACAddress": each.mac, "bmc": {"address": each.url, "credentialsName": each.name}}
        objects += [
            {"kind": "Secret", "metadata": {"name": each.name}, "stringData": each.login},
            {"kind": "BareMetalHost", "metadata": {"name": each.name}, "spec": spec},
        ]
    return _yaml(*objects)


def _workbook(hosts: Sequence[Server]) -> bytes:
    book, content = openpyxl.Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet()
    for row in csv.reader(io.StringIO(own_csv(hosts))):
        sheet.append(row)
    book.save(content)
    return content.getvalue()


def _second_mac(host: Server) -> str:
    return host.mac.replace("52:54", "52:55", 1)


def bonded_csv(hosts: Sequence[Server]) -> str:
    return _table(
        "name,bootMACAddress,bmc.address,bmc.username,bmc.password,labels.rack,mac.eno2,ip.bond0.100",
        (
            (each.name, each.mac, each.url, "metal", each.password, each.rack, _second_mac(each), each.ip)
            for each in hosts
        ),
    )


def _cluster_instance(hosts: Sequence[Server]) -> str:
    def node(host: Server) -> dict[str, Any]:
        ipv4 = {"enabled": True, "address": [{"ip": host.ip, "prefix-length": 16}]}
        bond = {"mode": "802.3ad", "port": ["eno1", "eno2"]}
        network = {
            "interfaces": [
                {"name": "eno1", "macAddress": host.mac},
                {"name": "eno2", "macAddress": _second_mac(host)},
            ],
            "config": {
                "interfaces": [{"name": "bond0", "type": "bond", "link-aggregation": bond, "ipv4": ipv4}]
            },
        }
        return {
            "hostName": host.name,
            "bmcAddress": host.url,
            "bootMACAddress": host.mac,
            "nodeNetwork": network,
        }

    return _yaml({"kind": "ClusterInstance", "spec": {"nodes": [*map(node, hosts)]}})


def _agent_config(hosts: Sequence[Server]) -> str:
    listed = [
        {"hostname": each.name, "interfaces": [{"name": "eno1", "macAddress": each.mac}]} for each in hosts
    ]
    return _yaml({"kind": "AgentConfig", "hosts": listed})


def write_folder(folder: Path, hosts: Sequence[Server]) -> None:
    """A file for each host."""
    folder.mkdir()
    for each in hosts:
        (folder / f"{each.name}.yaml").write_text(_manifests([each]))


FORMATS: dict[str, tuple[str, Callable[[Sequence[Server]], str | bytes]]] = {
    "CSV": ("csv", own_csv),
    "Excel": ("xlsx", _workbook),
    "YAML": ("yaml", lambda hosts: _yaml({"hosts": _listed(hosts)})),
    "EKS Anywhere": ("csv", _eks_anywhere),
    "NetBox": ("csv", _netbox),
    "TripleO": ("json", _tripleo),
    "Ironic": ("json", _ironic),
    "OpenShift": ("yaml", lambda hosts: _yaml({"platform": {"baremetal": {"hosts": _listed(hosts)}}})),
    "agent-config": ("yaml", _agent_config),
    "ClusterInstance with a bond": ("yaml", _cluster_instance),
    "manifests": ("yaml", _manifests),
}
"""Each with its file's extension."""
