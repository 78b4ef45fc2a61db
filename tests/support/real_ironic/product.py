"""Runs a `DirectStack` in another process, so that several can be in the middle of an `up`."""

import io
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr

from metalfleet.base.consequence import lines
from metalfleet.base.errors import Failure
from metalfleet.kube.resources.removal import require_removable


def pool(size):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["metalfleet.stacks.builder", "metalfleet.stacks.mock_run", "metalfleet.sandbox.sandbox"]
    )
    return ProcessPoolExecutor(size, context)


def run(workers, stack, config, *, preview):
    """The lines that it printed. With no `config` it is a `destroy`."""
    stack.state, printed, failure = workers.submit(_run, stack, config, preview).result()
    if failure:
        raise Failure(failure)
    return printed


def _run(stack, config, preview):
    with redirect_stderr(io.StringIO()) as printed:
        try:
            if config:
                stack.up(config, preview=preview)
            elif preview:
                print(*lines(require_removable(stack.saved(), [], applied=False)), sep="\n", file=printed)
            else:
                stack.destroy()
        except Failure as failure:
            return stack.state, [], str(failure)
    return stack.state, printed.getvalue().splitlines(), None
