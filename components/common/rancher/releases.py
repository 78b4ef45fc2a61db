"""What differs between Rancher's minor versions, from its chart and pkg/features/feature.go."""

from metalfleet.kube.upgrades import numbers

OLDEST = (2, 12)
_KUBERNETES = {(2, 12): (31, 33), (2, 13): (32, 34), (2, 14): (33, 35), (2, 15): (34, 36)}
_FLAGS: dict[tuple[int, ...], list[str]] = {}


def kubernetes_minors(version: str) -> range | None:
    """The Kubernetes 1.x versions that it supports; None for a Rancher newer than this table."""
    major, minor, _ = numbers(version)
    bounds = _KUBERNETES.get((major, minor))
    return range(bounds[0], bounds[1] + 1) if bounds else None


def feature_flags(version: str) -> list[str] | None:
    """The flags that it knows; None for a Rancher newer than this table."""
    return _FLAGS.get(numbers(version)[:2])
