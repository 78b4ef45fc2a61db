"""Uplinks, VLAN networks and load-balancer pools."""
