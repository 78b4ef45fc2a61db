"""What the client raises and waits look for."""

from metalfleet.base.errors import Failure


class OutageError(Failure):
    """The API server cannot be asked just now. That tells nothing of the cluster, so a wait goes on."""
