"""The `rollout` of any component whose members are taken out of service to be changed."""

from collections.abc import Callable, Iterator, Mapping
from typing import Annotated

from pydantic import PositiveInt

from metalfleet.base.model import Model, Problem, nearest
from metalfleet.components.common.fields import matching
from metalfleet.kube.apply.waves import RolloutPolicy

MaxUnavailable = (
    PositiveInt | Annotated[str, matching(r"(100|[1-9]\d?)%", "a count, or a percentage such as 20%")]
)


class RolloutArgs(Model):
    """How many members a change takes out of service at a time. See [rollouts](rollouts.md)."""

    max_unavailable: MaxUnavailable | None = None
    """A count or a percentage, with those that are down already. Unset, one goes first and then a tenth at a time."""
    by: str | None = None
    """The key of a label, such as `rack`. A wave then has members with one value of it."""
    stop_after_failures: PositiveInt = 1
    """No further wave starts once this many members have failed."""
    down: tuple[str, ...] = ()
    """Members that are known to be down. While they are, they do not count and are not waited for."""

    def misfits(self, labels: Mapping[str, Mapping[str, str]]) -> Iterator[Problem]:
        """:param labels: Those of every member, by its name."""
        for index, name in enumerate(self.down):
            if name not in labels:
                yield Problem(f"rollout.down[{index}]", f"there is no {name}; {nearest(name, labels)}")
        if self.by and labels and self.by not in (keys := {key for each in labels.values() for key in each}):
            yield Problem("rollout.by", f"nothing has the label {self.by}; {nearest(self.by, sorted(keys))}")

    def policy(self, key_of: Callable[[str], str] = str) -> RolloutPolicy:
        """:param key_of: Gives a member's key in its set, from its name."""
        given = self.model_dump(exclude_defaults=True, exclude={"down"}, by_alias=False)
        return RolloutPolicy(**given | ({"down": [*map(key_of, self.down)]} if self.down else {}))
