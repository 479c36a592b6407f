"""Pauses unattended work while this process computes a reply to a person, since they share one event loop."""

import asyncio
import math
import time
from collections.abc import Sequence

from agents.core.entities import FIRING_ID_INFIX, Thread

ACTIVITY_WINDOW_SECONDS = 0.05  # longer than the gap between a reply's transactions, unless it awaits a model
MAX_DELAY_SECONDS = 0.2


class ReplyPriority:
    """Unattended work pauses at each `end_step`, so a reply waits for a few milliseconds of it."""

    def __init__(self) -> None:
        self._first_activity_at = -math.inf  # of those that follow each other within the window
        self._last_activity_at = -math.inf

    def record_activity(self) -> None:
        now = time.monotonic()
        if now - self._last_activity_at > ACTIVITY_WINDOW_SECONDS:
            self._first_activity_at = now
        self._last_activity_at = now

    async def yield_to_replies(self) -> None:
        """Activity that lasts over `MAX_DELAY_SECONDS` delays nothing further, so it starves no firing."""
        deadline = self._first_activity_at + MAX_DELAY_SECONDS
        while True:
            delay = min(self._last_activity_at + ACTIVITY_WINDOW_SECONDS, deadline) - time.monotonic()
            if delay <= 0:
                return
            await asyncio.sleep(delay)

    async def end_step(self, threads: Sequence[Thread]) -> None:
        """Call this after a transaction that loaded `threads`, and around a model call of theirs."""
        attended_threads = [thread for thread in threads if not _is_background(thread)]
        if any(not thread.is_task for thread in attended_threads):
            self.record_activity()
        elif threads and not attended_threads:
            await self.yield_to_replies()


def _is_background(thread: Thread) -> bool:
    """The conversation of a pending firing has no origin yet."""
    return thread.is_unattended if thread.origin else FIRING_ID_INFIX in thread.id
