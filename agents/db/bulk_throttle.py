"""Keeps the transfer of large files from delaying the transactions that a person waits for."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

ACTIVITY_WINDOW_SECONDS = 0.05
DELAY_FACTOR = 2  # times the duration of the previous bulk transaction
MAX_DELAY_SECONDS = 0.05


class BulkThrottle:
    """Runs bulk transactions one at a time and, while other transactions occur, for a third of the time.

    A reply needs the writer and the GIL many times, so its delay is a multiple of any queue for them.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._last_activity_at = -math.inf
        self._next_start_at = -math.inf

    def record_activity(self) -> None:
        self._last_activity_at = time.monotonic()

    @asynccontextmanager
    async def acquire_slot(self) -> AsyncIterator[None]:
        async with self._lock:
            now = time.monotonic()
            if now < self._next_start_at and now - self._last_activity_at < ACTIVITY_WINDOW_SECONDS:
                await asyncio.sleep(self._next_start_at - now)
            started_at = time.monotonic()
            yield
            ended_at = time.monotonic()
            self._next_start_at = ended_at + min(DELAY_FACTOR * (ended_at - started_at), MAX_DELAY_SECONDS)
