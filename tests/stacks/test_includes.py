"""`metalfleet:include`, read as `check` reads it."""

import json
import pkgutil
import random
import re
import shutil
import typing
from pathlib import Path

import jsonschema
import pytest
import yaml

from metalfleet.base.errors import Failure
from metalfleet.base.model import Model
from metalfleet.cli.main import main
from metalfleet.components.common.fields import Ciphertext
from metalfleet.stacks import stack_file
from metalfleet.stacks.component_config import COMPONENTS
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.includes import paths
from metalfleet.stacks.includes.layered import read
from metalfleet.stacks.reference import TOP, Tables
from metalfleet.stacks.shared_config import SharedConfig
from support.examples import EXAMPLES
from support.settings import ROOT

STACK = Path("Pulumi.dev.yaml")
A, B = {"name": "a", "x": 1}, {"name": "b", "x": 2}


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def example(tmp_path):
    shutil.copytree(ROOT / "examples" / "environments", tmp_path, dirs_exist_ok=True)


def write(name, **config):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    config = {f"metalfleet:{key}": value for key, value in config.items()}
    Path(name).write_text(yaml.safe_dump({"config": config}, sort_keys=False))


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def merged(low, high, key="apps"):
    write("base.yaml", **{key: low})
    write(STACK, include=["base.yaml"], **{key: high})
    return read(STACK).get(f"metalfleet:{key}", "absent")


def error():
    with pytest.raises(Failure) as raised:
        Environment.from_file(STACK)
    return str(raised.value)


@pytest.mark.parametrize(
    ("low", "high", "result"),
    [
        ({"m": {"a": 1, "b": 2}}, {"m": {"b": 3, "c": 4}}, {"m": {"a": 1, "b": 3, "c": 4}}),
        ({"a": 1, "b": 2}, {"a": None, "never": None}, {"b": 2}),
        ({"a": 1}, None, "absent"),
        ({"a": 1}, "", "absent"),
        ({"a": "x", "b": True}, {"a": "", "b": False}, {"a": "", "b": False}),
        ({"l": [1, 2]}, {"l": [3]}, {"l": [3]}),
        ({"l": ["a"]}, {"l": []}, {"l": []}),
        ({"l": [{"x": 1}]}, {"l": [{"y": 2}]}, {"l": [{"y": 2}]}),
        ({"l": [A, B]}, {"l": [{"name": "c"}, {"name": "a", "y": 5}]}, {"l": [A | {"y": 5}, B, {"name": "c"}]}),
        ({"l": [A, B]}, {"l": {"c": {}, "a": None, "b": {"x": None}}}, {"l": [{"name": "b"}, {"name": "c"}]}),
        ({"l": [A, B]}, {"l": None}, {}),
        ({}, {"podSpec": {"a": None}, "patch": [{"data": {"a": None}}]}, {"podSpec": {"a": None}, "patch": [{"data": {"a": None}}]}),
        (
            {"l": [A | {"namespace": "p"}, A | {"namespace": "q"}]},
            {"l": [{"name": "a", "namespace": "q", "x": 9}]},
            {"l": [A | {"namespace": "p"}, A | {"namespace": "q", "x": 9}]},
        ),
        ({"users": [{"username": "u", "x": 1}]}, {"users": {"u": {"y": 2}}}, {"users": [{"username": "u", "x": 1, "y": 2}]}),
        ({"imports": [{"cluster": "a", "x": 1}]}, {"imports": ["a", "b"]}, {"imports": [{"cluster": "a", "x": 1}, "b"]}),
        ({"hosts": ["r.csv", A]}, {"hosts": [{"name": "a", "y": 2}]}, {"hosts": ["r.csv", A | {"y": 2}]}),
        ({"hosts": ["r.csv"]}, {"hosts": ["s.csv"]}, {"hosts": ["s.csv"]}),
        ({"values": {"a": 1}}, {"values": {"a": None, "b": None}}, {"values": {"b": None}}),
        ({"x": 1}, {"hostOverrides": {"n": {"image": None}}}, {"x": 1, "hostOverrides": {"n": {"image": None}}}),
        ([A], {"y": 2}, [A | {"y": 2}]),
        ([A, B], {"name": "b", "y": 2}, [A, B | {"y": 2}]),
        ([A, B], {"a": None, "b": {"y": 2}}, [B | {"y": 2}]),
        ({"x": 1}, [{"name": "apps", "y": 2}, B], [{"name": "apps", "x": 1, "y": 2}, B]),
    ],
)  # fmt: skip
def test_how_two_layers_merge(low, high, result):
    assert merged(low, high) == result


