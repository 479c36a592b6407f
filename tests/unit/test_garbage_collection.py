import gc

from agents.core.metrics import RUNS_ACTIVE
from sidethread.garbage_collection import update_full_threshold


async def test_full_collections_are_rarer_only_while_many_runs_are_active(request):
    thresholds = gc.get_threshold()
    request.addfinalizer(lambda: gc.set_threshold(*thresholds))
    full_thresholds = []
    for run_count_change in (10_000, -10_000):
        RUNS_ACTIVE.labels("tasks").inc(run_count_change)
        await update_full_threshold()
        full_thresholds.append(gc.get_threshold()[2])

    assert full_thresholds == [100, 20]
