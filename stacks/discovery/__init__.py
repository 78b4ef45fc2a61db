"""Reads clusters that exist, and makes the settings that adopt what is on them."""
