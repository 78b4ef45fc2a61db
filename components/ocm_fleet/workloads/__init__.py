"""Manifests that the hub delivers to the spokes that a Placement chooses."""
