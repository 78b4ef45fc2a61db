"""What a preview says of a machine is what real Ironic then does to it."""

import threading
from concurrent.futures import Future

import pytest

from support.real_ironic.rig import Rig, site
from support.real_ironic.scenarios import SCENARIOS

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def outcomes(request, sandbox, cluster):
    """Plays all the selected scenarios at once, since each mostly waits."""
    names = [each.callspec.id for each in request.session.items if each.module is request.module]
    results = {name: Future() for name in names}

    def play(name, rig):
        try:
            results[name].set_result(SCENARIOS[name].play(rig))
        except BaseException as error:  # pytest's own failures are no `Exception`.
            error.add_note(rig.report())
            results[name].set_exception(error)

    with site(sandbox, cluster, len(names)) as built:
        for name in names:
            threading.Thread(target=play, args=(name, Rig(built, name)), daemon=True).start()
        yield results


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_machine_fares_as_announced(outcomes, name):
    outcomes[name].result()
