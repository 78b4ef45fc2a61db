"""Rancher and what is inside it, managed through the Kubernetes API alone."""
