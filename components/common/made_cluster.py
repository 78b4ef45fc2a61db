"""The handle of a cluster whose machines the stack makes and deletes."""

from metalfleet.kube.resources.cluster import Cluster


class MadeCluster(Cluster):
    """Its import into Rancher is declared under it, so that it does not matter which component declares that."""
