"""Local control planes, with simulated controllers, to try and test metalfleet against."""