@pytest.mark.parametrize(
    ("low", "high", "message"),
    [
        ({"l": [A]}, {"l": [{"x": 2}]}, "line 6: apps.l merges by name with base.yaml, line 3; give this item its `name`"),
        ({"l": [A]}, {"l": []}, "an empty list is unclear"),
        ({"l": [{"name": "shop"}]}, {"l": {"shp": None}}, "has no shp to remove; did you mean shop?"),
        ({"l": [A]}, {"l": {"a": 3}}, "so a must be an item's name"),
        ({"l": [A]}, {"l": [A, A]}, "has a more than once"),
        ([A, B], {"x": 1}, "has the instances a, b"),
    ],
)  # fmt: skip
def test_an_unclear_merge_is_an_error(low, high, message):
    with pytest.raises(Failure, match=f"^Pulumi.dev.yaml, .*{re.escape(message)}"):
        merged(low, high)


@pytest.mark.parametrize("seed", range(20))
def test_settings_that_are_dealt_out_to_layers_come_together_again(seed):
    rng = random.Random(seed)

    def grown(depth):
        keys = rng.sample("abcdef", rng.randint(1, 3))
        if not depth or rng.random() < 0.2:
            return rng.choice([0, "text", False, [1, 2]])
        if rng.random() < 0.3:
            return [{"name": key, "v": grown(depth - 1)} for key in keys]
        return {key: grown(depth - 1) for key in keys}

    def dealt(value):
        if isinstance(value, list) and isinstance(value[0], dict):
            pairs = [[{"name": each["name"], "v": half} for half in dealt(each["v"])] for each in value]
            return [low for low, _ in pairs], [high for _, high in reversed(pairs)]
        if not isinstance(value, dict):
            return "replaced", value
        low, high = {"gone": 1}, {"gone": None}
        for key, item in value.items():
            if (choice := rng.randrange(3)) == 2:
                low[key], high[key] = dealt(item)
            else:
                (low, high)[choice][key] = item
        return low, high

    whole = {"top": grown(4)}
    assert merged(*dealt(whole)) == whole


def test_later_files_win_and_a_file_that_two_include_lies_lowest():
    write("shared/base.yaml", apps={"a": "base", "b": "base", "c": "base"})
    write("shared/eu/region.yaml", include=["../base.yaml"], apps={"a": "region", "b": "region"})
    write("shared/size.yaml", include=["base.yaml"], apps={"b": "size"})
    write(STACK, include=["shared/eu/region.yaml", "shared/size.yaml"])
    assert read(STACK) == {"metalfleet:apps": {"a": "region", "b": "size", "c": "base"}}


def test_an_include_starts_in_the_folder_of_the_file_that_has_it():
    project = {"name": "p", "stackConfigDir": "stacks", "config": {"metalfleet:include": ["shared/all.yaml"]}}
    Path("Pulumi.yaml").write_text(yaml.safe_dump(project))
    write("shared/all.yaml", bundle="bundle")
    write("stacks/Pulumi.a.yaml", airGapped=False)
    write("stacks/Pulumi.b.yaml", include=["../shared/all.yaml"])
    for name in "ab":
        assert read(Path(f"stacks/Pulumi.{name}.yaml"))["metalfleet:bundle"] == "shared/bundle"


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.stem)
def test_an_example_that_moves_to_a_shared_file_in_another_folder_means_the_same(file):
    shutil.copytree(ROOT / "examples", "shared")
    config = stack_file.read(file)["config"]

    def public(value):
        if isinstance(value, dict):
            return {key: public(item) for key, item in value.items() if not isinstance(item, Ciphertext)}
        return [public(item) for item in value] if isinstance(value, list) else value

    def secret(value):
        if isinstance(value, dict):
            return {key: found for key, item in value.items() if (found := secret(item))}
        if isinstance(value, list) and any(map(secret, value)):
            name = next(key for key in ("name", "username", "hostname") if key in value[0])
            return [{name: item[name]} | secret(item) for item in reversed(value) if secret(item)]
        return {"secure": value.get_secret_value()} if isinstance(value, Ciphertext) else None

    Path("shared/base.yaml").write_text(yaml.safe_dump({"config": public(config)}))
    STACK.write_text(
        yaml.safe_dump({"config": {"metalfleet:include": ["shared/base.yaml"], **secret(config)}})
    )
    whole = Environment.from_file(Path("shared", file.name))
    layered = Environment.from_file(STACK)
    texts = [
        json.dumps([entry.to_dict() for entry in each.components], default=str, sort_keys=True)
        for each in (whole, layered)
    ]
    assert texts[0].replace("shared/", "") == texts[1].replace("shared/", "")
    assert whole.clusters.keys() == layered.clusters.keys()


