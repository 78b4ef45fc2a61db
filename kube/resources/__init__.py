"""The Pulumi resources through which a program reaches a cluster, and their providers."""
