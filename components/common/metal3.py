"""What `BareMetalOperator` and a pivot both know of Metal3."""

from metalfleet.base.consequence import Consequence, Level
from metalfleet.kube.objects import Kind, Object, dig

HOST = Kind("metal3.io/v1alpha1", "BareMetalHost")
IRONIC = Kind("ironic.metal3.io/v1alpha1", "Ironic")
PAUSED = "baremetalhost.metal3.io/paused"
STATUS = "baremetalhost.metal3.io/status"
"""Annotation: a host's status, for the operator to restore after a move."""
IRONIC_ELSEWHERE = "metalfleet.io/ironic-elsewhere"
"""Annotation on Ironic's namespace while a teardown moves the hosts out."""
MAINTENANCE = "metalfleet.io/maintenance"
"""Annotation on a Machine whose host is in maintenance: the host's name."""

FAILURE_DOMAIN = "infrastructure.cluster.x-k8s.io/failure-domain"
"""Label on a host: the rack by which the Metal3 provider spreads a control plane."""

CLUSTERCTL = "clusterctl.cluster.x-k8s.io"
MOVE = f"{CLUSTERCTL}/move"
"""Label: `clusterctl move` takes the object although no Cluster owns it."""
MOVE_HIERARCHY = f"{CLUSTERCTL}/move-hierarchy"


def phase(host: Object | None) -> str:
    return str(dig(host, "status", "provisioning", "state") or "new")


def may_be_taken(host: str, *, is_cleaned: bool, is_first: bool = False) -> Consequence:
    """For a host that Cluster API is free to claim."""
    when = "may be taken as a node, now or in a later rollout" if is_first else "may now be taken as a node"
    wipe = " and wipes the partition table of every disk" if is_cleaned else ""
    return Consequence(Level.DESTRUCTIVE, f"{when}, which overwrites its root disk{wipe}", host)
