"""An RKE2 cluster as Cluster API objects. `SelfManagedRancher` and `WorkloadCluster` both build on it."""
