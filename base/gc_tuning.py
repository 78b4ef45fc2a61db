"""For processes that are metalfleet's alone."""

import gc


def raise_gc_threshold() -> None:
    """Little here is garbage, and looking for it would take a quarter of a short run's time."""
    gc.set_threshold(200_000)
