"""Upgrading metalfleet replaces and deletes nothing of a stack that an earlier version made."""

from dataclasses import replace

import pytest

from metalfleet.kube.objects import mapped
from metalfleet.stacks.environment import Environment
from support.saved_states import EXAMPLES, FOLDER, breaks, read


def test_every_example_has_a_saved_state():
    assert sorted(file.stem for file in FOLDER.glob("*.json")) == sorted(EXAMPLES)


@pytest.mark.parametrize("name", EXAMPLES)
def test_todays_code_fits_the_saved_state(name):
    assert list(breaks(read(name), Environment.from_file(EXAMPLES[name]))) == []


@pytest.mark.parametrize(
    ("resource", "key", "now", "before", "complaint"),
    [
        (
            "Release::mgmt/fleetconfig-system/fleetconfig-controller",
            "name",
            "fleetconfig",
            "old",
            "would be replaced",
        ),
        ("Wait::ocm-fleet-names", "probe", "managed_clusters", "old", "cannot be read"),
        ("ObjectSet::ocm-fleet-hub", "rules", "hub_rules", "old", "cannot be read"),
        ("Guard::ocm-fleet-removal", "record", '"protect"', '"old"', "cannot be read: KeyError"),
        ("Guard::ocm-fleet", "record", '"hub.name": "hub"', '"hub.name": "old"', "refused: hub.name"),
        (
            "ObjectSet::ocm-fleet-hub",
            "members",
            '"name":"hub"',
            '"name":"old"',
            "Hub ocm-hub/old would be deleted",
        ),
    ],
)
def test_each_kind_of_break_is_noticed(resource, key, now, before, complaint):
    saved = read("ocm-fleet")
    [inputs] = [each for urn, each in saved.items() if urn.endswith(resource)]
    inputs[key] = mapped(inputs[key], lambda text: text.replace(now, before))
    assert complaint in " ".join(breaks(saved, Environment.from_file(EXAMPLES["ocm-fleet"])))


def test_a_resource_that_is_no_longer_declared_is_noticed():
    assert list(breaks({"Wait::old": {}}, Environment.from_file(EXAMPLES["ocm-fleet"]))) == [
        "Wait::old: would be deleted"
    ]


def test_a_rename_with_an_alias_is_no_break():
    environment = Environment.from_file(EXAMPLES["ocm-fleet"])
    renamed = replace(environment, components=[environment.components[0].model_copy(update={"name": "edge"})])
    assert list(breaks(read("ocm-fleet"), renamed)) == []
