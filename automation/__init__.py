"""Preview, bring up, watch and destroy environments from Python."""

from metalfleet.automation.comparison import compare
from metalfleet.automation.errors import (
    CancelledError,
    DeferredError,
    HaltedError,
    LockedError,
    NoSuchStackError,
    NotReviewedError,
    RefusedError,
    RunFailedError,
    StoppedError,
)
from metalfleet.automation.events import Event
from metalfleet.automation.health import Row, Status
from metalfleet.automation.last_up import LastUp
from metalfleet.automation.many import Outcome, run_all
from metalfleet.automation.models import component
from metalfleet.automation.promotion import Promoted, promote
from metalfleet.automation.stack import Result, Stack
from metalfleet.base.consequence import Consequence, Level
from metalfleet.base.errors import Failure
from metalfleet.components.bare_metal.hosts.overview import HostRow
from metalfleet.review.markdown import markdown
from metalfleet.review.model import Change, Review
from metalfleet.stacks.environment import Environment, InvalidEnvironmentError
from metalfleet.stacks.shared_config import ClusterArgs

__all__ = [
    "CancelledError",
    "Change",
    "ClusterArgs",
    "Consequence",
    "DeferredError",
    "Environment",
    "Event",
    "Failure",
    "HaltedError",
    "HostRow",
    "InvalidEnvironmentError",
    "LastUp",
    "Level",
    "LockedError",
    "NoSuchStackError",
    "NotReviewedError",
    "Outcome",
    "Promoted",
    "RefusedError",
    "Result",
    "Review",
    "Row",
    "RunFailedError",
    "Stack",
    "Status",
    "StoppedError",
    "compare",
    "component",
    "markdown",
    "promote",
    "run_all",
]
