"""Which paths an edit changes, and which rule each path gets."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metalfleet.base.consequence import UNJUDGED, Level
from metalfleet.base.masking import MASK
from metalfleet.kube.edits import (
    ASSESSED,
    DELETED,
    DROPPED,
    HARMLESS,
    NOT_JUDGED,
    Rule,
    changed,
    immutable,
    rows,
    rule_for,
)
from metalfleet.kube.lifecycle import Change, Lifecycle, MemberChange, Settings
from metalfleet.kube.objects import CONFIG_MAP, merge

RESTARTS = Rule(Level.DISRUPTIVE, "restarts")
TABLE = tuple(
    rows(
        {
            "*": {"metadata.labels.*": HARMLESS},
            "Pod Job": {"spec.*": RESTARTS, "spec.ports[].name spec.note": HARMLESS, DELETED: RESTARTS},
            "Job": {"metadata.labels.*": ASSESSED},
            "Host": {
                DELETED: ASSESSED,
                "spec.bmc.*": HARMLESS,
                "spec.nics[]": ASSESSED,
                "spec.nics[].*": RESTARTS,
            },
        }
    )
)


@pytest.mark.parametrize(
    ("kind", "path", "rule"),
    [
        ("Pod", "spec.image", RESTARTS),
        ("Pod", "spec.note", HARMLESS),
        ("Pod", "spec.notes", RESTARTS),
        ("Pod", "spec.ports[web].name", HARMLESS),
        ("Pod", "metadata.labels.a", HARMLESS),
        ("Job", "metadata.labels.a", ASSESSED),
        ("Pod", DROPPED, RESTARTS),
        ("Host", "spec.bmc", HARMLESS),
        ("Host", "spec.bmc[0]", HARMLESS),
        ("Host", "spec.nics[a]", ASSESSED),
        ("Host", "spec.nics[a].mtu", RESTARTS),
        ("Host", "spec.bmcs", NOT_JUDGED),
        ("Host", DROPPED, NOT_JUDGED),
        ("Other", "spec.image", NOT_JUDGED),
        ("Other", DELETED, NOT_JUDGED),
    ],
)
def test_the_longest_path_counts(kind, path, rule):
    assert rule_for(TABLE, kind, path) == rule


SCALARS = st.integers(0, 2) | st.sampled_from(["a", "b"])
NAMED = st.lists(
    st.fixed_dictionaries({"name": st.sampled_from("abc"), "v": SCALARS}), min_size=1, max_size=3
)
TREES = st.recursive(
    SCALARS | NAMED,
    lambda inner: (
        st.dictionaries(st.sampled_from("xy"), inner, min_size=1) | st.lists(inner, min_size=1, max_size=3)
    ),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=300)
@given(TREES, TREES)
def test_no_difference_goes_without_a_path_whichever_way_it_is_made(old, new):
    there, back = ([*changed({"spec": one}, {"spec": other})] for one, other in ((old, new), (new, old)))
    assert bool(there) == bool(back) == (old != new)
    assert all(was != now for _, was, now in there)


def test_an_item_that_is_put_first_changes_no_other():
    a, b = {"name": "a", "v": 1}, {"name": "b", "v": 2}
    assert [*changed({"pools": [a]}, {"pools": [b, a]})] == [("pools[b]", None, b)]


def test_a_value_that_is_not_known_yet_changes_nothing():
    assert [*changed({"a": "x"}, {"a": MASK})] == []


class Judge(Lifecycle):
    rules = {"ConfigMap": {"data.level": RESTARTS, "data.id": immutable("make another")}}


BEFORE = CONFIG_MAP.new("a", "default", data={"level": "1", "id": "1", "other": "1"})


def judged(old, new):
    found = Judge(Settings(), None).judge(Change(Settings(), Settings(), [MemberChange("a", old, new)]))
    return [(each.level, each.effect) for each in found]


@pytest.mark.parametrize(
    ("edit", "found"),
    [
        ({"metadata": {"labels": {"rack": "r1"}}}, []),
        ({"data": {"level": "2"}}, [(Level.DISRUPTIVE, "restarts")]),
        ({"data": {"other": "2"}}, [(Level.DISRUPTIVE, f"{UNJUDGED}changing `data.other`")]),
        (
            {"data": {"level": "2", "other": "2"}},
            [(Level.DISRUPTIVE, "restarts"), (Level.DISRUPTIVE, f"{UNJUDGED}changing `data.other`")],
        ),
        (
            {"data": {"id": "2"}},
            [
                (
                    Level.REFUSED,
                    '`data.id` cannot change from "1" to "2" in place; put it back, or make another',
                )
            ],
        ),
    ],
)
def test_an_edit_is_unjudged_where_no_rule_has_its_path(edit, found):
    assert judged([BEFORE], [merge(BEFORE, edit)]) == found


def test_a_creation_is_harmless_and_a_deletion_without_a_rule_is_unjudged():
    assert judged([], [BEFORE]) == []
    assert judged([BEFORE], []) == [(Level.DISRUPTIVE, f"{UNJUDGED}deleting it")]
