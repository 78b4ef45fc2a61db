import json
import subprocess
import sys

import jsonschema
import pytest

from metalfleet.base.model import Problem
from metalfleet.components.bare_metal.host_list import HostList
from metalfleet.components.bare_metal.hosts.args import Host
from metalfleet.components.common.fields import Ciphertext

DEFAULTS = {"state": "new", "bmc": {"username": "metal", "password": "shared-secret"}}
IMAGE = {"url": "https://example.org/os.raw", "checksum": "a" * 64}
DISTURBING = {
    "image": IMAGE,
    "reimage": IMAGE["url"],
    "userData": "#cloud-config",
    "raid": {"hardwareRAIDVolumes": []},
    "cleaning": True,
    "online": False,
    "inspection": 1,
    "onRemove": "deprovision",
}


def entry(number, address=None, **fields):
    bmc = {"address": address or f"redfish://192.0.2.{number}"}
    return {"name": f"n{number}", "bootMACAddress": f"52:54:00:00:00:{number:02x}", "bmc": bmc, **fields}


def fleet(*hosts, defaults=None, **settings):
    return HostList.model_validate({"hosts": hosts, "hostDefaults": DEFAULTS | (defaults or {}), **settings})


def test_a_host_is_left_alone_unless_told_otherwise():
    (host,) = fleet(entry(1)).hosts
    assert (host.cleaning, host.online, host.raid, host.on_remove) == (False, None, None, "detach")
    assert not host.adopt
    assert not host.bmc.disable_certificate_verification


def test_a_missing_state_explains_that_inspection_reboots(mistakes):
    (line,) = mistakes(HostList, hosts=[entry(1)], host_defaults={"bmc": DEFAULTS["bmc"]})
    assert line.startswith("hosts[0].state: is required")
    assert "reboot" in line


def test_overrides_beat_the_host_which_beats_the_defaults_in_either_spelling():
    (host,) = HostList(
        hosts=[entry(1, bootMode="legacy", labels={"b": "own", "c": "own"}, rootDeviceHints={"wwn": "0x1"})],
        host_defaults=DEFAULTS | {"boot_mode": "UEFI", "labels": {"a": "shared", "b": "shared"}},
        host_overrides={
            "n1": {"bmc": {"password": Ciphertext("x")}, "labels": {"c": "over"}, "root_device_hints": None}
        },
    ).hosts
    assert (host.boot_mode, host.root_device_hints) == ("legacy", None)
    assert host.labels == {"a": "shared", "b": "own", "c": "over"}
    assert isinstance(host.bmc.password, Ciphertext)
    assert host.bmc.username.get_secret_value() == "metal"


def test_a_host_object_takes_the_defaults_that_it_did_not_set():
    (built,) = fleet(entry(1)).hosts
    assert fleet(built, defaults={"cleaning": True}).hosts == (built.model_copy(update={"cleaning": True}),)


@pytest.mark.parametrize("said_in", ["host", "overrides"])
def test_defaults_that_disturb_never_reach_a_running_host(said_in):
    running = {"state": "running"}
    new, kept = fleet(
        entry(1),
        entry(2, **(running if said_in == "host" else {})),
        defaults=DISTURBING | {"rootDeviceHints": {"rotational": False}, "spec": {"inspectionMode": "agent"}},
        hostOverrides={"n2": running} if said_in == "overrides" else {},
    ).hosts
    assert new.raid.to_dict() == {"hardwareRAIDVolumes": []}
    assert (new.cleaning, new.online, new.image.url) == (True, False, IMAGE["url"])
    assert not DISTURBING.keys() & kept.model_dump(by_alias=True, exclude_defaults=True).keys()
    assert kept.spec == {}


@pytest.mark.parametrize("key", DISTURBING)
def test_a_running_host_cannot_itself_ask_to_be_disturbed(key, mistakes):
    (line,) = mistakes(fleet, entry(1, state="running", **{key: DISTURBING[key]}))
    assert line.startswith(f"hosts[0].{key}: would disturb a running server")


