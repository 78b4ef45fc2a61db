"""A module for each upstream system, with its stand-ins and simulated controllers."""
