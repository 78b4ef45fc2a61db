"""Several files, folders, workbooks, and files of kinds that are not read."""

import io
import zipfile
from datetime import date

import openpyxl
import pytest
from openpyxl.styles import Font

from metalfleet.components.bare_metal.host_list import HostList

DEFAULTS = {"state": "new", "bmc": {"username": "metal", "password": "shared-secret"}}
HEADER = ["Hostname", "BMC", "MAC", "labels.rack", "Disk serial"]
MANIFEST = (
    "kind: BareMetalHost\nmetadata: {name: m1}\nspec: {bmc: {address: 'ipmi://m1', credentialsName: s}}\n"
)
SECRET = "kind: Secret\nmetadata: {name: s}\nstringData: {username: root, password: own-secret}\n"


def table(*names):
    return "name,bmc\n" + "".join(f"{name},ipmi://{name}\n" for name in names)


def row(number, **cells):
    usual = {
        "name": f"n{number}",
        "bmc": f"ipmi://b{number}",
        "mac": f"52:54:00:00:00:0{number}",
        "rack": "r1",
    }
    return [*(usual | {"serial": None} | cells).values()]


def workbook(edit=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for each in rows:
            sheet.append(each)
    if edit:
        edit(book.worksheets[0])
    book.save(content := io.BytesIO())
    return content.getvalue()


def rewritten(content, old, new):
    source, result = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    assert old in source.read("xl/worksheets/sheet1.xml")
    with zipfile.ZipFile(result, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(
                name, source.read(name).replace(old, new) if "sheet1" in name else source.read(name)
            )
    return result.getvalue()


@pytest.fixture
def read(tmp_path):
    def run(hosts, files, **settings):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        written = {"hosts": hosts, "hostDefaults": DEFAULTS, **settings}
        return HostList.model_validate(written, context={"base": tmp_path})

    return run


def names(fleet):
    return [host.name for host in fleet.hosts]


def test_a_folder_is_read_whole_with_secrets_from_any_file(read, command, tmp_path):
    files = {
        "racks/a.yaml": MANIFEST,
        "racks/b.csv": table("c1", "c2"),
        "racks/east/c.xlsx": workbook(Hosts=[HEADER, row(1)]),
        "racks/east/~$c.xlsx": "lock",
        "racks/east/secret.yml": SECRET,
        "racks/.old/a.yaml": MANIFEST,
        "racks/README.md": "# Racks",
    }
    fleet = read("racks", files)
    assert names(fleet) == ["m1", "c1", "c2", "n1"]
    assert fleet.hosts[0].bmc.password.get_secret_value() == "own-secret"
    assert fleet.notes == ("Files left out for their extensions: racks/README.md",)
    assert command(tmp_path / "racks/a.yaml", tmp_path / "racks/east")[1].endswith(
        "2 hosts, read as manifests and csv\n"
    )


def test_a_list_takes_files_and_hosts_and_names_the_file_of_a_mistake(read, mistakes):
    files, own = {"a.csv": table("a1"), "b.csv": table("b1")}, {"name": "x", "bmc": {"address": "ipmi://x"}}
    assert names(read(["a.csv", own, "b.csv"], files)) == ["x", "a1", "b1"]
    lines = mistakes(read, ["a.csv", own | {"online": 7}, "b.csv"], files | {"b.csv": table("b1", "a1")})
    assert lines[0].startswith("hosts[1].online")
    assert lines[1] == """hosts: b.csv, row 3, column "name": 'a1' is also the name of row 2 of a.csv"""


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"r/b.csv": ""}, "r/b.csv lists no host; if that is right, remove it"),
        ({"r/b.csv": table()}, "r/b.csv lists no host"),
        ({"r/b.yaml": "kind: List\nitems: []"}, "r/b.yaml lists no host"),
        (
            {"r/b.yaml": "kind: ClusterInstanc\nspec: {nodes: [{bmcAddress: b}]}"},
            "did you mean ClusterInstance?",
        ),
        ({"r/b.ods": "x"}, "r/b.ods is an OpenDocument spreadsheet"),
        ({"r/kustomization.yaml": "resources: []"}, "kubectl kustomize"),
        ({"r/s.yaml": SECRET, "r/t.yaml": SECRET.replace("root", "other")}, "the Secret s is there twice"),
        (
            {f"r/{n}.yaml": "#" + "x" * 12 * 2**20 + "\n" + SECRET for n in range(3)},
            "more than 32 MiB of text",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_file_of_a_folder_goes_missing_in_silence(read, refusals, files, cause):
    (line,) = refusals(read, "r", {"r/a.csv": table("a1")} | files)
    assert cause in line


def test_a_folder_without_hosts_is_no_empty_fleet(read, mistakes):
    assert "has no .csv" in mistakes(read, "r", {"r/notes.txt": ""})[0]
    assert "has no file that lists a host" in mistakes(read, "r", {"r/a.yaml": SECRET, "r/b.yaml": SECRET})[0]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("hosts.ini", "[all:vars]\na=b\n\n[workers]\nn1 ipmi_password=hunter2\n", "is an Ansible inventory"),
        ("hosts", "[workers]\r\nn1\r\n", "is an Ansible inventory"),
        (
            "hosts.yml",
            "all:\n  children:\n    workers:\n      hosts:\n        n1:\n",
            "is an Ansible inventory",
        ),
        ("hosts.json", '{"terraform_version": "1"}', "is Terraform's state"),
        ("hosts.json", '{"count": 1, "results": [{}]}', "NetBox's API"),
        ("hosts.csv", "<?xml version='1.0'?><a/>", "is XML or HTML"),
        ("hosts.xlsx", b"\xd0\xcf\x11\xe0", "a workbook with a password"),
        ("hosts.xlsx", "name,bmc\n", "is not an Excel workbook"),
        (
            "hosts.yaml",
            "kind: Machine\n---\nkind: Config\n",
            "holds only objects of the kind Machine, Config",
        ),
        ("hosts.yaml", "kind: ClusterInstance\nspec: {}\n", "this ClusterInstance has no list under nodes"),
        (
            "hosts.csv",
            "Hostname,Mgmt,Eth\nn1,hunter2,x\n",
            "row 1: if this is the header, only one of its names",
        ),
    ],
)
def test_a_file_that_is_not_read_is_told_so(load, mistakes, name, content, cause):
    (line,) = mistakes(load, content, name)
    assert cause in line
    assert "hosts: []" not in line
    assert "hunter2" not in line


