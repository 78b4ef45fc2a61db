"""Refuses YAML that would crash the C loader, or that aliases would blow up, before it is loaded."""

from typing import cast

import yaml


class TangledError(yaml.MarkedYAMLError):
    """Its `problem` says which limit was passed, and quotes no value."""


def refuse_tangles(text: str | bytes, *, depth: int, values: int) -> None:
    """Both limits count what each alias stands for."""
    anchors: dict[str | None, tuple[float, int]] = {}
    """The size and height of each. Inside itself it is endless."""
    opened: list[tuple[str | None, float, int]] = []
    count: float = 0
    deepest = 0
    for event in yaml.parse(text, yaml.CBaseLoader):
        if isinstance(event, yaml.ScalarEvent):
            count += 1
            anchors[event.anchor] = 1, 0
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count, deepest))
            anchors[event.anchor] = float("inf"), 0
            count, deepest = count + 1, len(opened)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, begun, outside = opened.pop()
            anchors[anchor] = count - begun, deepest - len(opened)
            deepest = max(deepest, outside)
        elif isinstance(event, yaml.AliasEvent):
            size, height = anchors.get(event.anchor, (1, 0))
            count, deepest = count + size, max(deepest, len(opened) + height)
        if deepest > depth or count > values:
            problem = (
                f"nested over {depth} deep; write it out plainly"
                if deepest > depth
                else f"over {values:,} values once its aliases are expanded; split it, or write it out plainly"
            )
            raise TangledError(problem=problem, problem_mark=cast("yaml.Mark", event.start_mark))
