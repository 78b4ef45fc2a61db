"""A settings file whose models have changed since it was written."""

import copy
from typing import NamedTuple

import pytest
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.stacks import settings_file
from metalfleet.stacks.rendering import render
from support import ocm_fleet
from support.bare_metal import fleet, host
from support.settings import environment


class Retired(NamedTuple):
    value: str


@pytest.fixture
def old(tmp_path):
    """Tests edit its attributes to what an earlier class would have had."""
    config = {"bareMetal": fleet(host("a"), host("b")), **ocm_fleet.fleet(ocm_fleet.spoke("edge"))}
    return copy.deepcopy(environment(config, tmp_path))  # Models share the objects that are their defaults.


def reopened(old):
    key, file = settings_file.new_key(), settings_file.location(old.base, "prod")
    frozen = settings_file.serialize(old)
    settings_file.write(file, key, frozen._replace(content=frozen.content.replace(b"Retired", b"Removed")))
    return settings_file.read(file, key)


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setattr(Retired, "__module__", settings_file.__name__)
    monkeypatch.setattr(settings_file, "Retired", Retired, raising=False)


def test_what_was_added_since_has_its_default(old):
    expected = sorted(render(old))
    metal, ocm = old.components
    for model in (metal, *metal.hosts, ocm, ocm.hub, ocm.spokes[0]):
        for name, field in type(model).model_fields.items():
            if name not in model.model_fields_set and getattr(model, name) == field.get_default(
                call_default_factory=True
            ):
                del vars(model)[name]
    object.__setattr__(metal, "__pydantic_private__", None)
    del vars(old)["inside"]
    opened = reopened(old)
    assert sorted(render(opened)) == expected
    assert opened.components[0].notes == ()


def test_what_was_withdrawn_and_never_set_is_dropped_and_so_is_what_was_cached(old):
    expected = sorted(render(old))
    vars(old.components[0].hosts[0])["burn_in"] = Retired("its default")
    vars(old.components[1])["roster"] = Retired("as the old code computed it")
    vars(old)["proxy"] = None
    assert sorted(render(reopened(old))) == expected


def test_a_setting_that_no_longer_counts_is_named_and_its_value_is_not(old):
    first, second = old.components[0].hosts
    vars(first)["burn_in"] = SecretStr("s3cret-value")
    first.model_fields_set.add("burn_in")
    del vars(second)["name"]
    vars(second)["bmc"] = Retired("s3cret-value")
    vars(old)["proxy"] = "s3cret-value"
    with pytest.raises(Failure, match="run the code that builds the stack again") as failure:
        reopened(old)
    assert str(failure.value).splitlines()[1:] == [
        "proxy: is no longer a setting; remove it",
        "components[0].hosts[0].burnIn: is no longer a setting; remove it",
        "components[0].hosts[1].name: is required now",
        "components[0].hosts[1].bmc: has a form that this metalfleet cannot read",
    ]


def test_a_rule_that_was_added_since_holds(old):
    vars(old.components[1].controller)["version"] = "0.1.0"
    with pytest.raises(Failure, match=r"components\[1\].controller.version: 0.1.0 loses changes"):
        reopened(old)


def test_the_file_of_another_version_opens(old, monkeypatch):
    key, file = settings_file.new_key(), settings_file.location(old.base, "prod")
    with monkeypatch.context() as patch:
        patch.setattr("importlib.metadata.version", lambda _: "0.0.1")
        settings_file.write(file, key, settings_file.serialize(old))
    assert sorted(render(settings_file.read(file, key))) == sorted(render(old))
