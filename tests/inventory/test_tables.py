import pytest

HEADER = "name,bmc.address,bootMACAddress"
ROWS = ["n1,ipmi://192.0.2.1,52:54:00:00:00:01", "n2,ipmi://[2001:db8::2],001122334455"]
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"
SAVED = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "Excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "a title": "Servers, by name,,\n\n" + CLEAN,
    "a separator after each row": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "empty rows": CLEAN.replace("\n", "\n,,\n \n"),
    "spaces": CLEAN.replace(",", " , "),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "quotes": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "a repeated header": "\n".join([HEADER, ROWS[0], HEADER, ROWS[1]]),
    "a host commented out": CLEAN + "#n3,ipmi://192.0.2.3,52:54:00:00:00:03\n",
    "other headers": CLEAN.replace(HEADER, "Host Name,BMC_URL,MAC-Address"),
    "a column of notes": CLEAN.replace("\n", ",Notes\n"),
}


@pytest.mark.parametrize("how", SAVED)
def test_reads_like_the_clean_file(how, load):
    hosts = load(SAVED[how]).hosts
    assert [(host.name, host.bmc.host, host.boot_mac_address) for host in hosts] == [
        ("n1", "192.0.2.1", "52:54:00:00:00:01"),
        ("n2", "2001:db8::2", "00:11:22:33:44:55"),
    ]


def test_any_field_can_be_a_column(load):
    (host,) = load(
        "name,bmc,State,Boot Mode,cleaning,labels.example.com/rack,labels,"
        "disk serial,raid.hardwareRAIDVolumes\n"
        "n1,ipmi://bmc,NEW,uefi,Yes,r1,a=b|c=,000123,[]\n"
    ).hosts
    assert (host.boot_mode, host.cleaning, host.root_device_hints.serial_number) == ("UEFI", True, "000123")
    assert host.labels == {"a": "b", "c": "", "example.com/rack": "r1"}
    assert host.raid.hardware_raid_volumes == []


def test_errors_give_file_row_and_column_all_at_once(load, mistakes):
    lines = mistakes(
        load,
        "Rack 1\n\nHost,BMC,MAC,Disk serial\n"
        "n1,ipmi://a,5.254E+11,\n\n"
        "n2,ilo4://b,52:54:00:00:00:02,\n"
        "n3,ipmi://c,52:54:00:00:00:02,1.23457E+11\n",
    )
    assert sorted(line.split(": ")[1] for line in lines) == [
        'hosts.csv, row 4, column "MAC"',
        'hosts.csv, row 6, column "BMC"',
        'hosts.csv, row 7, column "Disk serial"',
        'hosts.csv, row 7, column "MAC"',
    ]
    assert sum("spreadsheet" in line for line in lines) == 2


@pytest.mark.parametrize(
    ("cell", "address"),
    [
        ("192.0.2.1", "redfish-virtualmedia://192.0.2.1"),
        ("192.0.2.1/24", "redfish-virtualmedia://192.0.2.1"),
        ("2001:db8::1", "redfish-virtualmedia://[2001:db8::1]"),
        ("https://bmc/redfish/v1/Systems/1", "redfish-virtualmedia://bmc/redfish/v1/Systems/1"),
        ("http://bmc:8000", "redfish-virtualmedia+http://bmc:8000"),
    ],
)
def test_a_missing_protocol_is_asked_for_and_not_guessed(cell, address, load, mistakes):
    text = f"name,bmc\nn1,{cell}\n"
    (line,) = mistakes(load, text)
    assert "inventory.bmcScheme (--bmc-scheme" in line
    assert load(text, inventory={"bmcScheme": "redfish-virtualmedia"}).hosts[0].bmc.address == address


@pytest.mark.parametrize(
    ("header", "meant"),
    [("stat", "state"), ("rootDeviceHints.serial", "rootDeviceHints.serialNumber"), ("bootmod", "bootMode")],
)
def test_a_misspelt_header_is_not_left_out(header, meant, load, refusals):
    text = f"name,bmc,{header}\nn1,ipmi://bmc,x\n"
    (line,) = refusals(load, text)
    assert f"did you mean {meant}?" in line
    assert len(load(text, inventory={"columns": {header: "ignore"}}).hosts) == 1


@pytest.mark.parametrize(
    ("header", "label"), [("LABELS.RACK", "rack"), ("Labels.rack", "rack"), ("labels.rackID", "rackID")]
)
def test_a_header_in_capitals_gives_a_label_in_lower_case(header, label, load):
    assert load(f"NAME,BMC,{header}\nn1,ipmi://a,R1\n").hosts[0].labels == {label: "R1"}


