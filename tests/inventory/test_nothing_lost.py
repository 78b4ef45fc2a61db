"""Each field of a file is used, known not to matter, or named; and `inventory` agrees with `check`."""

import copy
import json

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from metalfleet.base.errors import Failure
from metalfleet.base.model import join_path, problems_in
from metalfleet.components.bare_metal.args import BareMetalOperatorArgs
from metalfleet.components.bare_metal.inventory.syntax import parse_yaml, typed
from metalfleet.components.common.fields import leaves

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
DEFAULTS = {"state": "new", "bmc": {"username": "metal", "password": "shared-secret"}}
DOCUMENTS = {
    "hosts.yaml": (0, "hosts", 0),
    "instackenv.json": (0, "nodes", 0),
    "ironic-nodes.json": (0, "nodes", 1),
    "install-config.yaml": (0, "platform", "baremetal", "hosts", 1),
    "agent-config.yaml": (0, "hosts", 0),
    "baremetalhosts.yaml": (1, "spec"),
    "clusterinstance.yaml": (1, "spec", "nodes", 0),
}
"""Each with the place of a host."""
TABLES = ("hosts.csv", "hardware.csv", "netbox-devices.csv")
NOT_IMPORTANT = ("apiVersion", "kind", "disk", "local_gb")
DECIDING = (
    "boot_mode",
    "Secure Boot",
    "rootDevice",
    "installDisk",
    "install_drive",
    "ipmi_target_address",
    "PXE-MAC",
)
HOST = {"bootMACAddress": "52:54:00:00:00:01", "bmc": {"address": "ipmi://bmc"}}
NODE = {
    "name": "n1",
    "driver": "ipmi",
    "driver_info": {"ipmi_address": "bmc"},
    "ports": ["52:54:00:00:00:01"],
}


@pytest.fixture
def checked(tmp_path):
    """What `check` makes of a file: its hosts, or None if it is refused, and all that is said."""

    def run(name, text, **more):
        (tmp_path / name).write_text(text)
        written = {"mode": "existing", "hosts": name, "hostDefaults": DEFAULTS} | more
        written["inventory"] = {"bmcScheme": "redfish-virtualmedia"} | more.get("inventory", {})
        if name == "agent-config.yaml":
            written["hostOverrides"] = {"lab-1": {"bmc": HOST["bmc"]}}
        try:
            args = BareMetalOperatorArgs.model_validate(written, context={"base": tmp_path})
        except ValidationError as error:
            return None, "\n".join(map(str, problems_in(error)))
        refusals = [*map(str, args.unworkable())]
        return None if refusals else args.hosts, "\n".join([*args.notes, *refusals])

    return run


def parsed(examples, name):
    return typed(parse_yaml((examples / name).read_text()))


def dumped(documents):
    return "\n---\n".join(map(json.dumps, documents))


def at(value, path):
    for key in path:
        value = value[key]
    return value


def other_than(value):
    if isinstance(value, bool) or str(value) == "False":
        return str(value) == "False"
    return value + 1 if isinstance(value, int) else f"{value}1"


@pytest.mark.parametrize("name", DOCUMENTS)
def test_every_value_counts_or_is_named(checked, examples, name):
    documents = parsed(examples, name)
    before = checked(name, dumped(documents))
    assert before[0]
    silent = []
    for path, value in leaves(documents):
        changed = copy.deepcopy(documents)
        at(changed, path[:-1])[path[-1]] = other_than(value)
        hosts, said = checked(name, dumped(changed))
        if (hosts, said) == before and str(path[-1]) not in (
            *NOT_IMPORTANT,
            *said.replace(".", " ").replace(",", " ").split(),
        ):
            silent.append(join_path(path[1:]))
    # The name of a cluster's own object, that of a Secret which is noted as absent, and IP without any address.
    assert {*silent} <= {
        "metadata.name",
        "spec.bmc.credentialsName",
        "spec.nodes[1].bmcCredentialsName.name",
        "spec.nodes[0].nodeNetwork.config.interfaces[0].ipv4.enabled",
    }


