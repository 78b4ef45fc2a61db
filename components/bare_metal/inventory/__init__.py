"""Inventory files: reading each format, checking the hosts in it, and writing our own."""