def test_each_mistake_is_reported_once_where_it_was_written(mistakes):
    lines = mistakes(
        fleet,
        *(entry(number) for number in range(1, 4)),
        entry(4, bootmode="UEFI"),
        defaults={"bootMode": "efi", "name": "all"},
        hostOverrides={"n2": {"inspection": -1}, "n33": {}},
        colour="red",
    )
    assert sorted(line.partition(": ")[0] for line in lines) == [
        "colour",
        "hostDefaults.bootMode",
        "hostDefaults.name",
        "hostOverrides.n2.inspection",
        "hostOverrides.n33",
        "hosts[3].bootmode",
    ]
    assert "hostOverrides.n33: no host has this name; did you mean n3?" in lines


def test_a_mistake_in_the_defaults_is_found_without_hosts(mistakes):
    assert mistakes(fleet, defaults={"claening": True}) == [
        "hostDefaults.claening: unknown key; did you mean cleaning?"
    ]


def test_one_missing_default_is_one_line(mistakes):
    (line,) = mistakes(fleet, *map(entry, range(1, 201)), defaults={"bmc": {"username": "metal"}})
    assert line.startswith("hosts[0].bmc.password: is required")
    assert "199 more hosts" in line


def test_duplicates_are_found_in_any_spelling_and_beside_other_mistakes(mistakes):
    lines = mistakes(
        fleet, entry(1, bootMode="efi"), entry(2, name="n1"), entry(3, bootMACAddress="5254.0000.0001")
    )
    assert lines[1:] == [
        "hosts[1].name: 'n1' is also the name of hosts[0]",
        "hosts[2].bootMACAddress: 52:54:00:00:00:01 already belongs to n1 (hosts[0]); give each host its own",
    ]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("ipmi://192.0.2.1", "192.0.2.1:623"),
        ("ipmi://192.0.2.1", "redfish://192.0.2.1/redfish/v1/Systems/1"),
        ("redfish://bmc/redfish/v1/Systems/1/", "redfish-virtualmedia+https://BMC:443/redfish/v1/Systems/1"),
        ("redfish://bmc/redfish/v1/Systems/1", "redfish://bmc"),
        ("ipmi://[2001:db8::1]", "ipmi://[2001:DB8:0:0::1]"),
    ],
)
def test_two_hosts_cannot_be_one_machine(first, second, mistakes):
    (line,) = mistakes(fleet, entry(1, first), entry(2, second))
    assert line.startswith("hosts[1].bmc.address: ")
    assert "already the BMC of n1" in line


@pytest.mark.parametrize("address", ["ipmi://bmc:623{}", "redfish://bmc/redfish/v1/Systems/{}"])
def test_one_bmc_can_serve_several_machines(address):
    assert len(fleet(entry(1, address.format(1)), entry(2, address.format(2))).hosts) == 2


def test_a_rename_cannot_take_a_name_that_is_in_use(mistakes):
    (line,) = mistakes(fleet, entry(1), entry(2, renamedFrom="n1"))
    assert line.startswith("hosts[1].renamedFrom: a host is still called n1")


@pytest.mark.parametrize(
    ("address", "host", "network_boot"),
    [
        ("192.0.2.1", "192.0.2.1", True),
        ("idrac-redfish+http://BMC.example.org:8000/x", "bmc.example.org", True),
        ("redfish-virtualmedia://[2001:DB8::1]", "2001:db8::1", False),
        ("redfish-uefihttp://bmc", "bmc", False),
    ],
)
def test_an_address_says_the_host_and_whether_it_needs_dhcp(address, host, network_boot):
    bmc = fleet(entry(1, address)).hosts[0].bmc
    assert (bmc.host, bmc.network_boot) == (host, network_boot)