def test_paths_start_in_the_file_that_holds_them():
    spokes = [{"name": "a", "kubeconfig": "../a.yaml"}, {"name": "b", "kubeconfig": "~/b"}]
    write("shared/base.yaml", ocmFleet={"spokes": spokes, "spokesFrom": "/spokes"}, bundle="bundle")
    write(
        "site/one.yaml",
        ocmFleet={"spokes": {"c": {"kubeconfig": "c"}}, "hub": {"addOnConfigs": [{"manifests": "a: b\n"}]}},
        bareMetal=[{"hosts": ["r1.csv", "racks"], "inventory": {"interfaces": "i.csv"}}],
    )
    write(STACK, include=["shared/base.yaml", "site/one.yaml"], clusters={"m": {"kubeconfig": "./m"}})
    config = read(STACK)
    ocm = config["metalfleet:ocmFleet"]
    assert [each["kubeconfig"] for each in ocm["spokes"]] == ["a.yaml", "~/b", "site/c"]
    assert (ocm["spokesFrom"], ocm["hub"]) == ("/spokes", {"addOnConfigs": [{"manifests": "a: b\n"}]})
    assert config["metalfleet:bareMetal"] == [
        {"hosts": ["site/r1.csv", "site/racks"], "inventory": {"interfaces": "site/i.csv"}}
    ]
    assert (config["metalfleet:bundle"], config["metalfleet:clusters"]) == (
        "shared/bundle",
        {"m": {"kubeconfig": "./m"}},
    )


def test_a_misspelt_null_is_an_error():
    with pytest.raises(
        Failure, match=r"line 6: apps.guests has no reprots to remove; did you mean reports\?"
    ):
        merged({"guests": {"reports": {}}}, {"guests": {"reprots": None}})


def settings_that_read_a_file(kind, at, above=()):
    if getattr(getattr(kind, "func", None), "__qualname__", "").startswith("reading."):
        yield at
    for inner in typing.get_args(kind):
        yield from settings_that_read_a_file(inner, at, above)
    if isinstance(kind, type) and not typing.get_args(kind) and issubclass(kind, Model) and kind not in above:
        for name, field in kind.model_fields.items():
            for inner in (field.annotation, *field.metadata):
                yield from settings_that_read_a_file(inner, f"{at}.{field.alias or name}", (*above, kind))


def test_every_setting_that_reads_a_file_or_that_the_reference_calls_a_path_is_known_as_one():
    tables, found = Tables(), set()
    found.update(each.removeprefix(".") for each in settings_that_read_a_file(SharedConfig, ""))
    for key, model in COMPONENTS.items():
        found.update(settings_that_read_a_file(pkgutil.resolve_name(model), key))

    def visit(node, at, above):
        for key, field in node["properties"].items():
            place = (*at, key.removeprefix("metalfleet:"))
            if re.search(r"\b(the|a|file's) path\b|^a folder", field.get("description", ""), re.IGNORECASE):
                found.add(".".join(place))
            for inner in tables.maps_in(field):
                if (title := tables.title(inner)) not in above:
                    visit(inner, place, {*above, title})

    visit(tables.nodes[TOP], (), set())
    assert found == {each.replace(".*", "") for each in paths.SETTINGS}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "base.yaml, line 1: an included file has its settings in a map under `config:`"),
        ("# note\nconfig:\n", "base.yaml, line 2: an included file has its settings in a map"),
        ("config: {}\nbareMetal: {}", "base.yaml, line 2: an included file has only `config:`"),
        ("config:\n  aws:region: x", "base.yaml, line 2: Pulumi does not read this file"),
        ("config:\n  metalfleet:apps:\n", "base.yaml, line 2: apps has no value"),
        ("config:\n  metalfleet:aps: null", "base.yaml, line 2: metalfleet:aps: unknown key; did you mean metalfleet:apps?"),
        ("config:\n  metalfleet:aps: {}", "did you mean metalfleet:apps? (base.yaml, line 2)"),
        ("config:\n\tx: 1", "base.yaml, line 2: not valid YAML: indent with spaces, not tabs\nPulumi.dev.yaml, line 3 includes"),
        ("config:\n  include: x.yaml", "base.yaml, line 2: metalfleet:include must be a list"),
        ("config:\n  include: [3]", "base.yaml, line 2: an item of metalfleet:include must be"),
        ("config:\n  include: [gone.yaml]", "base.yaml, line 2: there is no file gone.yaml"),
        ("config:\n  include: [.]", "there is no file . to include"),
        ("config:\n  include: [base.yaml]", "circle: base.yaml -> base.yaml"),
        ("config:\n  include: [Pulumi.dev.yaml]", "circle: Pulumi.dev.yaml -> base.yaml -> Pulumi.dev.yaml"),
        ("config:\n  apps: " + "[" * 50 + "]" * 50, "nested over 40 deep"),
        pytest.param("#" * (2 << 20), "base.yaml is over 1 MiB", id="large"),
        (
            "config:\n  ocmFleet:\n    spokes:\n      - name: edge\n        kubeconfig: {secure: 'v1:x'}",
            "base.yaml, line 5: ocmFleet.spokes.edge.kubeconfig is a secret, and those stay in each stack's own file. "
            "Take it out, and for each stack run `pulumi config set --secret --path metalfleet:ocmFleet.spokes.edge.kubeconfig`",
        ),
        ("config:\n  registry: {host: a.b, username: u, password: hunter2}", "line 2: registry.password is a secret"),
    ],
)  # fmt: skip
def test_a_bad_file_is_named_with_its_line(text, message):
    Path("base.yaml").write_text(text)
    write(STACK, include=["base.yaml"])
    assert message in error()
    assert "hunter2" not in error()


