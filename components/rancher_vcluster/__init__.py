"""Rancher in a virtual cluster, on Harvester or on any other cluster."""
