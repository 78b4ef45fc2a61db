"""The files for Harvester's installer."""
