"""Which versions of Rancher, Cluster API and Kubernetes work together."""

from collections.abc import Iterator

from metalfleet.base.model import Problem
from metalfleet.base.versions import numbers
from metalfleet.components.rancher.releases import kubernetes_minors

# The one core provider that each Rancher's Turtles can install, from the chart's core-provider-configmap.yaml.
_CORE = {
    **dict.fromkeys([(2, 14, 0), (2, 14, 1)], "v1.12.2"),
    **dict.fromkeys([(2, 14, 2), (2, 14, 3), (2, 14, 4)], "v1.12.7"),
    (2, 15, 0): "v1.13.3",
}
# Where each core provider can run, from docs/book/src/reference/versions.md in Cluster API.
_MANAGES_FROM = {(1, 12): range(31, 36), (1, 13): range(32, 37)}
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
    """Versions that are newer than these tables pass."""
    if numbers(rancher) < _OLDEST_RANCHER:
        yield Problem("rancher.version", f"{rancher} has no Cluster API v1beta2; use 2.14 or later")
        return
    supporters = {
        f"Rancher {rancher}": kubernetes_minors(rancher),
        f"Cluster API {core}": _MANAGES_FROM.get((numbers(core)[0], numbers(core)[1])),
    }
    for name, minors in supporters.items():
        if minors and numbers(kubernetes)[1] not in minors:
            yield Problem(
                "kubernetesVersion",
                f"{name} runs on Kubernetes 1.{minors[0]} to 1.{minors[-1]}, not on {kubernetes}",
            )
