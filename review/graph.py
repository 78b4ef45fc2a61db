"""An environment as a Mermaid flowchart, whose size does not grow with the fleet."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from metalfleet.base.consequence import abbreviate
from metalfleet.review.model import Change
from metalfleet.stacks.component_config import ComponentConfig, Link
from metalfleet.stacks.environment import Environment

_MOST_ALIKE = 5
"""More arrows than this, of one verb from one component, become one with a count."""
_MARK = "fill:#fff3bf,stroke:#b8860b,stroke-width:3px,color:#000"


def mermaid(environment: Environment, changes: Sequence[Change] = ()) -> str:
    """Clusters, what runs on each, and the arrows that components declare. `changes` are marked."""
    drawing = _Drawing(environment, changes)
    lines = [*drawing.clusters(), *drawing.arrows(), *drawing.removed()]
    if drawing.marked:
        lines += [f"classDef changed {_MARK}", f"class {','.join(drawing.marked)} changed"]
    return "\n  ".join(["flowchart LR", *lines]) + "\n"


class _Drawing:
    def __init__(self, environment: Environment, changes: Sequence[Change]) -> None:
        self.environment = environment
        self.components = {change.component for change in changes}
        self.touched = {change.name for change in changes}
        self.touched |= {
            name.removeprefix("cluster ") for name in self.components if name.startswith("cluster ")
        }
        self.known = {
            *environment.clusters,
            *(name for each in environment.components for name in each.provides()),
        }
        self.hosting: dict[str, list[ComponentConfig]] = {}
        for entry in environment.components:
            self.hosting.setdefault(entry.runs_on(environment), []).append(entry)
        self.links = {each.name: [*dict.fromkeys(each.links(environment))] for each in environment.components}
        self.ids: dict[tuple[str, str], str] = {}
        self.marked: list[str] = []

    def id(self, sort: str, name: str) -> str:
        return self.ids.setdefault((sort, name), f"n{len(self.ids)}")

    def label(self, id_: str, lines: Iterable[str], changed: bool, word: str = "changed") -> str:
        """A change is marked in words too, for those who cannot tell by colour."""
        first, *rest = lines
        if changed:
            self.marked.append(id_)
            first += f" ({word})"
        return _quoted(first, *rest)

    def clusters(self) -> Iterator[str]:
        for cluster, entries in self.hosting.items():
            if cluster:
                box = self.id("cluster", cluster)
                yield f"subgraph {box}[{self.label(box, [f'cluster {cluster}'], cluster in self.touched)}]"
            for entry in entries:
                node = self.id("component", entry.name)
                # Mermaid hides an arrow to the box that it starts in.
                inward = [
                    f"{each.verb} this cluster"
                    for each in self.links[entry.name]
                    if _is_inward(each, cluster)
                ]
                lines = [entry.name, entry.key, *inward]
                yield f"  {node}[{self.label(node, lines, entry.name in self.components)}]"
            if cluster:
                yield "end"

    def arrows(self) -> Iterator[str]:
        for entry in self.environment.components:
            links = [
                each
                for each in self.links[entry.name]
                if not _is_inward(each, entry.runs_on(self.environment))
            ]
            shown = {link.target for link in links} | {entry.runs_on(self.environment)}
            links += [Link("makes", name) for name in entry.provides() if name not in shown]
            for source, verb in dict.fromkeys((link.source, link.verb) for link in links):
                targets = [link.target for link in links if (link.source, link.verb) == (source, verb)]
                start = self.id(entry.name, source) if source else self.id("component", entry.name)
                yield from self._arrows(entry, start, verb, targets)

    def _arrows(self, entry: ComponentConfig, start: str, verb: str, targets: Sequence[str]) -> Iterator[str]:
        ends = [self.id("cluster", name) for name in targets if name in self.hosting]
        bare = [name for name in targets if name not in self.hosting]
        if len(bare) > _MOST_ALIKE:
            noun = "clusters" if self.known.issuperset(bare) else "in all"
            yield from self._node(
                ("many", repr(bare)), [f"{len(bare)} {noun}", abbreviate(bare, 2)], bare, ends
            )
        else:
            for name in bare:
                if name in self.known:
                    yield from self._node(("cluster", name), [f"cluster {name}"], [name], ends)
                else:
                    yield from self._node((entry.name, name), [name], [name], ends)
        for end in ends:
            yield f"{start} -->|{_quoted(verb)}| {end}"

    def _node(
        self, key: tuple[str, str], lines: Sequence[str], names: Collection[str], ends: list[str]
    ) -> Iterator[str]:
        is_new = key not in self.ids
        ends.append(node := self.id(*key))
        if is_new:
            count = len(self.touched.intersection(names))
            word = f"{count} changed" if len(names) > 1 else "changed"
            yield f"{node}([{self.label(node, lines, count > 0, word)}])"

    def removed(self) -> Iterator[str]:
        present = {entry.name for entry in self.environment.components}
        gone = sorted(name for name in self.components - present if not name.startswith("cluster "))
        if gone:
            node = self.id("removed", "")
            yield f"{node}[{self.label(node, [abbreviate(gone, _MOST_ALIKE)], True, 'removed')}]"


def _is_inward(link: Link, home: str) -> bool:
    return link.target == home and not link.source


def _quoted(*lines: str) -> str:
    """Mermaid reads Markdown, HTML and its own syntax in a label, but not in a numbered character."""
    safe = (re.sub(r"[^A-Za-z0-9 ,.()/-]", lambda found: f"#{ord(found[0])};", line[:80]) for line in lines)
    return f'"{"<br>".join(safe)}"'
