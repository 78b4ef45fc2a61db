"""Metal3: Ironic, the Bare Metal Operator, and the hosts that they manage."""
