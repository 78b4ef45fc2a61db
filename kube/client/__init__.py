"""Talks to an API server. It knows nothing of Pulumi."""
