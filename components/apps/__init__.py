"""Charts and manifests on any cluster. Harvester's workloads and OCM's build on it."""
