"""An edit to any key of the configuration is refused or shown, and no typed key is unjudged."""

import json

import pytest

from metalfleet.base.consequence import Level
from metalfleet.components.bare_metal.hosts.lifecycle import HostLifecycle
from metalfleet.stacks.reference import EDIT_LEVELS
from support import keys

pytestmark = pytest.mark.every_key

FREE_NAMES = [("harvesterMcm.content", key) for key in ("settings", "features")]
"""Rancher has hundreds, and a name that metalfleet does not know is unjudged."""


@pytest.fixture(scope="module")
def found():
    return keys.walk()


def test_every_key_is_edited_to_some_effect(found):
    each_key = ((title, *each) for title, table in keys.by_key(found).items() for each in table.items())
    assert [
        (title, key) for title, key, results in each_key if not any(each.has_effect for each in results)
    ] == []


def test_every_edit_is_refused_or_shown(found):
    assert [each.edit for each in found if each.has_effect and not each.is_shown] == []


def is_typed(title, key):
    return (title, key) not in FREE_NAMES and not keys.is_passed_through(
        keys.tables().nodes[title]["properties"][key]
    )


def test_no_typed_key_is_unjudged(found):
    allowed = (each for each in found if each.worst is not Level.REFUSED)
    assert [
        (each.edit, each.unjudged) for each in allowed if each.unjudged and is_typed(*each.keys[-1])
    ] == []


def test_whatever_is_passed_through_to_a_running_thing_is_disruptive_at_least(found):
    made = (each for each in found if each.has_effect and not each.edit.endswith("undone"))
    mild = {each.keys[-1] for each in made if (each.worst or 0) < Level.DISRUPTIVE}
    assert {key for title, key in mild if not is_typed(title, key)} <= {
        "settings",
        "features",
        "systemSettings",
        "links",
        "networks",
        "services",
    }


def test_the_reference_says_what_was_found(found):
    assert json.loads(EDIT_LEVELS.read_text()) == keys.verdicts(found), "run `make reference`"


def test_the_walk_finds_a_key_that_has_lost_its_rule(monkeypatch):
    monkeypatch.setattr(HostLifecycle, "rules", {})
    assert any(each.unjudged for each in keys.outcomes("an inventory"))
