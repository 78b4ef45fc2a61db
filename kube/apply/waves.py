"""Which members a rollout takes out of service next. It knows nothing of clusters."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from types import MappingProxyType

from metalfleet.kube.lifecycle import Settings


class RolloutPolicy(Settings):
    max_unavailable: int | str | None = None
    """A count or a percentage. None is one member first, and then a tenth."""
    by: str | None = None
    stop_after_failures: int = 1
    down: list[str] = []
    """The members that count for nothing while they do not work."""
    drain_timeout_seconds: int = 300

    def limit(self, size: int) -> int:
        """How many of that many members may be out of service at once."""
        given = self.max_unavailable or "10%"
        return max(1, size * int(given.removesuffix("%")) // 100) if isinstance(given, str) else given


class Waves:
    """Deals members out in waves.

    :param groups: By member of the whole fleet, its value of the label `by`.
    :param begun: Those that an earlier run has started on. They go before the others.
    :param apart: Members with the same value here never share a wave, unless they are down already.
    """

    def __init__(
        self,
        policy: RolloutPolicy,
        groups: Mapping[str, str],
        todo: Collection[str],
        begun: Collection[str] = (),
        apart: Mapping[str, str] = MappingProxyType({}),
    ) -> None:
        self.limit, self._groups, self._apart = policy.limit(len(groups)), groups, apart
        self.left = dict.fromkeys(sorted(todo, key=lambda key: (key not in begun, groups[key], key)))
        self._size = self.limit if policy.max_unavailable else 1

    def take(self, down: Collection[str]) -> list[str]:
        """The next wave; empty if those that are down leave no room for one.

        Members that are down go first: changing them takes nothing out of service, and may mend them.
        """
        mended = sorted((key for key in down if key in self.left), key=lambda key: (self._groups[key], key))
        size = self._size if mended else min(self._size, self.limit - len(down))
        wave, taken = list[str](), set[str]()
        for key in mended or self.left:
            if len(wave) >= size or (wave and self._groups[key] != self._groups[wave[0]]):
                break
            if mended or key not in self._apart:
                wave.append(key)
            elif self._apart[key] not in taken:
                wave.append(key)
                taken.add(self._apart[key])
        for key in wave:
            del self.left[key]
        self._size = self.limit
        return wave

    def if_all_goes_well(self, down: Collection[str]) -> Iterator[Sequence[str]]:
        """Every wave. Whatever is then `left` has no room."""
        down = {*down}
        while wave := self.take(down):
            down -= {*wave}
            yield wave
