"""What `check` and a review say of firmware, maintenance and reboots, with no cluster."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metalfleet.base.consequence import Level
from metalfleet.components.bare_metal.host_list import HostList
from metalfleet.components.bare_metal.hosts.firmware.args import Firmware
from metalfleet.components.bare_metal.hosts.firmware.objects import firmware_objects
from metalfleet.components.bare_metal.hosts.firmware.schema import objection
from metalfleet.components.bare_metal.hosts.firmware.writing import as_written
from metalfleet.review.revisions import compare
from support.bare_metal import IMAGED, fleet, host
from support.reviews import Repository, assert_found
from support.settings import mistakes

TURBO = {"settings": {"ProcTurboMode": "Disabled"}}
BIOS = {"url": "https://firmware.example.com/bios.exe", "version": "2.0"}
LOGIN = {"state": "new", "bmc": {"username": "admin", "password": "secret"}}


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"firmware": TURBO, "bmc": {"address": "ipmi://192.0.2.1"}}, "is more than ipmi can set up"),
        (
            {"firmware": {"updates": {"bios": BIOS}}, "bmc": {"address": "libvirt://bmc"}},
            "use a Redfish address",
        ),
        ({"firmware": {"settings": {"LogicalProc": True}}}, "LogicalProc: YAML read this as true"),
        ({"firmware": {"settings": {"Cores": 2**31}}}, "put it in quotes"),
        ({"firmware": {"settings": {"SysPassword": "x"}}}, "sets nothing with `Password`"),
        ({"firmware": {"updates": {"raid": BIOS}}}, "updates.raid: is no component"),
        ({"firmware": {"updates": {"bios": {"url": BIOS["url"]}}}}, "version: is required"),
        ({"firmware": {"updates": {"bios": BIOS | {"version": 2.1}}}}, "put it in quotes"),
        ({"firmware": {"setting": {}}}, "did you mean settings?"),
        ({"firmwre": TURBO}, "did you mean firmware?"),
        ({"firmware": TURBO | {"servicing": "reboot"}, "disablePowerOff": True}, "takes a shutdown"),
        ({"firmware": TURBO, "state": "running"}, "or set attach: true"),
        ({"reboot": 1, "state": "running"}, "or set attach: true"),
        (
            {"firmware": TURBO | {"servicing": "defer"}, "state": "running", "attach": True},
            "would wait for ever",
        ),
        ({"reboot": True}, "reboot: is a count"),
    ],
)
def test_check_names_the_mistake(fields, said):
    assert said in "\n".join(mistakes({"bareMetal": fleet(host(**fields))}))


def test_a_group_reaches_a_running_server_only_if_that_is_attached():
    hosts = [host("a", state="running"), host("b", state="running", attach=True), host("c")]
    group = {"match": {"names": ["*"]}, "settings": {"firmware": TURBO, "reboot": 1, "maintenance": True}}
    found = HostList.model_validate({"hosts": hosts, "hostDefaults": LOGIN, "hostGroups": [group]}).hosts
    assert [(bool(each.firmware), each.reboot, each.maintenance) for each in found] == [
        (False, 0, True),
        *[(True, 1, True)] * 2,
    ]


@pytest.mark.parametrize(
    "header", ["Maintenance", "maintenance", "Reboot", "Reboots", "Firmware", "Firmware Updated"]
)
def test_a_column_of_records_takes_no_host_out_unless_it_is_mapped(tmp_path, header):
    (file := tmp_path / "hosts.csv").write_text(
        f"name,bmc,mac,{header}\nn1,redfish://bmc,52:54:00:00:00:01,1\n"
    )
    given = {"hosts": str(file), "hostDefaults": LOGIN}
    [read] = HostList.model_validate(given).hosts
    assert (read.maintenance, read.reboot, read.firmware) == (False, 0, None)
    [read] = HostList.model_validate(given | {"inventory": {"columns": {header: "maintenance"}}}).hosts
    assert read.maintenance


@pytest.mark.parametrize(
    ("fields", "level", "phrase"),
    [
        ({"firmware": TURBO}, Level.REFUSED, "set `firmware.servicing: reboot`"),
        ({"firmware": TURBO | {"servicing": "reboot"}}, Level.DISRUPTIVE, "is shut down and serviced"),
        ({"firmware": {"updates": {"bios": BIOS}, "servicing": "defer"}}, Level.IRREVERSIBLE, "goes to 2.0"),
        ({"maintenance": True}, Level.DISRUPTIVE, "goes into maintenance"),
        ({"reboot": 1}, Level.DISRUPTIVE, "is rebooted once"),
    ],
)
def test_a_review_of_revisions_judges_the_edit(tmp_path, fields, level, phrase):
    repository, machine = Repository(tmp_path), host(**IMAGED)
    repository.commit({"bareMetal": fleet(machine)})
    repository.write({"bareMetal": fleet(machine | fields)})
    assert_found(compare(repository.file, "HEAD"), level, phrase)


@settings(max_examples=100, derandomize=True)
@given(st.integers(-5, 5), st.integers(-5, 5), st.integers(-9, 9) | st.text("0123-+ .", max_size=3))
def test_a_number_passes_only_within_its_bounds_and_spelt_as_the_bios_reports_it(least, most, value):
    rule = {"attribute_type": "Integer", "lower_bound": least, "upper_bound": most}
    assert (objection(rule, str(value), "0") is None) == (str(value) in map(str, range(least, most + 1)))


@settings(max_examples=100, derandomize=True)
@given(*[st.dictionaries(st.sampled_from(["bios", "bmc", "nic:1"]), st.sampled_from("12"))] * 3)
def test_the_operator_is_given_no_new_url_for_a_version_that_is_there(wanted, reported, flashed):
    updates = {
        name: {"url": f"https://f.example.com/{version}", "version": version}
        for name, version in wanted.items()
    }
    status = {
        "components": [{"component": name, "currentVersion": version} for name, version in reported.items()],
        "updates": [
            {"component": name, "url": f"https://f.example.com/{each}"} for name, each in flashed.items()
        ],
    }
    for obj in firmware_objects(Firmware(updates=updates), "n1", "metal3", in_maintenance=False):
        sent = as_written(obj, {"status": status})["spec"]["updates"]
        assert {each["component"] for each in sent if each not in status["updates"]} == {
            name for name, version in wanted.items() if version not in (reported.get(name), flashed.get(name))
        }
