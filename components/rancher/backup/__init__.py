"""Backups of a Rancher that metalfleet installs, and restores from them."""
