"""What differs between Rancher's minor versions, from its chart and pkg/features/feature.go."""

from metalfleet.base.versions import numbers

OLDEST = (2, 12)
_KUBERNETES = {(2, 12): (31, 33), (2, 13): (32, 34), (2, 14): (33, 35), (2, 15): (34, 36)}
PASSES_ON_LOGIN = (2, 15)
"""From here on its hook Jobs, system charts and agents get the registry's login."""
NEWEST_PATCH = {(2, 12): "2.12.12", (2, 13): "2.13.8", (2, 14): "2.14.4"}
_FLAGS = {
    "2.12": """aggregated-roletemplates auth clean-stale-secrets cluster-agent-scheduling-customization
        continuous-delivery fleet harvester harvester-baremetal-container-workload istio-virtual-service-ui
        legacy managed-system-upgrade-controller multi-cluster-management multi-cluster-management-agent
        oidc-provider provisioningprebootstrap provisioningv2 provisioningv2-fleet-workspace-back-population
        rke2 token-hashing ui-sql-cache uiextension unsupported-storage-drivers
        v2prov-etcd-snapshot-backpopulate embedded-cluster-api ext-kubeconfigs ext-tokens
        rancher-scc-registration-extension rke1-custom-node-cleanup rke1-ui""",
    "2.13": "cluster-autoscaling turtles -ext-kubeconfigs -ext-tokens",
    "2.13.8": "crt-token-ttl-rotation",
    "2.14": """consistent-hashing-cluster-ownership scim v3-public -cluster-autoscaling -crt-token-ttl-rotation
        -embedded-cluster-api -rancher-scc-registration-extension""",
    "2.14.4": "crt-token-ttl-rotation",
    "2.15": """cluster-shell hide-local-auth-provider imported-day-2-ops node-shell pod-shell
        -rke1-custom-node-cleanup -rke1-ui""",
}
"""The feature flags that each release added, and with `-` those that it dropped."""


def kubernetes_minors(version: str) -> range | None:
    """The Kubernetes 1.x versions that it supports; None for a Rancher newer than this table."""
    major, minor, _ = numbers(version)
    bounds = _KUBERNETES.get((major, minor))
    return range(bounds[0], bounds[1] + 1) if bounds else None


def feature_flags(version: str) -> list[str] | None:
    """The flags that it knows; None for a Rancher newer than this table."""
    if kubernetes_minors(version) is None:
        return None
    flags: set[str] = set()
    for release, changes in _FLAGS.items():
        for word in changes.split() if numbers(release) <= numbers(version) else ():
            flags = flags - {word[1:]} if word.startswith("-") else flags | {word}
    return sorted(flags)
