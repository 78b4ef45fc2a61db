"""The clusters that join the hub."""
