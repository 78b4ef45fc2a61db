"""Upgrading metalfleet replaces and deletes nothing of a stack that an earlier version made."""

from dataclasses import replace

import pytest

from metalfleet.stacks.environment import Environment
from support.saved_states import EXAMPLES, FOLDER, breaks, read


def test_every_example_has_a_saved_state():
    assert sorted(file.stem for file in FOLDER.glob("*.yaml")) == sorted(EXAMPLES)


@pytest.mark.parametrize("name", EXAMPLES)
def test_todays_code_fits_the_saved_state(name):
    assert list(breaks(read(name), Environment.from_file(EXAMPLES[name]))) == []


def test_each_kind_of_break_is_noticed():
    saved = read("ocm-fleet")
    release = next(urn for urn, each in saved.items() if "release" in each)
    saved[release] = {"release": "old/name"}
    saved["OcmFleet$Wait::old"] = {"code": ["metalfleet.kube.wait:Old", "metalfleet.kube.old:Old"]}
    saved["OcmFleet$ObjectSet::ocm-fleet-hub"]["objects"].append("Hub old/hub")
    saved["OcmFleet$Guard::ocm-fleet"]["frozen"]["hub.name"] = "old"
    found = breaks(saved, Environment.from_file(EXAMPLES["ocm-fleet"]))
    assert sorted(line.partition(": ")[2].partition(" by ")[0] for line in found) == [
        "Hub old/hub would be deleted",
        "hub.name is frozen, and would be refused",
        "metalfleet.kube.old:Old has gone",
        "metalfleet.kube.wait:Old has gone",
        "would be deleted",
        "would be replaced",
    ]


def test_a_rename_with_an_alias_is_no_break():
    environment = Environment.from_file(EXAMPLES["ocm-fleet"])
    renamed = replace(environment, components=[environment.components[0].model_copy(update={"name": "edge"})])
    assert list(breaks(read("ocm-fleet"), renamed)) == []