def test_a_drac_column_is_the_bmc(load):
    fleet = load("Hostname,DRAC IP,IP\nn1,192.0.2.1,x\n", inventory={"bmcScheme": "idrac-virtualmedia"})
    assert (fleet.hosts[0].bmc.address, fleet.notes) == (
        "idrac-virtualmedia://192.0.2.1",
        ("Columns left out: IP",),
    )


def test_a_sheet_reads_as_it_is_shown(load):
    def edit(sheet):
        sheet.merge_cells("A1:E1")
        sheet.merge_cells("D4:D7")
        sheet["C4"].number_format = "0" * 12
        sheet.row_dimensions[5].hidden = True
        sheet["Z900000"].font = Font(bold=True)

    rows = [
        ["Rack 1; all hosts"],
        [],
        [*HEADER, "cleaning", "description", "Bought"],
        [*row(1, mac=1122334455, serial=12345678901234), True, 'a,\n"b",ipmi://c', date(2024, 1, 2)],
        row(2, rack=None),
        [],
        row(3, rack=None, serial="007"),
    ]
    fleet = load(workbook(edit, Hosts=rows, Empty=[]), "hosts.xlsx")
    first, _, third = fleet.hosts
    assert (first.boot_mac_address, first.cleaning) == ("00:11:22:33:44:55", True)
    assert first.description == 'a,\n"b",ipmi://c'
    assert [host.root_device_hints.serial_number for host in (first, third)] == ["12345678901234", "007"]
    assert [host.labels for host in fleet.hosts] == [{"rack": "r1"}] * 3
    assert fleet.notes == ("Columns left out: Bought",)


