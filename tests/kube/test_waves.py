"""Which members a rollout takes next."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metalfleet.kube.apply.waves import RolloutPolicy, Waves


def waves(size, todo=None, down=(), **policy):
    groups = {f"n{n:03}": f"r{n % 5}" if policy.get("by") else "" for n in range(size)}
    return [*Waves(RolloutPolicy(**policy), groups, todo or groups).if_all_goes_well(down)]


@pytest.mark.parametrize(
    ("size", "policy", "expected"),
    [
        (40, {}, [1, *[4] * 9, 3]),
        (3, {}, [1, 1, 1]),
        (10, {"max_unavailable": 4}, [4, 4, 2]),
        (10, {"max_unavailable": "25%"}, [2] * 5),
        (10, {"max_unavailable": "100%"}, [10]),
        (15, {"max_unavailable": 2, "by": "rack"}, [2, 1] * 5),
    ],
)
def test_the_sizes_of_the_waves(size, policy, expected):
    assert [*map(len, waves(size, **policy))] == expected


def test_members_that_are_down_take_room_unless_the_change_is_for_them():
    others = ["n001", "n002", "n003"]
    assert waves(9, others, down=["n008"], max_unavailable=3) == [["n001", "n002"], ["n003"]]
    assert waves(9, others, down=["n008"]) == []
    assert waves(9, others, down=["n003"]) == [["n003"], ["n001"], ["n002"]]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.booleans(), st.booleans(), st.booleans()), max_size=30),
    st.sampled_from([None, 1, 3, "20%", "100%"]),
)
def test_no_wave_takes_a_working_member_past_the_limit_whatever_fails(fleet, most):
    groups = {f"n{n}": each[0] for n, each in enumerate(fleet)}
    todo, down, failing = ({f"n{n}" for n, each in enumerate(fleet) if each[at]} for at in (1, 2, 3))
    dealer, seen = Waves(RolloutPolicy(max_unavailable=most, by="rack"), groups, todo), []
    while wave := dealer.take(down):
        assert {*wave} <= down or len(down | {*wave}) <= dealer.limit
        assert len(wave) <= dealer.limit
        assert len({groups[key] for key in wave}) == 1
        seen += wave
        down = (down - {*wave}) | (failing & {*wave})
    assert sorted([*seen, *dealer.left]) == sorted(todo)
    assert not dealer.left or len(down) >= dealer.limit


def test_members_that_are_kept_apart_share_no_wave_and_others_fill_it():
    groups, apart = dict.fromkeys("abcdef", ""), {"a": "x", "b": "x", "c": "x", "d": "y"}
    dealer = Waves(RolloutPolicy(max_unavailable=3), groups, groups, apart=apart)
    assert [*dealer.if_all_goes_well(())] == [["a", "d", "e"], ["b", "f"], ["c"]]
