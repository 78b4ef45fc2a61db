"""One host: its settings, its objects, and what a change does to the machine."""
