"""For processes that are metalfleet's alone."""

import gc


def collect_rarely() -> None:
    """Little here is garbage, and looking for it would take a quarter of a short run's time."""
    gc.set_threshold(200_000)
