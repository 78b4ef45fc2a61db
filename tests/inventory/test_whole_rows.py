"""No row of a table is lost or cut short in silence, and an exported table is only data."""

import csv
import io
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from metalfleet.base.errors import Failure
from metalfleet.components.bare_metal.inventory.write import as_csv

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
IPMI = {"bmcScheme": "ipmi"}
TABLES = {
    "csv": ("name,bmc,state,description", "n{0},ipmi://192.0.2.{0},new,web"),
    "BMCs by name": ("name;bmc;description", "n{0};bmc{0};web"),
    "tabs": ("description\tname\tbmc", "web\tn{0}\t192.0.2.{0}"),
    "eks-anywhere": ("hostname,vendor,bmc_ip,mac,ip_address,netmask", "n{0},acme,192.0.2.{0},52:54:00:00:00:0{0},198.51.100.{0},24"),
    "netbox": ("Name,Site,Rack,OOB IP,Comments", "n{0},ams,r1,192.0.2.{0}/24,web"),
}  # fmt: skip


@pytest.fixture(params=TABLES)
def table(request):
    """The separator, the header and four rows."""
    header, row = TABLES[request.param]
    return next(each for each in ",;\t" if each in header), header, [row.format(n) for n in range(1, 5)]


@pytest.fixture
def refusal(load, refusals):
    return lambda *lines, end="\n": "\n".join(refusals(load, "\n".join(lines) + end, inventory=IPMI))


def test_joined_exports_need_the_same_columns(table, load, refusal):
    separator, header, rows = table
    wider, other = f"{header}{separator}architecture", "|" if separator != "|" else ","
    assert "row 4: is a second header" in refusal(header, *rows[:2], wider, f"{rows[2]}{separator}x86_64")
    assert "row 3: is a second header" in refusal(wider, f"{rows[2]}{separator}x86_64", header, *rows[:2])
    swapped = [separator.join(reversed(line.split(separator))) for line in (header, rows[1])]
    assert "row 3: is a second header" in refusal(header, rows[0], *swapped)
    assert refusal(header.replace(separator, other), rows[0].replace(separator, other), header, rows[1])
    joined = "\n".join([header, rows[0], header.upper(), rows[1], ""])
    assert [host.name for host in load(joined, inventory=IPMI).hosts] == ["n1", "n2"]


def test_a_header_that_was_sorted_in_among_the_hosts_is_named(table, refusal):
    _, header, rows = table
    assert "row 1: looks like a host, but the header is in row 3" in refusal(*rows[:2], header, *rows[2:])


@pytest.mark.parametrize("marks", [('"', '"'), ('"big', 'small"')])
def test_quotes_in_any_column_swallow_no_row(table, refusal, marks):
    separator, header, rows = table
    for column in range(header.count(separator) + 1):
        for last in (2, 3):
            cells = [row.split(separator) for row in rows]
            cells[1][column], cells[last][column] = marks
            assert f"row 3, cell {column + 1}: its quotes enclose" in refusal(
                header, *map(separator.join, cells)
            )


def test_enclosed_rows_are_neither_shown_nor_probed(load, command, tmp_path):
    fleet = load('name,bmc,password,description\nn1,ipmi://a,x,"\nn2,ipmi://b,hunter2,"\n')
    assert "hunter2" not in repr(fleet) + str(fleet.doubts)
    with pytest.raises(Failure, match="its quotes enclose"):
        command(tmp_path / "hosts.csv")


@pytest.mark.parametrize("text", ["web, db\nand more, at times", "two\nlines", "DNS:\n192.0.2.8, 192.0.2.9"])
def test_prose_may_run_over_several_lines(load, text):
    assert load(f'name,bmc,description\nn1,ipmi://a,"{text}"\n').hosts[0].description == text


def test_a_file_that_is_cut_anywhere_in_its_last_row_says_so(table, load):
    separator, header, rows = table
    for length in range(1, len(rows[1])):
        cut, failure = rows[1][:length], ""
        try:
            fleet = load("\n".join([header, rows[0], cut]), inventory=IPMI)
            notes, failure = fleet.notes, str(fleet.doubts)
        except ValidationError as error:
            failure = str(error)
        if cut.count(separator) < header.count(separator):
            assert "row 3: the file ends after" in failure
        else:
            assert "row 3" in failure or any("Row 3 of hosts.csv has no line end" in each for each in notes)


def test_netboxs_interfaces_are_held_to_the_same(load, refusals, tmp_path):
    devices, options = "Name,Site,Rack,OOB IP\nn1,ams,r1,192.0.2.1\n", IPMI | {"interfaces": "ports.csv"}
    (tmp_path / "ports.csv").write_text("Device,Name,MAC Address,Management only\nn1,bmc,52:54:00:00:00:01")
    assert "ports.csv, row 2: the file ends after 3" in refusals(load, devices, inventory=options)[0]


def test_rows_that_end_early_or_are_commented_out_are_noted(load):
    assert load("name,bmc,state\nn1,ipmi://a\n# spare,ipmi://b,new\n# a remark\nn3,ipmi://c,new\n").notes == (
        "Rows of hosts.csv that start with #, and so are left out: 3",
        "Rows of hosts.csv that end early, and so take the defaults: 2",
    )


@pytest.mark.parametrize("name", ["#REF!", "#N/A", "#NAME?", "#DIV/0!", "#####"])
def test_a_name_that_a_formula_failed_to_give_is_no_comment(refusal, name):
    assert "row 3" in refusal("name,bmc", "n1,ipmi://a", f"{name},ipmi://b")


risky = st.text("=+-@' \t\r\n,|a1", min_size=1, max_size=4)


@seeded
@given(risky, risky, risky, risky)
def test_an_export_holds_no_formula_and_reads_back_or_is_refused(
    load, username, password, description, model
):
    login = {"username": username, "password": password}
    host = {"name": "n1", "bmc": {"address": "ipmi://a", **login}, "description": description}
    texts = (username, password, description, model)
    try:
        text = as_csv([host | {"rootDeviceHints": {"model": model}}])
    except Failure:
        assert any(set(each) & {*" \t\r\n"} for each in texts)
        return
    assert not any(cell.lstrip()[0] in "=+-@" for row in csv.reader(io.StringIO(text)) for cell in row)
    (read,) = load(text).hosts
    secrets = [each.get_secret_value() for each in (read.bmc.username, read.bmc.password)]
    assert (*secrets, read.description, read.root_device_hints.model) == texts


def test_a_login_is_exported_as_no_formula_and_its_own_apostrophe_stays(command, load, tmp_path):
    (tmp_path / "h.csv").write_text("name,bmc,username,password\nn1,ipmi://a,=1+1,'=2\n")
    command(tmp_path / "h.csv", "-o", tmp_path / "out.csv", "--with-passwords")
    text = (tmp_path / "out.csv").read_text()
    assert text.splitlines()[1] == "n1,ipmi://a,'=1+1,''=2,bmc.username|bmc.password"
    (host,) = load(text).hosts
    assert [each.get_secret_value() for each in (host.bmc.username, host.bmc.password)] == ["=1+1", "'=2"]


@pytest.mark.parametrize("target", ["out.csv", "out.yaml"])
def test_half_a_character_is_refused_where_it_is_read(command, tmp_path, target):
    host = {"name": "n1", "bmc": {"address": "ipmi://a", "username": "\ud800"}, "description": "\U0001f600"}
    (tmp_path / "h.json").write_text(json.dumps([host]))
    with pytest.raises(Failure, match=r"h\.json has half of a character"):
        command(tmp_path / "h.json", "-o", tmp_path / target)
