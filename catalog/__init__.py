"""What metalfleet takes from upstream: pinned versions, where they come from, and the programs it runs."""
