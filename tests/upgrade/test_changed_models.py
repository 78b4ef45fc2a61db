"""A settings file whose models have changed since it was written."""

import datetime
import json
import os
import pickle

import pytest
from cryptography.fernet import Fernet
from pydantic import SecretStr, create_model

from metalfleet.base.errors import Failure
from metalfleet.stacks import settings_file
from metalfleet.stacks.settings_data import dump
from support import ocm_fleet
from support.bare_metal import fleet, host
from support.settings import environment

KEY = settings_file.new_key()
BareMetalEntry = create_model("BareMetalEntry", namespace=(str, "old"), burn_in=(object, "its default"))


class Environment:
    """With `BareMetalEntry`, what format 1 holds."""

    def __init__(self, *components, **shared):
        vars(self).update(components=components, clusters={"mgmt": {"kubeconfig": "file"}}, **shared)


@pytest.fixture
def file(tmp_path):
    return settings_file.location(tmp_path, "prod")


def format_1(file, pickled):
    file.write_bytes(Fernet(KEY).encrypt(b"0.1.0\n" + pickled))
    return file


def mistakes(file):
    with pytest.raises(Failure, match="run the code that builds the stack again") as failure:
        settings_file.read(file, KEY)
    return str(failure.value).splitlines()[1:]


def test_a_setting_that_no_longer_counts_is_named_and_its_value_is_not(file):
    stored = dump(environment({"bareMetal": fleet(host("a"), host("b")), **ocm_fleet.fleet()}))
    data = json.loads(stored.text) | {"proxy": "s3cret-value"}
    (_, metal), (_, ocm) = data["components"]
    metal["hosts"][0]["burnIn"] = "s3cret-value"
    del metal["hosts"][1]["name"]
    ocm["controller"] = {"version": "0.1.0"}
    data["components"] += [["retired", {}], ["ocmFleet", {"hub": "s3cret-value"}]]
    settings_file.write(file, KEY, stored._replace(text=json.dumps(data)))
    assert mistakes(file) == [
        "proxy: is no longer a setting; remove it",
        "bareMetal.hosts[0].burnIn: is no longer a setting; remove it",
        "bareMetal.hosts[1].name: is required now",
        "ocmFleet[0].controller.version: 0.1.0 loses changes of feature gates; use 0.3.5",
        "retired: is no longer a setting; remove it",
        "ocmFleet[1].hub: must be a map of keys to values",
    ]


def test_format_1_keeps_what_was_set_and_drops_defaults_and_what_was_cached(file):
    entry = BareMetalEntry(namespace="racks")
    vars(entry)["roster"] = datetime.date.min
    [opened] = settings_file.read(format_1(file, pickle.dumps(Environment(entry))), KEY).components
    assert opened.to_data() == {"namespace": "racks"}


def test_format_1_names_a_setting_that_was_withdrawn(file):
    format_1(file, pickle.dumps(Environment(BareMetalEntry(burn_in=SecretStr("s3cret-value")))))
    assert mistakes(file) == ["bareMetal.burn_in: is no longer a setting; remove it"]


def test_format_1_runs_nothing_that_it_names(file, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    format_1(file, pickle.dumps(Environment(bundle=Call())))
    assert mistakes(file) == ["it holds a mkdir, which is no plain data"]
    assert not (tmp_path / "made").exists()


def test_format_1_that_is_cut_short_or_has_no_key_says_so(file):
    format_1(file, pickle.dumps(Environment())[:-9])
    assert mistakes(file) == ["its models cannot be read (UnpicklingError)"]
    with pytest.raises(Failure, match="encrypted all of it; run the code"):
        settings_file.read(file, None)
