"""An environment as data, and back."""

import datetime
import json
import re
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.base.model import Model
from metalfleet.components.bare_metal.inventory.groups import HostGroup
from metalfleet.review.graph import mermaid
from metalfleet.stacks import air_gap
from metalfleet.stacks.bare_metal import BareMetalConfig
from metalfleet.stacks.environment import Environment, InvalidEnvironmentError
from metalfleet.stacks.rendering import declared_by, render
from metalfleet.stacks.settings_data import dump, load
from metalfleet.stacks.shared_config import ClusterArgs
from support import ocm_fleet
from support.bare_metal import HINTS, IMAGE, PASSWORD, fleet, host
from support.examples import EXAMPLES, SECRET, decrypted
from support.settings import ROOT, environment

every_example = pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.stem)


def rendered(environment):
    """A spoke's address is in its kubeconfig, and so is masked where that is encrypted."""
    return sorted(re.sub(r"metalfleet.io/server: .*", "", each) for each in render(environment))


def round_trip(original):
    data = dump(original)
    again = load(data.text, json.loads(json.dumps(data.hidden)), original.base)
    assert again == original
    assert dump(again) == data
    return data


@every_example
def test_every_example_comes_back_equal_without_the_files_that_it_named(file, tmp_path):
    base = shutil.copytree(file.parent, tmp_path / "examples")
    original = Environment.from_config(decrypted(file), base)
    shutil.rmtree(base)
    data = round_trip(original)
    assert SECRET not in data.text
    assert "metalfleet." not in data.text.replace("metalfleet.io", "")


@every_example
def test_without_its_secrets_every_example_is_checked_drawn_and_rendered_like_its_file(file):
    written = Environment.from_file(file)
    sealed = load(dump(Environment.from_config(decrypted(file), file.parent)).text, None, file.parent)
    air_gap.check(sealed)
    assert mermaid(sealed) == mermaid(written)
    assert rendered(sealed) == rendered(written)


def is_host_layer(model, name):
    """It holds only a host's keys, each of which is known to be secret or not."""
    return name == "host_defaults" or isinstance(model, HostGroup)


def free_form_maps(value, path):
    """Each place where a model or one inside it takes such a map, with the name of the field."""
    if isinstance(value, Model):
        for name, field in type(value).model_fields.items():
            if field.annotation == dict[str, Any] and not is_host_layer(value, name):
                yield f"{type(value).__name__}.{name}", (*path, field.alias)
            yield from free_form_maps(getattr(value, name), (*path, field.alias))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from free_form_maps(item, (*path, index))


def with_text_at(path, original):
    text, secrets = dump(original)
    free = data = json.loads(text)
    for key in path:
        free = free.setdefault(key, {}) if isinstance(free, dict) else free[key]
    free["log-level" if path[-1] == "systemSettings" else "canary"] = SECRET
    return load(json.dumps(data), secrets, original.base)


def test_free_form_text_is_in_clear_only_where_state_has_it_in_clear():
    edited = {}
    for file in EXAMPLES:
        original = Environment.from_config(decrypted(file), file.parent)
        for index, entry in enumerate(original.components):
            for field, path in free_form_maps(entry, ("components", index, 1)):
                with suppress(InvalidEnvironmentError):
                    edited[field] = edited.get(field) or with_text_at(path, original)
    assert len(edited) > 30
    in_clear = {field for field, each in edited.items() if SECRET in dump(each).text}
    in_state = {
        field for field, each in edited.items() if SECRET in repr([one.inputs for one in declared_by(each)])
    }
    assert in_clear == in_state


def test_what_is_secret_however_it_was_given_is_hidden_and_keeps_its_type(tmp_path):
    login = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}}
    (tmp_path / "app.yaml").write_text(
        json.dumps(login | {"stringData": {"a": SECRET}, "data": {"b": SECRET}})
    )
    (tmp_path / "edge").write_text(ocm_fleet.kubeconfig("edge", {"token": SECRET}))
    config = {
        "clusters": {"mgmt": {"kubeconfig": ocm_fleet.kubeconfig("mgmt", {"token": SECRET})}},
        "bareMetal": fleet(
            host(bmc={"password": SECRET}),
            hostDefaults={"state": "running", "userData": SECRET},
            hostGroups=[
                {
                    "match": {"names": ["*"]},
                    "settings": {"userData": f"{SECRET}!", "bmc": {"password": SECRET}},
                }
            ],
        ),
        "harvesterMcm": {
            "embedded": {"serverUrl": "https://192.0.2.10"},
            "manager": "embedded",
            "workloads": [{"name": "app", "namespace": "app", "manifest": "app.yaml"}],
        },
        **ocm_fleet.fleet(ocm_fleet.spoke("edge", kubeconfig="edge")),
    }
    data = round_trip(environment(config, tmp_path))
    assert SECRET not in data.text
    air_gap.check(load(data.text, None, tmp_path))


