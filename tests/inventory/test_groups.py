from fnmatch import fnmatchcase

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from metalfleet.components.bare_metal.host_list import HostList

LOGIN = {"bmc": {"username": "metal", "password": "shared-secret"}}
IMAGE = {"url": "https://example.org/os.raw", "checksum": "a" * 64}


def entry(rack, number, **fields):
    return {
        "name": f"r{rack}-n{number}",
        "bootMACAddress": f"52:54:00:00:{rack:02}:{number:02}",
        "bmc": {"address": f"ipmi://192.0.{rack}.{number}"},
        "labels": {"rack": f"r{rack}"},
        **fields,
    }


def group(*names, labels=None, **settings):
    return {"match": {"names": [*names], "labels": labels or {}}, "settings": settings}


def fleet(*groups, hosts=None, defaults=None, **more):
    hosts = hosts or [entry(rack, number) for rack in (1, 2) for number in (1, 2)]
    shared = LOGIN | ({"state": "new"} if defaults is None else defaults)
    return HostList.model_validate({"hosts": hosts, "hostDefaults": shared, "hostGroups": groups, **more})


def test_a_group_lies_between_the_defaults_and_the_host_and_a_later_one_wins():
    hosts = fleet(
        group("r[12]-*", description="first"),
        group(labels={"rack": "r2"}, description="second"),
        hosts=[entry(1, 1), entry(2, 1), entry(2, 2, description="own"), entry(2, 3), entry(3, 1)],
        defaults={"state": "new", "description": "default"},
        hostOverrides={"r2-n3": {"description": "override"}},
    ).hosts
    assert [host.description for host in hosts] == ["first", "second", "own", "override", "default"]


def test_a_group_gives_what_is_required_and_takes_a_default_away():
    hosts = fleet(
        group("r1-*", state="new", bootMode=None),
        group("r2-*", state="running", bmc={"password": "other-secret"}),
        defaults={"bootMode": "legacy"},
    ).hosts
    assert [(host.state, host.boot_mode, host.bmc.password.get_secret_value()) for host in hosts[1:3]] == [
        ("new", None, "shared-secret"),
        ("running", "legacy", "other-secret"),
    ]


def test_labels_from_an_earlier_group_or_an_override_count():
    hosts = fleet(
        group("*-n1", labels={"rack": "r1"}) | {"settings": {"labels": {"role": "db", "rack": "r9"}}},
        group(labels={"role": "db"}, cleaning=True),
        hostOverrides={"r2-n2": {"labels": {"role": "db"}}},
    ).hosts
    assert [host.name for host in hosts if host.cleaning] == ["r1-n1", "r2-n2"]
    assert hosts[0].labels == {"rack": "r1", "role": "db"}


@pytest.mark.parametrize("order", [1, -1])
def test_what_disturbs_never_reaches_a_running_host_from_a_group(order):
    imaged = group("r1-*", image=IMAGE, rootDeviceHints={"wwn": "1"}, cleaning=True, reimage=IMAGE["url"])
    new, running, *_ = fleet(*[imaged, group("r1-n2", state="running")][::order]).hosts
    assert (new.image.url, new.cleaning, new.reimage) == (IMAGE["url"], True, IMAGE["url"])
    assert (running.image, running.cleaning, running.reimage) == (None, False, None)


@pytest.mark.parametrize(
    ("written", "start"),
    [
        (group("r1-*", "r3-*"), "match.names[1]: no host is called r3-*"),
        (group(labels={"rack": "r3"}), "match.labels: no host has rack=r3"),
        (
            group("r1-*", labels={"rack": "r2"}),
            "match.labels: none of the hosts with these names has rack=r2",
        ),
        (group(), "match: needs `labels` or `names`"),
        (group("R1-*"), "match.names[0]: 'R1-*' is not a name in lower case"),
        (group("r1-*", claening=True), "settings.claening: unknown key; did you mean cleaning?"),
        (group("r1-*", bootMode="efi"), "settings.bootMode: must be"),
        (group("r1-*", reimage=True), "settings.reimage: "),
        (group("r1-n1", replacesMAC="52:54:00:00:09:09"), "settings.replacesMAC: belongs to one host"),
        (group("r1-n1", renamedFrom="old"), "settings.renamedFrom: belongs to one host"),
    ],
)
def test_a_mistake_in_a_group_is_reported_there_once(written, start, mistakes):
    (line,) = mistakes(fleet, written)
    assert line.startswith(f"hostGroups[0].{start}")


def test_a_setting_that_does_not_suit_a_host_names_its_group(mistakes):
    (line,) = mistakes(fleet, group("r1-n2", bootMode="UEFISecureBoot"))
    assert line.startswith("hosts[1].bootMode: secure boot")
    assert line.endswith("(set in hostGroups[0].settings)")


def test_groups_count_towards_the_limit_and_hide_their_secrets(mistakes):
    assert "other-secret" not in repr(fleet(group("*", userData="other-secret")))
    (line,) = mistakes(fleet, group("*", userData="x" * 17 * 2**20))
    assert "these and hostGroups come to more than" in line


def test_a_stored_fleet_is_not_merged_again():
    built = fleet(group("r1-*", cleaning=True), hostOverrides={"r1-n1": {"cleaning": None}})
    assert HostList.from_data(built.to_data()).hosts == built.hosts


def test_the_schema_takes_groups():
    schema = jsonschema.Draft202012Validator(HostList.model_json_schema())
    assert schema.is_valid({"hostGroups": [group("r1-*", image={"url": IMAGE["url"]})]})
    assert not schema.is_valid({"hostGroups": [group("r1-*", name="n1")]})


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    st.lists(st.sampled_from(["r", "1", "2", "-n", "*", "*", "?", "[12]", "[!1]"]), min_size=1, max_size=4)
)
def test_a_pattern_matches_as_in_a_shell(parts):
    hosts = [entry(rack, number) for rack in (1, 2, 12) for number in (1, 2, 21)]
    try:
        matched = [
            host.name for host in fleet(group("".join(parts), adopt=True), hosts=hosts).hosts if host.adopt
        ]
    except ValidationError:
        matched = []
    assert matched == [host["name"] for host in hosts if fnmatchcase(host["name"], "".join(parts))]


def test_a_groups_firmware_reaches_a_running_row_only_if_it_is_attached(load):
    text = "name,bmc,mac,attach\na,redfish://a,52:54:00:00:00:01,Yes\nb,redfish://b,52:54:00:00:00:02,false\n"
    firmware = {"settings": {"Sriov": "Enabled"}, "servicing": "reboot"}
    hosts = load(text, hostGroups=[group("*", state="running", firmware=firmware)]).hosts
    assert [bool(host.firmware) for host in hosts] == [True, False]
