"""A Rancher cluster that manages itself, by Cluster API bootstrap and pivot."""
