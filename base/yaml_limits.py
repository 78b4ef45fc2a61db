"""Refuses YAML that would crash the C loader, or that aliases would blow up, before it is loaded."""

from typing import cast

import yaml

_ALIASED_MEBIBYTES = 16


class YamlLimitError(yaml.MarkedYAMLError):
    """Its `problem` says which limit was passed, and quotes no value."""


def check_yaml_limits(text: str | bytes, *, depth: int, values: int) -> None:
    """Both limits count what each alias stands for. A third is on the text that aliases add."""
    anchors: dict[str | None, tuple[float, int, int]] = {}
    """The size, height and characters of each. Inside itself it is endless."""
    opened: list[tuple[str | None, float, int, int]] = []
    count: float = 0
    deepest = characters = 0
    for event in yaml.parse(text, yaml.CBaseLoader):
        if isinstance(event, yaml.ScalarEvent):
            count, characters = count + 1, characters + len(event.value)
            anchors[event.anchor] = 1, 0, len(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count, deepest, characters))
            anchors[event.anchor] = float("inf"), 0, 0
            count, deepest = count + 1, len(opened)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, begun, outside, before = opened.pop()
            anchors[anchor] = count - begun, deepest - len(opened), characters - before
            deepest = max(deepest, outside)
        elif isinstance(event, yaml.AliasEvent):
            size, height, length = anchors.get(event.anchor, (1, 0, 0))
            count, deepest, characters = count + size, max(deepest, len(opened) + height), characters + length
        if deepest > depth:
            problem = f"nested over {depth} deep; write it out plainly"
        elif count > values:
            problem = (
                f"over {values:,} values once its aliases are expanded; split it, or write it out plainly"
            )
        elif characters > len(text) + _ALIASED_MEBIBYTES * 2**20:
            problem = f"its aliases stand for over {_ALIASED_MEBIBYTES} MiB of text; use fewer"
        else:
            continue
        raise YamlLimitError(problem=problem, problem_mark=cast("yaml.Mark", event.start_mark))
