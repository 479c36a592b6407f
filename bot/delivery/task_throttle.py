"""Spaces out the deliveries for one conversation's tasks, so that a burst of them delays no other reply."""

import time

from cachetools import TTLCache

from agents.api import Thread
from bot.delays import CoalescingTimer


class TaskDeliveryThrottle:
    """Limits starts and not concurrency, so a delivery that hangs blocks no other."""

    def __init__(self, timer: CoalescingTimer) -> None:
        self._timer = timer
        self._next_start_times: TTLCache[str, float] = TTLCache(10_000, ttl=60)  # by conversation id

    async def wait_for_start(self, thread: Thread) -> None:
        """Return at once if `thread` is a conversation."""
        if not thread.is_task:
            return
        now = time.monotonic()
        start_at = max(self._next_start_times.get(thread.conversation_id, 0), now)
        self._next_start_times[thread.conversation_id] = start_at + self._timer.delays.between_task_deliveries
        if start_at > now:
            await self._timer.sleep(start_at - now)
