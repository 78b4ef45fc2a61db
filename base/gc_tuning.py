"""For a process that is metalfleet's alone, or a caller that puts the threshold back."""

import gc


def raise_gc_threshold() -> None:
    """Little here is garbage, and looking for it would take a quarter of a short run's time."""
    gc.set_threshold(200_000)
