"""Which versions of Rancher, Cluster API and Kubernetes work together."""

from collections.abc import Iterator, Mapping

from metalfleet.base.model import Problem
from metalfleet.base.versions import numbers
from metalfleet.components.rancher.releases import kubernetes_minors

# The one core provider that each Rancher's Turtles can install, from the chart's core-provider-configmap.yaml.
_CORE = {
    **dict.fromkeys([(2, 14, 0), (2, 14, 1)], "v1.12.2"),
    **dict.fromkeys([(2, 14, 2), (2, 14, 3), (2, 14, 4)], "v1.12.7"),
    (2, 15, 0): "v1.13.3",
}
# Where each core provider can run and what it can manage, from docs/book/src/reference/versions.md in Cluster API.
_MANAGES_FROM = {(1, 12): range(31, 36), (1, 13): range(32, 37)}
_MANAGES = {(1, 12): range(29, 37), (1, 13): range(30, 37)}
_OLDEST_RANCHER = (2, 14)


def core_problems(rancher: str, core: str) -> Iterator[Problem]:
    """A core provider that this Rancher's Turtles cannot install."""
    release = numbers(rancher)
    earlier = [pin for known, pin in _CORE.items() if known[:2] == release[:2] and known < release]
    if pin := _CORE.get(release):
        if pin != core:
            yield Problem("providers.core.version", f"Rancher {rancher} runs {pin}, not {core}; set that")
    elif earlier and ((now := numbers(core)) < (least := numbers(earlier[-1])) or now[:2] != least[:2]):
        reason = f"Rancher {rancher} runs {earlier[-1]} or a later patch of it, not {core}; set that"
        yield Problem("providers.core.version", reason)


def problems(rancher: str, core: str, kubernetes: str) -> Iterator[Problem]:
    """For the cluster that they run on. Versions that are newer than these tables pass."""
    if numbers(rancher) < _OLDEST_RANCHER:
        yield Problem("rancher.version", f"{rancher} has no Cluster API v1beta2; use 2.14 or later")
    else:
        yield from _unsupported("runs on", rancher, core, _MANAGES_FROM, kubernetes)


def workload_problems(rancher: str, kubernetes: str) -> Iterator[Problem]:
    """For a cluster that they manage."""
    if not any(release := numbers(rancher)):
        return
    if release < _OLDEST_RANCHER:
        yield Problem(
            "manager", f"its Rancher {rancher} has no Cluster API v1beta2; upgrade it to 2.14 or later"
        )
    else:
        core = next((pin for known, pin in _CORE.items() if known[:2] == release[:2]), "")
        yield from _unsupported("manages", rancher, _CORE.get(release, core), _MANAGES, kubernetes)


def _unsupported(
    verb: str, rancher: str, core: str, table: Mapping[tuple[int, int], range], kubernetes: str
) -> Iterator[Problem]:
    supporters = {
        f"Rancher {rancher}": kubernetes_minors(rancher),
        f"Cluster API {core}": table.get(numbers(core)[:2]),
    }
    for name, minors in supporters.items():
        if minors and numbers(kubernetes)[1] not in minors:
            on = "on " * verb.endswith("on")
            yield Problem(
                "kubernetesVersion",
                f"{name} {verb} Kubernetes 1.{minors[0]} to 1.{minors[-1]}, not {on}{kubernetes}",
            )
