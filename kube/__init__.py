"""How anything reaches a cluster."""
