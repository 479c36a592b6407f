"""Configures the garbage collector, whose pauses stop every run in the process."""

import gc

from agents.core.metrics import RUNS_ACTIVE

THRESHOLD_UPDATE_INTERVAL_SECONDS = 5
_YOUNG_THRESHOLDS = (20_000, 20)
_MIN_FULL_THRESHOLD = 20
# One unit of the full threshold is the objects of about 400 runs, so starting runs never reaches it.
_RUNS_PER_FULL_THRESHOLD_UNIT = 100


def enable_collection() -> None:
    gc.freeze()  # what was loaded at the start stays, so no collection need walk it again
    gc.set_threshold(*_YOUNG_THRESHOLDS, _MIN_FULL_THRESHOLD)
    gc.enable()


async def update_full_threshold() -> None:
    """A full collection takes time in proportion to the active runs, so make it rarer in that proportion."""
    run_count = sum(int(sample.value) for metric in RUNS_ACTIVE.collect() for sample in metric.samples)
    gc.set_threshold(*_YOUNG_THRESHOLDS, max(_MIN_FULL_THRESHOLD, run_count // _RUNS_PER_FULL_THRESHOLD_UNIT))
