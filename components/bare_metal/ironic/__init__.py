"""The Ironic that metalfleet installs."""
