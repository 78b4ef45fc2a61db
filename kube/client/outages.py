"""Asks many clusters at once whether they answer, so that those that do not cost one short wait in all."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from metalfleet.base.errors import Failure
from metalfleet.kube.client.errors import OutageError

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_SECONDS = 8
_askers = ThreadPoolExecutor(256)


def outage(connect: Callable[[], "Api"]) -> Future[str | None]:
    """Why the cluster does not answer, if it does not. Any other fault is left for whoever uses it to report."""

    def ask() -> str | None:
        try:
            connect().impatient().request("GET", "/version", timeout=_SECONDS)
        except Failure as failure:
            return str(failure) if isinstance(failure, OutageError) else None
        return None

    return _askers.submit(ask)
