"""What can go wrong. Each is a `Failure`, whose message holds no secret."""

from collections.abc import Mapping, Sequence
from typing import Any

from metalfleet.base.consequence import Consequence, lines
from metalfleet.base.errors import Failure
from metalfleet.review.model import Review


class RunFailedError(Failure):
    """Pulumi, the program or a cluster reported an error. An `up` may have done part of its work."""


class NoSuchStackError(RunFailedError):
    """The backend has no stack of that name."""


class LockedError(RunFailedError):
    """Another run holds the stack, or was killed while it did."""


class DeferredError(RunFailedError):
    """Everything was applied but what needs these sites. A later `up` catches up."""

    def __init__(self, stack: str, sites: Mapping[str, str], outputs: Mapping[str, Any]) -> None:
        title = f"{stack}: the rest is applied, but changes wait for these sites; run `up` again once they are back"
        super().__init__("\n".join([title, *(f"  {site} {why}" for site, why in sites.items())]))
        self.sites, self.outputs = sites, outputs


class CancelledError(Failure):
    """The run ended on request. The next `up` finishes the job."""


class HaltedError(Failure):
    """The preview showed a reason not to go on, and nothing was changed."""

    def __init__(self, reason: str, review: Review, consequences: Sequence[Consequence]) -> None:
        super().__init__(
            "\n".join([f"{review.stack}: nothing was changed, as {reason}", *lines(consequences)])
        )
        self.review = review
        self.consequences = tuple(consequences)


class RefusedError(HaltedError):
    """A component refuses the change."""


class StoppedError(HaltedError):
    """A consequence reaches the level at which the caller asked to stop."""


class NotReviewedError(HaltedError):
    """The consequences are not those that were reviewed."""
