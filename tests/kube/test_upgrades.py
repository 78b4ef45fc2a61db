"""The order of versions, and which changes of version are refused."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metalfleet.base.errors import Failure
from metalfleet.base.versions import Versioned, numbers, order

parts = st.tuples(st.integers(33, 34), st.integers(0, 11), st.integers(1, 11))


def refusals(current, wanted):
    return [each.effect for each in Versioned("version", wanted, wanted, one_minor=True).refusals(current)]


@settings(derandomize=True, database=None, deadline=None)
@given(parts, parts, st.sampled_from(["+rke2r", "+k3s", "-k3s"]))
def test_a_release_is_refused_exactly_when_it_is_older(was, now, suffix):
    current, wanted = (f"v1.{minor}.{patch}{suffix}{revision}" for minor, patch, revision in (was, now))
    assert ["is a downgrade" in each for each in refusals(current, wanted)] == [True] * (now < was)


def test_a_prerelease_comes_before_its_release():
    versions = ["2.14.4", "2.15.0-alpha9", "2.15.0-alpha10", "2.15.0-beta.1", "2.15.0-rc1", "v2.15.0"]
    assert all(order(one) < order(other) for one, other in pairwise(versions))
    assert order("v1.35.8+rke2r1") < order("v1.35.8-rc1+rke2r2") < order("v1.35.8+rke2r2")


@pytest.mark.parametrize("spelling", ["1.35.4", "v1.35.4-k3s1"])
def test_another_spelling_of_a_release_is_no_downgrade(spelling):
    assert refusals("v1.35.4+k3s1", spelling) == refusals(spelling, "v1.35.4+k3s1") == []


@pytest.mark.parametrize("junk", ["dev", "master-1.2-head", "4711042", "sha256:1.2"])
@pytest.mark.parametrize("rule", ["forward_only", "one_minor"])
def test_what_is_no_version_is_not_taken_for_the_oldest(junk, rule):
    [refused] = Versioned("version", "1.2.3", "1.2.3", **{rule: True}).refusals(junk)
    assert f"{junk} is installed, which is no release" in refused.effect
    assert not list(Versioned("version", "1.2.3", "1.2.3").refusals(junk))
    with pytest.raises(Failure, match="is no version"):
        order(junk)


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("37.0", (37, 0, 0)),
        ("v2.15-0a1b-head", (2, 15, 0)),
        ("v1.34.5-gke.01_2", (1, 34, 5)),
        ("", (0, 0, 0)),
    ],
)
def test_a_vendors_suffix_does_not_hide_the_numbers(version, expected):
    assert numbers(version) == expected
