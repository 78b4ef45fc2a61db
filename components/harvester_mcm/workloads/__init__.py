"""Containers on the Harvester hosts."""
