"""Containers, guest clusters and tenants on a bare-metal Harvester."""
