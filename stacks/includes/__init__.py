"""`metalfleet:include`: shared files that lie under a stack's own settings."""