def test_short_network_data_becomes_an_openstack_document():
    shared = {"networkData": {"gateway": "198.51.100.1", "nameservers": ["198.51.100.2"], "vlan": 20}}
    static, dhcp = fleet(
        entry(1, networkData={"address": "198.51.100.7/25"}), entry(2, networkData=None), defaults=shared
    ).hosts
    document = json.loads(static.network_data_json())
    physical, tagged = document["links"]
    (network,) = document["networks"]
    assert physical["ethernet_mac_address"] == tagged["vlan_mac_address"] == "52:54:00:00:00:01"
    assert (tagged["vlan_link"], tagged["vlan_id"], network["link"]) == (physical["id"], 20, tagged["id"])
    assert (network["ip_address"], network["netmask"]) == ("198.51.100.7", "255.255.255.128")
    assert network["routes"] == [{"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": "198.51.100.1"}]
    assert document["services"] == [{"type": "dns", "address": "198.51.100.2"}]
    assert dhcp.network_data_json() is None


def test_a_running_host_needs_no_address_for_the_shared_gateway():
    (host,) = fleet(entry(1, state="running"), defaults={"networkData": {"gateway": "198.51.100.1"}}).hosts
    assert host.network_data is None


def test_a_whole_network_document_replaces_short_defaults():
    document = {"links": [{"id": "a", "mtu": 9000}], "networks": [{"link": "a"}], "services": []}
    (host,) = fleet(entry(1, networkData=document), defaults={"networkData": {"vlan": 3}}).hosts
    assert json.loads(host.network_data_json()) == document


@pytest.mark.parametrize(
    ("data", "path"),
    [
        ({"address": "198.51.100.7"}, "address"),
        ({"address": "198.51.100.7/24", "gateway": "203.0.113.1"}, "gateway"),
        ({"links": [{"id": "a"}], "networks": [{"link": "b"}]}, "networks[0].link"),
    ],
)
def test_network_data_that_cannot_work_is_refused(data, path, mistakes):
    (line,) = mistakes(fleet, entry(1, networkData=data))
    assert line.startswith(f"hosts[0].networkData.{path}: ")


def test_no_password_shows_in_a_fleet_or_its_errors(mistakes):
    assert "secret" not in repr(fleet(entry(1), hostOverrides={"n1": {"user_data": "other-secret"}}))
    lines = mistakes(fleet, entry(1, "ipmi://root:url-secret@bmc"), defaults={"bmc": {"password": 271828}})
    assert len(lines) == 3
    assert not any("url-secret" in line or "271828" in line for line in lines)


def test_a_subclass_reports_its_mistakes_in_the_same_run(mistakes):
    class Site(HostList):
        def problems(self):
            return [Problem("site", f"cannot take {host.name}") for host in self.hosts]

    lines = mistakes(Site, hosts=[entry(1), entry(2, online="maybe")], host_defaults=DEFAULTS)
    assert [line.partition(":")[0] for line in lines] == ["hosts[1].online", "site"]


def test_too_many_hosts_are_refused(mistakes):
    (line,) = mistakes(HostList, hosts=[{}] * 20_001)
    assert "more than 20,000 hosts" in line


def test_the_schema_describes_what_users_write():
    schema = jsonschema.Draft202012Validator(HostList.model_json_schema())
    assert schema.is_valid(
        {"hosts": "hosts.csv", "hostOverrides": {"n1": {"bmc": {"password": {"secure": "x"}}}}}
    )
    assert schema.is_valid({"hosts": [entry(1, image=None)], "hostDefaults": DEFAULTS | DISTURBING})
    assert schema.is_valid({"hostDefaults": {"raid": {"softwareRAIDVolumes": [{"level": 1}]}}})
    assert not schema.is_valid({"hosts": [entry(1, state="old")]})
    assert not schema.is_valid({"hosts": [{"state": "new"}]})
    assert not schema.is_valid({"hostDefaults": {"name": "n1"}})
    assert not schema.is_valid({"hostDefaults": {"raid": {"softwareRAIDVolumes": [{}]}}})
    assert "state" in Host.model_json_schema()["required"]


def test_importing_a_fleet_loads_no_reader():
    code = "import sys, metalfleet.components.bare_metal.host_list; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not [name for name in modules.split() if name.endswith((".tables", ".documents", "httpx2"))]