def test_a_mapped_column_must_exist(load, mistakes):
    (line,) = mistakes(load, CLEAN, inventory={"columns": {"Disk ID": "rootDeviceHints.wwn"}})
    assert "no column is called 'diskid'" in line


def test_columns_can_be_mapped_and_the_rest_are_noted(load):
    columns = {"Gerät": "name", "Verwaltung": "bmc.address", "Schrank": "labels.rack"}
    fleet = load("Gerät;Verwaltung;Schrank;Preis\nn1;ipmi://bmc;r1;9,50\n", inventory={"columns": columns})
    assert (fleet.hosts[0].name, fleet.hosts[0].labels) == ("n1", {"rack": "r1"})
    assert fleet.notes == ("Columns left out: Preis",)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "lists no host"),
        (HEADER + "\n", "lists no host"),
        ("n1,ipmi://bmc,root,hunter2\n", "has no header"),
        ("name,mac\nn1,001122334455\n", "no column gives bmc.address"),
        ("name,bmc,mac,pxe mac\n", "both give bootMACAddress"),
        ("name,bmc,password,mac\nn1,ipmi://bmc,a,hunter2,001122334455\n", "row 2: has 5 cells"),
        ("name,bmc,mac,password\nn1,ipmi://bmc,Hunter2\n", "the value is not a MAC address"),
        ("name,bmc,password,description\nn1,ipmi://a,b,\nn2,ipmi://b,a,hunter2,\n", "row 3: has 5 cells"),
        ('name,bmc,password\nn1,ipmi://a,"hunter2\nn2,ipmi://b,x\n', "row 2: unexpected end of data"),
        ("name,bmc,password\na,ipmi://hunter2\nb,ipmi://hunter2\n", "the value is already"),
        ("name;bmc;rootDeviceHints.minSizeGigabytes\nn1;ipmi://a;2.000\n", "a thousands separator"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        (CLEAN.encode("utf-16-le"), "save it as UTF-8"),
        (b" " * (32 * 2**20 + 1), "larger than 32 MiB"),
    ],
    ids=lambda value: str(value[:24]),
)
def test_a_broken_file_gets_its_cause_and_no_password(content, cause, load, refusals):
    (line,) = refusals(load, content)
    assert cause in line
    assert "hunter2" not in line.lower()


def test_a_flood_of_mistakes_is_cut_short(load, mistakes):
    lines = mistakes(load, "name,bmc\n" + "a,b,c\n" * 1500)
    assert lines[1000:] == ["hosts: hosts.csv has 500 more mistakes"]


def test_eks_anywhere_rows_carry_their_static_addresses(load, examples):
    first, second = load((examples / "hardware.csv").read_text(), inventory={"bmcScheme": "ipmi"}).hosts
    assert first.bmc.password.get_secret_value() == "example-password"
    assert first.network_data.nameservers == ["198.51.100.2", "198.51.100.3"]
    assert second.to_dict("name", "boot_mac_address", "network_data", "labels", "root_device_hints") == {
        "name": "eksa-w1",
        "bootMACAddress": "52:54:00:aa:20:02",
        "networkData": {
            "address": "203.0.113.22/25",
            "gateway": "203.0.113.1",
            "nameservers": ["198.51.100.2"],
            "vlan": 200,
        },
        "labels": {"type": "worker", "rack": "r2"},
        "rootDeviceHints": {"deviceName": "/dev/nvme0n1"},
    }


def test_netbox_takes_the_mac_from_the_one_interface_that_can_boot(load, mistakes, examples):
    devices = (examples / "netbox-devices.csv").read_text()
    options = {"bmcScheme": "redfish"}
    assert "inventory.interfaces" in mistakes(load, devices, inventory=options)[0]
    options["interfaces"] = str(examples / "netbox-interfaces.csv")
    (line,) = mistakes(load, devices, inventory=options)
    assert "on eno1, eno2; name the interface that boots in inventory.bootInterface" in line
    hosts = load(devices, inventory=options | {"bootInterface": "eno1"}).hosts
    assert [(host.name, host.bmc.address, host.boot_mac_address, host.network_data) for host in hosts] == [
        ("ams1-r1-n1", "redfish://192.0.2.61", "52:54:00:aa:60:01", None),
        ("ams1-r1-n2", "redfish://[2001:db8::62]", "52:54:00:aa:60:02", None),
    ]
