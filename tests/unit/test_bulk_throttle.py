import asyncio
from types import SimpleNamespace

from agents.db import bulk_throttle
from agents.db.bulk_throttle import BulkThrottle


async def test_bulk_transactions_never_overlap_and_are_delayed_only_by_other_activity(monkeypatch):
    throttle = BulkThrottle()
    now, events = 0, []

    async def record_sleep(seconds):
        events.append(round(seconds, 3))

    async def run_transaction():
        nonlocal now
        async with throttle.acquire_slot():
            events.append("start")
            await asyncio.sleep(0)
            now += 0.01
            events.append("end")

    monkeypatch.setattr(bulk_throttle, "time", SimpleNamespace(monotonic=lambda: now))
    monkeypatch.setattr(bulk_throttle, "asyncio", SimpleNamespace(sleep=record_sleep))
    await asyncio.gather(run_transaction(), run_transaction())
    throttle.record_activity()
    await run_transaction()
    assert events == ["start", "end", "start", "end", 0.02, "start", "end"]