def test_a_manifest_of_one_line_is_not_taken_for_a_path(tmp_path):
    (tmp_path / "probe.json").write_text('{"kind": "ConfigMap"}')
    round_trip(
        environment(ocm_fleet.fleet(hub={"addOnConfigs": [ocm_fleet.add_on("v1", "probe.json")]}), tmp_path)
    )


def test_a_kubeconfig_with_a_context_for_each_spoke_is_stored_once(tmp_path):
    configs = [json.loads(ocm_fleet.kubeconfig(name)) for name in "abc"]
    parts = {part: [each[part][0] for each in configs] for part in ("contexts", "clusters", "users")}
    (tmp_path / "all").write_text(json.dumps(parts))
    assert len(round_trip(environment(ocm_fleet.fleet(spokesFrom="all"), tmp_path)).hidden) == 1


def test_what_only_python_can_give_comes_back(tmp_path):
    ocm, metal = reversed(
        environment({"bareMetal": fleet(cluster=None), **ocm_fleet.fleet(cluster=None)}).components
    )
    clusters = {"Any_Name": ClusterArgs(kubeconfig="mgmt.kubeconfig")}
    original = Environment([ocm, metal], clusters, inside=["Example.com"])
    round_trip(original)
    assert load(*dump(replace(original, bundle=tmp_path)), Path()).bundle == str(tmp_path)


def test_what_is_no_data_is_refused_by_its_place():
    dated = environment({"bareMetal": fleet(certManager={"values": {"since": [datetime.date.min]}})})
    with pytest.raises(Failure, match=r"bareMetal.certManager.values.since\[0\]: a date cannot be stored"):
        dump(dated)

    class Custom(BareMetalConfig):
        pass

    with pytest.raises(Failure, match="bareMetal: only data is stored, and Custom is code"):
        dump(replace(dated, components=[Custom()]))


def maybe(**fields):
    return st.fixed_dictionaries({}, optional=fields)


secrets = st.text().map(lambda text: SecretStr(f"{SECRET}{text}"))
keys = st.sampled_from(["a", "b", "$secret", "$pairs", "secure", "kubeconfig", "data", "kind", "", 1, 10])
free_form = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.just("Secret") | secrets,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
).map(lambda value: {"extra": value})
layers = maybe(
    image=st.sampled_from([None, IMAGE]),
    cleaning=st.sampled_from([None, True, False]),
    userData=st.none() | secrets | st.just(SECRET),
    labels=st.none() | st.dictionaries(st.sampled_from("ab"), st.sampled_from([None, "x", "y"])),
    bmc=maybe(password=secrets | st.just(SECRET)),
    spec=st.none() | free_form,
)
spoke_settings = maybe(
    syncLabels=st.booleans(),
    labels=st.dictionaries(st.sampled_from("ab"), st.sampled_from("xy")),
    klusterlet=maybe(singleton=st.booleans(), values=free_form),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    layers, st.lists(st.tuples(layers, layers), max_size=3), st.lists(spoke_settings, min_size=1, max_size=3)
)
def test_any_environment_comes_back_equal_and_shows_no_secret(defaults, hosts, spokes):
    metal = fleet(
        *(host(f"n{index}", **own) for index, (own, _) in enumerate(hosts)),
        host("in-use", state="running"),
        hostDefaults={"rootDeviceHints": HINTS, **defaults},
        hostOverrides={f"n{index}": override for index, (_, override) in enumerate(hosts)},
    )
    listed = [ocm_fleet.spoke(f"s{index}", **own) for index, own in enumerate(spokes[1:])]
    original = environment({"bareMetal": metal, **ocm_fleet.fleet(*listed, spokeDefaults=spokes[0])})
    data = round_trip(original)
    assert not [word for word in (SECRET, PASSWORD, "token-of-") if word in data.text]
    assert mermaid(load(data.text, None, ROOT)) == mermaid(original)