def test_one_of_several_sheets_must_be_named(load, mistakes):
    content = workbook(R1=[HEADER, row(1)], R2=[HEADER, row(2)], Costs=[["a"]])
    assert mistakes(load, content, "h.xlsx")[0].endswith("(--sheet on the command line): R1, R2, Costs")
    assert "did you mean Costs?" in mistakes(load, content, "h.xlsx", inventory={"sheet": "cost"})[0]
    assert names(load(content, "h.xlsx", inventory={"sheet": "r2"})) == ["n2"]
    fleet = load(content, "h.xlsx", inventory={"sheet": ["R1", "R2"]})
    assert (names(fleet), fleet.notes) == (["n1", "n2"], ("Sheets of h.xlsx left out: Costs",))
    twice = workbook(R1=[HEADER, row(1)], R2=[HEADER, row(1)])
    assert (
        'h.xlsx, sheet "R2", row 2' in mistakes(load, twice, "h.xlsx", inventory={"sheet": ["R1", "R2"]})[0]
    )


@pytest.mark.parametrize(
    ("serial", "cause"),
    [
        (date(2024, 1, 2), "was made a date"),
        (12345678901234567, "more digits than a spreadsheet keeps"),
        ("#REF!", "is the error #REF!"),
        ("=A2", "is a formula without a result"),
    ],
)
def test_a_cell_that_is_not_what_was_meant_is_named(load, mistakes, serial, cause):
    (line,) = mistakes(load, workbook(Hosts=[HEADER, row(1, serial=serial)]), "h.xlsx")
    assert line.startswith('hosts: h.xlsx, row 2, column "Disk serial": ')
    assert cause in line


def test_a_formula_counts_by_its_result_and_a_wrong_size_cuts_nothing_off(load):
    content = workbook(Hosts=[HEADER, row(1, serial="=A2"), row(2, serial="=A3")])
    content = rewritten(content, b'"E2"><f>A2</f><v />', b'"E2" t="str"><f>A2</f><v>s1</v>')
    content = rewritten(content, b'"E3"><f>A3</f><v />', b'"E3" t="str"><f>A3</f><v></v>')
    first, second = load(rewritten(content, b'"A1:E3"', b'"A1:B2"'), "h.xlsx").hosts
    assert (first.root_device_hints.serial_number, second.root_device_hints) == ("s1", None)


def test_a_host_that_is_struck_through_is_neither_enrolled_nor_removed(load, mistakes):
    content = workbook(
        lambda sheet: setattr(sheet["A3"], "font", Font(strike=True)), Hosts=[HEADER, row(1), row(2)]
    )
    assert 'row 3, column "Hostname": is struck through' in mistakes(load, content, "h.xlsx")[0]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"<sheetData>", b"<sheetData>" + b" " * 65 * 2**20, "unpacks to more than 64 MiB"),
        (b"</sheetData>", b"".join(b'<row r="%d"><c r="XFD%d"/></row>' % (n, n) for n in range(3, 200)) + b"</sheetData>", "2,000,000 cells"),
        (b"</sheetData>", b'<row r="999999999999"/></sheetData>', "2,000,000 cells"),
        (b"</sheetData>", b"<row", "is damaged"),
    ],
    ids=["unpacked", "wide", "long", "damaged"],
)  # fmt: skip
def test_a_workbook_is_bounded(load, mistakes, old, new, cause):
    assert cause in mistakes(load, rewritten(workbook(Hosts=[HEADER, row(1)]), old, new), "h.xlsx")[0]
