"""The limits on users' YAML count what its aliases stand for."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from metalfleet.base.errors import Failure
from metalfleet.base.yaml_reading import Limits, YamlError, load
from metalfleet.catalog.sources import read_objects


def size(tree):
    return 1 + sum(map(size, tree)) if isinstance(tree, list) else 1


def height(tree):
    return 1 + max(map(height, tree), default=0) if isinstance(tree, list) else 0


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.lists(st.integers(0, 20), max_size=3), min_size=1, max_size=6))
def test_each_limit_is_met_exactly(recipe):
    parts = ["x"]
    for choices in recipe:
        parts.append([parts[choice % len(parts)] for choice in choices])
    # A list that occurs twice is written as an alias.
    text, depth, values = yaml.safe_dump(parts), height(parts), size(parts)
    assert load(text, Limits(depth, values)) == parts
    with pytest.raises(YamlError, match=f"nested over {depth - 1} deep"):
        load(text, Limits(depth - 1, values))
    with pytest.raises(YamlError, match=f"over {values - 1:,} values"):
        load(text, Limits(depth, values - 1))


@pytest.mark.parametrize(
    ("text", "problem", "line"),
    [
        ("a: b\nc: !hunter2\n", "this tag is unknown", 2),
        ("a: !!int hunter2\n", "a number or a date is malformed", 0),
        ("a:\n\tb: hunter2\n", "indent with spaces", 2),
        ("a: hunter2\0", "it is not text", 0),
    ],
)
def test_a_mistake_has_its_line_and_quotes_no_value(text, problem, line):
    with pytest.raises(YamlError, match=problem) as raised:
        load(text, Limits())
    assert raised.value.line == line
    assert "hunter2" not in str(raised.value)


def test_a_manifest_of_a_bundle_is_held_to_the_limits():
    with pytest.raises(Failure, match="nested over 100 deep"):
        read_objects(b"kind: " + b"[" * 200 + b"]" * 200, "the manifest")
