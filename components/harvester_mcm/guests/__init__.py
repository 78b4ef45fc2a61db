"""RKE2 clusters whose nodes are VMs on the Harvester."""
