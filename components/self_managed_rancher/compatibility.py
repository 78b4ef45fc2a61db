"""Which versions of Rancher, Cluster API and Kubernetes work together."""

from collections.abc import Iterator

from metalfleet.base.model import Problem
from metalfleet.base.versions import numbers
from metalfleet.components.rancher.releases import kubernetes_minors

# The core provider that each Rancher's Turtles pins, from internal/controllers/clusterctl in rancher/turtles.
_CORE = {"2.14.4": "v1.12.7", "2.15.0": "v1.13.3"}
# Where each core provider can run, from docs/book/src/reference/versions.md in Cluster API.
_MANAGES_FROM = {(1, 12): range(31, 36), (1, 13): range(32, 37)}
_OLDEST_RANCHER = (2, 14)


def problems(rancher: str, core: str, kubernetes: str) -> Iterator[Problem]:
    """Versions that are newer than these tables pass."""
    if numbers(rancher) < _OLDEST_RANCHER:
        yield Problem("rancher.version", f"{rancher} has no Cluster API v1beta2; use 2.14 or later")
        return
    for release, pin in _CORE.items():
        other_minor = numbers(release)[:2] == numbers(rancher)[:2] and numbers(core)[:2] != numbers(pin)[:2]
        # Turtles rewrites a version above its pin, and a move needs a target that is at least as new.
        if other_minor or (numbers(rancher) == numbers(release) and numbers(core) > numbers(pin)):
            yield Problem("providers.core.version", f"Rancher {release} runs {pin}, not {core}; set that")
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
