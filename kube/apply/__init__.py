"""Judges, writes and removes sets of objects. It knows nothing of Pulumi."""
