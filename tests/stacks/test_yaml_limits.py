"""The limits on users' YAML count what its aliases stand for."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from metalfleet.base.yaml_limits import YamlLimitError, check_yaml_limits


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
    check_yaml_limits(text, depth=depth, values=values)
    with pytest.raises(YamlLimitError, match=f"nested over {depth - 1} deep"):
        check_yaml_limits(text, depth=depth - 1, values=values)
    with pytest.raises(YamlLimitError, match=f"over {values - 1:,} values"):
        check_yaml_limits(text, depth=depth, values=values - 1)
