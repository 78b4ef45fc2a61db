"""Small Metal3 configurations, and every disruptive edit to one."""

import itertools

from pydantic import SecretStr

from metalfleet.base.consequence import Level
from metalfleet.kube.objects import merge

PASSWORD = "s3cret-bmc-pw"
IMAGE = {"url": "https://images.example.com/one.qcow2", "checksum": "0" * 64}
OTHER_IMAGE = {**IMAGE, "url": "https://images.example.com/two.qcow2"}
HINTS = {"wwn": "0x5000c500a1b2c3d4"}
IMAGED = {"image": IMAGE, "rootDeviceHints": HINTS}
DHCP = {"networkCIDR": "172.22.0.0/24", "rangeBegin": "172.22.0.100", "rangeEnd": "172.22.0.200"}
ON_A_NODE = {
    "nodeSelector": {"node-role.kubernetes.io/control-plane": "true"},
    "networking": {"interface": "eno2", "ipAddress": "172.22.0.2"},
}
_machines = itertools.count(1)


def host(name=None, **fields):
    """A machine that no other call returns."""
    number = next(_machines)
    machine = {
        "name": name or f"n{number}",
        "bootMACAddress": f"52:54:00:00:{number // 256:02x}:{number % 256:02x}",
        "bmc": {"address": f"redfish-virtualmedia://bmc{number}.example.com/redfish/v1/Systems/1"},
    }
    return merge(machine, fields)


def fleet(*hosts, **settings):
    """The value of `bareMetal`."""
    defaults = {"state": "new", "bmc": {"username": "metal", "password": SecretStr(PASSWORD)}}
    return merge({"cluster": "mgmt", "hosts": list(hosts), "hostDefaults": defaults}, settings)


def _edits():
    names = (
        "cleaned",
        "raid",
        "imaged",
        "off",
        "inspected",
        "board",
        "renamed",
        "kept-a",
        "kept-b",
        "kept-c",
    )
    hosts = {name: host(name) for name in names}
    hosts["reimaged"] = host("reimaged", image=IMAGE, rootDeviceHints=HINTS)
    hosts["retired"] = host("retired", onRemove="deprovision", **IMAGED)
    before = {"bareMetal": fleet(*hosts.values())}

    def edit(key, fields=None, **settings):
        edited = {**hosts, key: None if fields is None else merge(hosts.get(key) or host(key), fields)}
        return {"bareMetal": fleet(*filter(None, edited.values()), **settings)}

    raid = {"cleaning": True, "raid": {"hardwareRAIDVolumes": []}}
    board = {"bootMACAddress": "52:54:00:ff:00:01", "replacesMAC": hosts["board"]["bootMACAddress"]}
    rows = [
        ("enrol a new server", edit("added", {}), Level.DISRUPTIVE, "rebooted into the agent"),
        ("enrol with cleaning", edit("added-clean", {"cleaning": True}), Level.DESTRUCTIVE, "every disk is wiped"),
        ("turn cleaning on", edit("cleaned", {"cleaning": True}), Level.DESTRUCTIVE, "every disk is wiped"),
        ("change RAID", edit("raid", raid), Level.DESTRUCTIVE, "RAID is rebuilt"),
        ("write an image", edit("imaged", {"image": IMAGE, "rootDeviceHints": HINTS}), Level.DESTRUCTIVE, "overwritten"),
        ("reimage", edit("reimaged", {"image": OTHER_IMAGE, "reimage": IMAGE["url"]}), Level.DESTRUCTIVE, "is lost"),
        ("power off", edit("off", {"online": False}), Level.DISRUPTIVE, "is powered off"),
        ("inspect again", edit("inspected", {"inspection": 1}), Level.DISRUPTIVE, "rebooted into the agent"),
        ("replace a board", edit("board", board), Level.DISRUPTIVE, "rebooted into the agent"),
        ("rename", edit("renamed", {"name": "newly", "renamedFrom": "renamed"}), Level.DISRUPTIVE, "rebooted"),
        ("deprovision", edit("retired"), Level.DESTRUCTIVE, "deprovisioned and powered off"),
        ("operator settings", edit("", operator={"env": {"PROVISIONING_LIMIT": "5"}}), Level.DISRUPTIVE, "restarts"),
        ("operator image", edit("", operator={"image": "example.com/bmo:1"}), Level.DISRUPTIVE, "restarts"),
        ("Ironic settings", edit("", ironic={"version": "37.0"}), Level.DISRUPTIVE, "imaging under way"),
    ]  # fmt: skip
    return [(title, before, after, level, phrase) for title, after, level, phrase in rows]


EDITS = _edits()
