"""`WorkloadCluster`: an RKE2 cluster whose Cluster API objects live on another cluster."""
