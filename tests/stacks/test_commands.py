"""`check`, `render` and `schema`, on stack files as people write them."""

import json
import re
import textwrap

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from metalfleet.cli.main import main
from metalfleet.stacks import stack_file
from metalfleet.stacks.reference import reference
from metalfleet.stacks.schema import schema
from support.settings import ROOT

STACK_FILES = [ROOT / "Pulumi.dev.yaml", *sorted(ROOT.glob("examples/*.yaml"))]
DOCUMENTED = [
    pytest.param(block, id=f"{page.name}-{index}")
    for page in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
    for index, block in enumerate(re.findall(r"```yaml\n((?:#.*\n)*config:\n(?s:.*?))```", page.read_text()))
]
CLUSTERS = "config:\n  metalfleet:clusters:\n    mgmt: {kubeconfig: mgmt.kubeconfig}\n"


@pytest.fixture
def run(tmp_path, capsys):
    def run(command, text):
        file = tmp_path / "Pulumi.test.yaml"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        status = main([command, str(file)])
        return status, "".join(capsys.readouterr())

    return run


def as_an_editor_reads(file):
    return json.loads(json.dumps(stack_file.read(file), default=lambda _: {"secure": "v1:"}))


def bare_metal(text):
    return f"{CLUSTERS}  metalfleet:bareMetal:\n{textwrap.indent(textwrap.dedent(text), '    ')}"


@pytest.fixture(scope="module")
def validator():
    return jsonschema.Draft202012Validator(json.loads(json.dumps(schema())))


@pytest.mark.parametrize("file", STACK_FILES, ids=lambda file: file.name)
def test_every_example_passes_check_render_and_the_schema(file, capsys, validator):
    assert main(["check", str(file)]) == 0, capsys.readouterr().err
    capsys.readouterr()
    assert main(["render", str(file)]) == 0
    rendered = list(yaml.load_all(capsys.readouterr().out, yaml.CSafeLoader))
    assert rendered
    for secret in (obj for obj in rendered if obj["kind"] == "Secret"):
        assert {*secret.get("data", {}).values(), *secret.get("stringData", {}).values()} <= {"[secret]"}
    validator.validate(as_an_editor_reads(file))


@pytest.mark.parametrize("block", DOCUMENTED)
def test_configuration_shown_in_the_docs_passes_check_and_the_schema(block, run, tmp_path, validator):
    for entry in (*ROOT.glob("examples/*"), *ROOT.glob("examples/inventories/*")):
        (tmp_path / entry.name).symlink_to(entry)
    status, output = run("check", block)
    assert status == 0, output
    validator.validate(as_an_editor_reads(tmp_path / "Pulumi.test.yaml"))


def test_the_reference_is_the_one_that_the_models_give():
    written = (ROOT / "docs/reference.md").read_text()
    assert written == reference() + "\n", "run `make reference`"


def test_the_schema_describes_keys_and_refuses_unknown_ones(validator):
    assert (
        "Cluster API claims"
        in validator.schema["$defs"]["BareMetalConfig"]["properties"]["namespace"]["description"]
    )
    assert validator.is_valid({"config": {"aws:region": "x", "metalfleet:bareMetal": [{"name": "a"}]}})
    assert not validator.is_valid({"config": {"metalfleet:bareMetal": {"nmespace": "a"}}})
    assert not validator.is_valid({"config": {"metalfleet:baremetal": {}}})


def test_every_mistake_is_reported_at_once_with_the_nearest_key(run):
    text = (
        bare_metal("cluster: mgnt\nnamespce: a\nironic: {networking: {ipAdress: 1}}\n")
        + "  metalfleet:bundel: x\n"
    )
    assert run("check", text) == (
        1,
        "metalfleet:bundel: unknown key; did you mean metalfleet:bundle?\n"
        "bareMetal.ironic.networking.ipAdress: unknown key; did you mean ipAddress?\n"
        "bareMetal.namespce: unknown key; did you mean namespace?\n"
        "bareMetal.cluster: there is no cluster mgnt; did you mean mgmt?\n",
    )


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("ironic: {version: 35.0}", "ironic.version"),
        ("operator: {version: 1.30}", "operator.version"),
        ("certManager: {values: {image: {tag: 1.30}}}", "certManager.values.image.tag"),
        ("certManager: {values: {image: {tag: 35}}}", "certManager.values.image.tag"),
        ("ironic: {username: u, password: 0123}", "ironic.password"),
    ],
)
def test_text_that_yaml_made_a_number_is_refused_with_the_way_out(run, text, path):
    status, output = run("check", bare_metal(text))
    assert status == 1
    assert re.fullmatch(f"bareMetal.{path}: .*put it in quotes.*\n", output)