@pytest.mark.parametrize("name", DOCUMENTS)
@seeded
@given(data=st.data(), value=st.sampled_from(["hunter2", 0, False, ["hunter2"], {"inner": "hunter2"}]))
def test_a_new_field_in_any_map_is_used_or_named_without_its_value(checked, examples, name, data, value):
    documents = parsed(examples, name)
    before, _ = checked(name, dumped(documents))
    maps = sorted(
        {path[:end] for path, _ in leaves(documents) for end, key in enumerate(path) if isinstance(key, str)},
        key=str,
    )
    maps = [each for each in maps if each[1:] != ("metadata",) or documents[each[0]].get("kind") != "Secret"]
    place = data.draw(st.sampled_from(maps))
    at(documents, place)["zebra"] = value
    hosts, said = checked(name, dumped(documents))
    is_named = "zebra" in said or (
        hosts and any(join_path(place[start:]) in said for start in range(1, len(place)))
    )
    assert is_named or (hosts and hosts != before)
    assert "hunter2" not in said


@pytest.mark.parametrize("name", DOCUMENTS)
@pytest.mark.parametrize("key", DECIDING[1:])
def test_a_field_that_may_pick_a_machine_disk_or_boot_mode_is_refused(checked, examples, name, key):
    for added in ({key: "x"}, {"extra": [{key: {"name": "x"}}]}):
        documents = parsed(examples, name)
        at(documents, DOCUMENTS[name]).update(added)
        hosts, said = checked(name, dumped(documents))
        if (name, key) != ("agent-config.yaml", "ipmi_target_address"):  # An override has its address.
            assert hosts is None
            assert key in said or "extra" in said


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("header", ["Zebra", "", "Secure Boot", "IPMI port", "Legacy Boot"])
def test_a_new_column_is_named_or_refused(checked, examples, name, header):
    first, *rows = (examples / name).read_text().splitlines()
    text = "\n".join([f"{first},{header}", *(f"{row},hunter2" for row in rows), ""])
    hosts, said = checked(name, text)
    assert (hosts is None) == (header not in ("Zebra", ""))
    assert (header or f"column {first.count(',') + 2}") in said
    assert "hunter2" not in said
    if header:
        assert checked(name, text, inventory={"columns": {header: "ignore"}})[0]


@pytest.mark.parametrize("name", sorted({*DOCUMENTS} - {"agent-config.yaml"}))
@seeded
@given(data=st.data(), value=st.sampled_from(["", "x", 7, True, {"name": "x"}, "198.51.100.81", "disabled"]))
def test_inventory_and_check_agree(checked, capsys, command, examples, tmp_path, name, data, value):
    documents = parsed(examples, name)
    path = data.draw(st.sampled_from([path for path, _ in leaves(documents)]))
    keys = [
        path[-1],
        *DECIDING,
        "customDeploy",
        "metaData",
        "networkData",
        "userData",
        "firmware",
        "inspectionMode",
    ]
    holder = at(documents, path[:-1])
    holder[data.draw(st.sampled_from(keys)) if isinstance(holder, dict) else path[-1]] = value
    hosts, said = checked(name, dumped(documents))
    try:
        code, shown, notes = command(tmp_path / name, "--bmc-scheme=redfish-virtualmedia", "--json")
    except Failure:
        capsys.readouterr()
        assert hosts is None
    else:
        assert code == 0
        assert hosts or "The stack's settings must settle this" in notes, said
        assert hosts is None or [each["name"] for each in json.loads(shown)] == [host.name for host in hosts]


def manifest(annotations=None, **spec):
    metadata = {"name": "n1", "annotations": annotations or {}}
    return yaml.dump({"kind": "BareMetalHost", "metadata": metadata, "spec": HOST | spec})


