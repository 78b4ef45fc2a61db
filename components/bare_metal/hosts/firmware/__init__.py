"""BIOS settings and firmware updates."""