def test_scalars_are_read_as_pulumi_reads_them(run):
    text = """
        hosts:
          - name: no
            state: new
            bootMACAddress: 52:54:00:12:34:56
            labels: {powered: on}
            bmc: {address: "redfish-virtualmedia://192.0.2.1", username: u, password: hunter2}
    """
    status, output = run("render", bare_metal(text))
    [host] = [obj for obj in yaml.safe_load_all(output) if obj["kind"] == "BareMetalHost"]
    assert (status, host["metadata"]["name"], host["metadata"]["labels"]) == (0, "no", {"powered": "on"})
    assert host["spec"]["bootMACAddress"] == "52:54:00:12:34:56"
    assert "hunter2" not in output


@pytest.mark.parametrize("command", ["check", "render"])
def test_a_stack_that_loads_only_to_be_destroyed_is_refused(run, tmp_path, command):
    (tmp_path / "hosts.csv").write_text("name,bmc,state\nn1,ipmi://192.0.2.1")
    text = "{mode: existing, hosts: hosts.csv, hostDefaults: {state: new, bmc: {username: u, password: p}}}"
    status, output = run(command, bare_metal(text))
    assert (status, "as if cut off" in output, "BareMetalHost" in output) == (1, True, False)


def test_a_secret_is_masked_in_values_and_refused_where_it_would_be_shown(run):
    status, output = run("render", bare_metal("certManager: {values: {http_proxy: {secure: v1:abc}}}"))
    [release] = [obj for obj in yaml.safe_load_all(output) if obj["kind"] == "HelmRelease"]
    assert (status, release["spec"]["values"]["http_proxy"]) == (0, "[secret]")
    assert (
        "bareMetal.namespace: cannot be a secret"
        in run("check", bare_metal("namespace: {secure: v1:abc}"))[1]
    )


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 10))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "is not a stack file"),
        ("metalfleet:bareMetal: {}", "belong in a map under `config:`"),
        ("config:\n  password: hunter2: x\n", "line 2: not valid YAML"),
        (bare_metal("mode: production\nmode: external\n"), "line 6: not valid YAML: this key is repeated"),
        ("config:\n\ta: b\n", "line 2: not valid YAML: indent with spaces"),
        (b"config:\n  a: \xff\n", "save it as UTF-8"),
        ("config: " + "[" * 500, "nested over 40 deep"),
        ("config: " + "[" * 500_000, "nest"),
        (f"{BOMB}config: {{a: *a9}}", "once its aliases are expanded"),
        ("config: &a {a: *a}", "once its aliases are expanded"),
        ("config: {a: " + "x" * 140_000 + "}", "over 128 KiB"),
        ("config:\n  metalfleet:bareMetal: {}\n", "bareMetal.cluster: is required"),
        ("config:\n  metalfleet:clusters: {mgmt: {}}\n", "your current context is never used"),
        (f"{CLUSTERS}  metalfleet:bareMetal: [{{}}, {{mode: existing}}]\n", "bare-metal is taken"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(run, text, expected):
    status, output = run("check", text)
    assert status == 1
    assert expected in output
    assert "hunter2" not in output


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    st.sampled_from(["clusters", "bundle", "bareMetal"]),
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.sampled_from(["", "x", "1.2", "mgmt"]),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.dictionaries(
                st.sampled_from(["mgmt", "hosts", "ironic", "name", "spec", "kubeconfig", "cluster"]), inner
            )
        ),
        max_leaves=6,
    ),
)
def test_no_value_makes_check_crash(tmp_path_factory, key, value):
    file = tmp_path_factory.getbasetemp() / "Pulumi.random.yaml"
    file.write_text(json.dumps({"config": {"clusters": {"mgmt": {"kubeconfig": "x"}}, key: value}}))
    assert main(["check", str(file)]) in (0, 1)