def test_what_a_host_cannot_take_is_left_out_with_a_note(checked):
    text = manifest(
        {"bmac.agent-install.openshift.io/role": "x"}, customDeploy={"method": "x"}, metaData={"name": "x"}
    )
    (host,), said = checked("hosts.yaml", text)
    assert host.spec == {}
    assert said == (
        "Fields left out: metadata.annotations.bmac.agent-install.openshift.io/role, spec.customDeploy, spec.metaData"
    )


@pytest.mark.parametrize("word", ["detached", "paused"])
def test_a_host_that_is_to_be_left_alone_takes_no_state_from_the_defaults(checked, command, tmp_path, word):
    held = {f"baremetalhost.metal3.io/{word}": ""}
    assert checked("hosts.yaml", manifest(held, externallyProvisioned=True))[0][0].state == "running"
    assert checked("hosts.yaml", manifest(held), hostOverrides={"n1": {"state": "new"}})[0]
    hosts, said = checked("hosts.yaml", manifest(held))
    assert hosts is None
    assert f"{word} tells the operator to leave this machine alone" in said
    with pytest.raises(Failure, match=r"out\.csv would lose that"):
        command(tmp_path / "hosts.yaml", "-o", tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()


def test_what_is_not_understood_still_loads_and_is_stored_with_its_refusal(load):
    fleet = load("name,bmc,UEFI\n" + "".join(f"n{n},ipmi://b{n},no\n" for n in range(40)))
    (doubt,) = type(fleet).from_data(fleet.to_data()).doubts
    assert doubt.message.startswith('hosts.csv, row 2, bootMode: column "UEFI" may decide the boot mode')
    assert "39 more hosts" in doubt.message


def test_nodes_without_a_boot_mode_are_named_until_the_settings_give_one(checked):
    stated = {"name": "n2", "driver_info": {"ipmi_address": "other"}, "ports": [], "boot_mode": "bios"}
    text = json.dumps({"nodes": [NODE, NODE | stated]})
    hosts, said = checked("nodes.json", text)
    assert [host.boot_mode for host in hosts] == [None, "legacy"]
    assert said.startswith("Nodes without boot_mode become UEFI here")
    assert said.endswith(": n1")
    assert checked("nodes.json", text, hostDefaults=DEFAULTS | {"bootMode": "legacy"})[1] == ""


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"driver_info": {"ipmi_address": "bmc", "ipmi_bridging": "single"}}, "ipmi_bridging may decide"),
        ({"driver_info": {"ipmi_address": "bmc:624", "ipmi_port": 625}}, "ipmi_port is not the port"),
        ({"driver": "redfish", "driver_info": {"redfish_address": "https://b/redfish/v1/Systems/1", "redfish_system_id": "2"}}, "redfish_system_id may decide"),
        ({"instance_info": {"root_device": {"wwn": "1"}}}, "root_device may decide which disk"),
        ({"boot_mode": "bios", "properties": {"capabilities": "boot_mode:uefi"}}, "boot_mode may decide"),
        ({"properties": {"capabilities": "boot_mode:bios,secure_boot:true"}}, "bios with secure_boot"),
    ],
)  # fmt: skip
def test_the_defaults_do_not_settle_what_ironic_says_otherwise(checked, change, cause):
    defaults = DEFAULTS | {"bootMode": "UEFI", "rootDeviceHints": {"wwn": "2"}}
    hosts, said = checked("nodes.json", json.dumps({"nodes": [NODE | change]}), hostDefaults=defaults)
    assert hosts is None
    assert cause in said


def test_a_shared_mistake_is_one_line_and_capitals_can_be_lowered(checked):
    text = "name,bmc\n" + "".join(f"NODE{n},ipmi://b{n}\n" for n in range(40))
    _, said = checked("hosts.csv", text)
    assert "\n" not in said
    assert "inventory.lowerCaseNames" in said
    assert "39 more hosts" in said
    assert checked("hosts.csv", text, inventory={"lowerCaseNames": True})[0][7].name == "node7"
