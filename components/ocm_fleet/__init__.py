"""An Open Cluster Management hub and its spokes, through fleetconfig-controller."""
