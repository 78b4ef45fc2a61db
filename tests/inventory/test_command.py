import json

import pytest

from metalfleet.base.errors import Failure

FORMATS = {
    "hosts.csv": "csv",
    "hosts.yaml": "yaml",
    "hardware.csv": "eks-anywhere",
    "netbox-devices.csv": "netbox",
    "instackenv.json": "tripleo",
    "ironic-nodes.json": "ironic",
    "install-config.yaml": "openshift",
    "baremetalhosts.yaml": "manifests",
    "clusterinstance.yaml": "manifests",
    "bonded.csv": "csv",
}
SCHEME = ("--bmc-scheme", "redfish-virtualmedia")


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_is_told_by_its_content_and_shown_without_a_password(name, command, examples, tmp_path):
    (tmp_path / "inventory").write_text((examples / name).read_text())
    code, table, notes = command(tmp_path / "inventory", *SCHEME)
    assert code == 0
    assert table.endswith(f"hosts, read as {FORMATS[name]}\n")
    assert "example-password" not in table + notes + command(examples / name, *SCHEME, "--json")[1]


def test_json_needs_no_state_or_password(command, tmp_path):
    (tmp_path / "h.csv").write_text("name,mac,bmc,user\nn1,5254.0000.0001,ipmi://bmc,root\n")
    assert json.loads(command(tmp_path / "h.csv", "--json")[1]) == [
        {
            "name": "n1",
            "bootMACAddress": "52:54:00:00:00:01",
            "bmc": {"address": "ipmi://bmc", "username": "root"},
        }
    ]


@pytest.mark.parametrize("suffix", ["csv", "yaml"])
@pytest.mark.parametrize("name", FORMATS)
def test_a_converted_file_holds_the_same_hosts_and_no_password(name, suffix, command, examples, tmp_path):
    target = tmp_path / f"out.{suffix}"
    before = command(examples / name, *SCHEME, "--json", "--output", target)[1]
    assert json.loads(command(target, "--json")[1]) == json.loads(before)
    assert "password" not in target.read_text()


def test_passwords_are_written_on_request_for_the_owner_only(command, examples, tmp_path):
    command(examples / "instackenv.json", "-o", tmp_path / "out.csv", "--with-passwords")
    assert "example-password" in (tmp_path / "out.csv").read_text()
    assert (tmp_path / "out.csv").stat().st_mode & 0o777 == 0o600


def test_converting_overwrites_only_when_forced_and_never_its_input(command, examples, tmp_path):
    target = tmp_path / "out.csv"
    target.write_text("mine")
    with pytest.raises(Failure, match="--force"):
        command(examples / "hosts.yaml", "-o", target)
    assert target.read_text() == "mine"
    command(examples / "hosts.yaml", "-o", target, "--force")
    with pytest.raises(Failure, match="is the file being read"):
        command(target, "-o", target, "--force")
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]
    assert "rack1-n1" in target.read_text()


def test_converting_does_not_turn_a_default_back_on(command, tmp_path):
    (tmp_path / "h.yaml").write_text("- {name: n1, bmc: {address: bmc}, image: null}")
    with pytest.raises(Failure, match="line 1, image: is null"):
        command(tmp_path / "h.yaml", "-o", tmp_path / "out.csv")


def test_converted_text_is_no_formula(command, tmp_path):
    (tmp_path / "h.yaml").write_text("- {name: n1, bmc: {address: bmc}, description: =1+1}")
    command(tmp_path / "h.yaml", "-o", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "name,bmc.address,description\nn1,ipmi://bmc,'=1+1\n"
    assert json.loads(command(tmp_path / "out.csv", "--json")[1])[0]["description"] == "=1+1"


def test_a_wrong_option_is_named_as_it_was_typed(command, examples):
    with pytest.raises(Failure, match=r"^--bmc-scheme: .* did you mean redfish\?"):
        command(examples / "hardware.csv", "--bmc-scheme", "redfsh")
