"""Argument parsing and printing. Each command is a module with `arguments` and `run`."""