def test_the_number_depth_and_size_of_the_files_are_limited():
    for number in range(101):
        write(f"wide{number}.yaml")
        write(f"deep{number}.yaml", include=[f"deep{number + 1}.yaml"])
    for names in (["deep0.yaml"], [f"wide{number}.yaml" for number in range(101)]):
        write(STACK, include=names)
        assert "100 files, nested 10 deep" in error()
    for name in ("a.yaml", "b.yaml"):
        Path(name).write_text(f"x-a: &a {[0] * 1000}\nconfig: {{apps: {{l: [{', '.join(['*a'] * 101)}]}}}}")
    write(STACK, include=["a.yaml", "b.yaml"])
    assert "over 200,000 values" in error()


def test_a_mistake_is_traced_to_the_layer_that_made_it(example):
    assert [main(["check", name]) for name in ("dev", "staging")] == [0, 0]
    edit("shared/base.yaml", "vlan: 100", "vlan: 5000")
    edit(STACK, "quantity: 1", "quantity: many")
    lines = error().splitlines()
    assert any(
        re.fullmatch(r"harvesterMcm.networks\[0\].vlan: .*\(shared/base.yaml, line 28\)", each)
        for each in lines
    )
    assert any(re.fullmatch(r".*pools\[0\].quantity: .*\(Pulumi.dev.yaml, line 21\)", each) for each in lines)


def test_config_says_where_each_value_is_from_and_shows_no_secret(example, capsys):
    edit(STACK, "password:\n          secure: v1:placeholder", "password: hunter2\n")
    assert main(["config", "dev", "--json"]) == 0
    text = capsys.readouterr().out
    assert "hunter2" not in text
    assert "placeholder" not in text
    rows = {row.pop("key"): row for row in json.loads(text)}
    assert rows["harvesterMcm.guests.shop.pools.all.quantity"] == {
        "value": 1,
        "source": "Pulumi.dev.yaml, line 21",
        "overrides": ["shared/base.yaml, line 37"],
        "removed": False,
    }
    assert rows["harvesterMcm.guests.reports"]["removed"]
    assert main(["config", "dev", "bareMetal.cluster"]) == 0
    assert capsys.readouterr().out.splitlines()[1:] == ["bareMetal.cluster  mgmt   shared/base.yaml, line 4"]
    assert main(["config", "dev", "nothing"]) == 1


def test_an_editor_accepts_a_layer_with_the_partial_schema_and_still_finds_mistakes(example, capsys):
    assert main(["schema", "--partial"]) == 0
    validator = jsonschema.Draft202012Validator(json.loads(capsys.readouterr().out))
    for name in (STACK, "shared/base.yaml"):
        validator.validate(yaml.safe_load(Path(name).read_text()))
    assert not validator.is_valid(yaml.safe_load(STACK.read_text().replace("quantity", "qantity")))


def test_a_bundle_holds_what_the_shared_file_needs(example, capsys):
    assert main(["bundle", "list", str(STACK)]) == 0
    assert "vcluster" in capsys.readouterr().out
