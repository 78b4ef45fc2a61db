"""What a preview says of a machine is what real Ironic then does to it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support.real_ironic.hardware import HARDWARE_SCENARIOS
from support.real_ironic.rig import Rig, site
from support.real_ironic.scenarios import SCENARIOS

pytestmark = pytest.mark.long

_ALL = SCENARIOS | HARDWARE_SCENARIOS
_AT_ONCE = 7
"""Ironic is one Python process on SQLite. With many more, its threads only get in each other's way."""


def _play(built, name):
    with closing(Rig(built, name)) as rig:
        try:
            _ALL[name].play(rig)
        except BaseException as error:  # pytest's own failures are no `Exception`.
            error.add_note(rig.report())
            raise


@pytest.fixture(scope="module")
def outcomes(request, sandbox, cluster):
    """Starts all the selected scenarios, since each mostly waits."""
    names = [
        each.callspec.id for each in request.session.items if getattr(each, "module", None) is request.module
    ]
    with site(sandbox, cluster, _AT_ONCE) as built, ThreadPoolExecutor(_AT_ONCE) as players:
        yield {name: players.submit(_play, built, name) for name in names}
        players.shutdown(cancel_futures=True)


@pytest.mark.parametrize("name", _ALL)
def test_the_machine_fares_as_announced(outcomes, name):
    outcomes[name].result()
