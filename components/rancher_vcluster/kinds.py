"""The kinds and names that the virtual cluster has on its host."""

from metalfleet.kube.objects import Kind

ADDON = Kind("harvesterhci.io/v1beta1", "Addon")
INGRESS_CLASS = Kind("networking.k8s.io/v1", "IngressClass")
STORAGE_CLASS = Kind("storage.k8s.io/v1", "StorageClass")

RELEASE = "rancher-vcluster"
"""The Helm release on both routes. Harvester also knows the Addon and its namespace by this name."""
JOB_PODS = f"job-name=helm-install-{RELEASE}"
"""Selects the pods in which Harvester runs Helm for the Addon."""
