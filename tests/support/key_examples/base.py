"""What the examples share."""

import io
import json
from typing import NamedTuple

import openpyxl
import trustme
from pydantic import SecretStr

from support.ocm_fleet import kubeconfig


class Example(NamedTuple):
    config: dict
    within: str | tuple[str, ...] = ""
    """How the paths of the keys start that are edited here. The others only support those."""
    edits: tuple[dict, ...] = ()
    """Those that the walk would not think of, as values by path. The first path is the key; None removes."""
    mistakes: tuple[str, ...] = ()
    """The paths of keys to which no edit is valid."""


def pem(blob):
    return blob.bytes().decode()


def workbook(*titles):
    """Each sheet has one host."""
    book, content = openpyxl.Workbook(write_only=True), io.BytesIO()
    for title in titles:
        sheet = book.create_sheet(title)
        sheet.append(["name", "bmc"])
        sheet.append([title, f"ipmi://{title}"])
    book.save(content)
    return content.getvalue()


CA, OTHER_CA = trustme.CA(), trustme.CA()
ROOT_PEM, PEM = pem(CA.cert_pem), pem(OTHER_CA.cert_pem)
HOSTNAME = "rancher.example.com"
SECRET = SecretStr("0123456789abcdef-1")
CLUSTERS = {name: {"kubeconfig": name} for name in ("mgmt", "harvester", "edge", "spare", "other")}
MGMT = {"clusters": {"mgmt": {"kubeconfig": "mgmt"}}}
FILES = {
    "hosts.csv": "name,bootMACAddress,bmc.address,online,Wipe,Rack\nn1,52:54:00:aa:10:01,192.0.2.11,false,true,r1\n",
    "hosts.json": '[{"name": "n2", "cleaning": true, "bootMACAddress": "52:54:00:aa:10:02", "bmc": {"address": "redfish://192.0.2.12"}}]',
    "devices.csv": "Name,Status,Site,Rack,Role,Manufacturer,Type,IP Address,OOB IP\nn1,Staged,S,R1,Server,Dell,R660,,192.0.2.61/24\n",
    **{
        f"interfaces{n}.csv": "Device,Name,Primary MAC,MAC Addresses,Management Only\n"
        f"n1,eno1,52:54:00:AA:6{n}:01,52:54:00:AA:6{n}:01,False\nn1,eno2,52:54:00:AA:6{n}:02,52:54:00:AA:6{n}:02,False\n"
        for n in (1, 2)
    },
    **{f"shared/site{n}.yaml": f"config: {{bareMetal: {{hosts: ../hosts.json, hostDefaults: {{labels: {{site: s{n}}}}}}}}}" for n in (1, 2)},
    "racks.xlsx": workbook("r1", "r2"),
    "lower.csv": "name,bmc,description\nn1,ipmi://192.0.2.11,web\n",
    "capitals.csv": "name,bmc\nN1,ipmi://192.0.2.11\n",
    "install-config.yaml": "platform: {baremetal: {hosts: [{name: n1, bootMACAddress: '52:54:00:aa:10:01', "
    "bmc: {address: 'ipmi://192.0.2.11'}, networkConfig: {interfaces: [{name: eno1, ipv4: {dhcp: true}}]}}]}}",
    "instackenv.json": '{"nodes": [{"pm_type": "ipmi", "pm_addr": "192.0.2.5", "mac": ["52:54:00:aa:10:05"]}]}',
    **{f"{name}.kubeconfig": kubeconfig(name) for name in "abcd"},
    **{f"spokes{n}/{name}.kubeconfig": kubeconfig(name) for n, names in ((1, "efg"), (2, "ef")) for name in names},
    "two.kubeconfig": json.dumps({part: [json.loads(kubeconfig(name))[part][0] for name in ("h", "other")] for part in ("clusters", "users", "contexts")}),
}  # fmt: skip


def certificate(ca=CA, name=HOSTNAME):
    issued = ca.issue_cert(name)
    return {"certificate": pem(issued.cert_chain_pems[0]), "key": SecretStr(pem(issued.private_key_pem))}


def under(prefix, changes):
    return {f"{prefix}/{key}": value for key, value in changes.items()}


def renewed(prefix):
    """A new certificate and its key, as an edit of each."""
    changes = under(prefix, certificate())
    return changes, dict(reversed(changes.items()))


def paired(prefix, changes):
    """An edit that takes all of these keys, counted for each."""
    return [under(prefix, {key: changes[key], **changes}) for key in changes]
