"""Spaces out the starts of firings, so that a burst of them leaves the CPU and Slack's limits to people."""

import asyncio
import time

from agents.api import Database
from bot.delays import CoalescingTimer


class FiringThrottle:
    """Limits starts and not concurrency: a run that waits for its model costs nothing, and may take hours."""

    def __init__(self, database: Database, timer: CoalescingTimer) -> None:
        self._database = database
        self._timer = timer
        self._lock = asyncio.Lock()
        self._next_start_at = 0.0

    async def wait_for_start(self) -> bool:
        """Callers return in order, and preferably between replies. Return False during shutdown."""
        async with self._lock:
            await self._timer.sleep(self._next_start_at - time.monotonic())
            if self._timer.is_skipping:
                return False
            await self._database.reply_priority.yield_to_replies()
            self._next_start_at = time.monotonic() + self._timer.delays.between_firings
            return True
