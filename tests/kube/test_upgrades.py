"""The order of versions, and which changes of version are refused."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metalfleet.base.versions import Versioned, order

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
