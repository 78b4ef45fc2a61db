"""Groups, networks and the ways to read an inventory."""

from pydantic import SecretStr

from support.key_examples.bare_metal import HOST, host, hosts, inventory, metal
from support.key_examples.base import Example

NETWORK = f"{HOST}/networkData"
GROUP = "bareMetal/hostGroups/0"
BOND = {
    "interfaces": ["eno1", "eno2"],
    "mode": "802.3ad",
    "hashPolicy": "layer2",
    "miimon": 100,
    "lacpRate": "fast",
}
INTERFACES = [
    {"interface": "bond0", "bond": BOND, "mtu": 9000, "ipv6": "slaac", "dhcp": True},
    {"interface": "data", "vlan": {"id": 100, "link": "bond0"}, "prefix": 24, "gateway": "198.51.100.1", "routes": [{"to": "10.1.0.0/16", "via": "198.51.100.2"}]},
    {"interface": "eno3"},
]  # fmt: skip
NMSTATE = "interfaces: [{name: eno1, mtu: 1500}]"
INVENTORY = {
    "groups": Example(
        metal(
            mode="existing", hosts=[host(n, labels={"rack": f"r{n}", "row": "1"}) for n in (1, 2)],
            hostGroups=[{"match": {"labels": {"row": "1"}, "names": ["n1"]}, "settings": {"cleaning": True}}],
        ),
        "bareMetal.hostGroups[0].match",
        (
            {f"{GROUP}/match/labels": {"rack": "r2"}, f"{GROUP}/match/names": None},
            {f"{GROUP}/settings": {"raid": {"hardwareRAIDVolumes": []}, "cleaning": True}},
        ),
    ),
    "a bonded host": hosts(
        host(1, networkData={
            "interfaces": INTERFACES, "bootInterface": "eno1", "ipAddresses": {"data": "198.51.100.31"},
            "macAddresses": {"eno2": "52:54:00:aa:11:02", "eno3": "52:54:00:aa:12:02"},
        }),
        edits=[
            {f"{NETWORK}/bootInterface": "eno2", f"{NETWORK}/macAddresses/eno2": None, f"{NETWORK}/macAddresses/eno1": "52:54:00:aa:11:02"},
            {f"{NETWORK}/interfaces/1/interface": "other", f"{NETWORK}/ipAddresses": {"other": "198.51.100.31"}},
            {f"{NETWORK}/interfaces/1/vlan/link": "eno3"},
            {f"{NETWORK}/interfaces/1/routes/0/to": "10.2.0.0/16"},
            {f"{NETWORK}/interfaces/0/bond/interfaces": ["eno2", "eno1"]},
        ],
    )._replace(within="bareMetal.hosts[0].networkData"),
    "NMState": hosts(
        host(1, networkData={"nmstate": SecretStr(NMSTATE), "nmstateKey": "nmstate"}),
        edits=[{f"{NETWORK}/nmstate": SecretStr(NMSTATE.replace("1500", "9000"))}],
    )._replace(within="bareMetal.hosts[0].networkData"),
    "a workbook": inventory("racks.xlsx", sheet="r1"),
    # Only a file that would otherwise be refused reads differently, so the edit takes another.
    "names in capitals": inventory(
        "capitals.csv", {"bareMetal/inventory/lowerCaseNames": False, "bareMetal/hosts": "lower.csv"}, lowerCaseNames=True
    ),
    "NMState in a file": inventory("install-config.yaml", nmstate="translate"),
}  # fmt: skip
