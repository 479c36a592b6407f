"""The delays by which the bot merges changes and orders events, and a timer that shutdown can skip."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Delays:
    """In seconds."""

    # A status change comes with an answer or the start of a run, and those get the CPU first.
    before_edits: float = 0.1
    # An answer that arrives sooner than this needs no agent status.
    before_agent_status: float = 0.3
    # A turn that only reports a task's result has nobody waiting for it. The next poll then sets its status.
    before_report_status: float = 2.0
    # A conversation's tasks can change at once. Each delivery takes a few milliseconds of CPU time.
    between_task_deliveries: float = 0.02
    # Changes to one message within this interval become one edit.
    between_message_edits: float = 1.0
    # Progress then uses at most 30 of the workspace's 50 edits a minute.
    between_progress_edits: float = 2.0
    between_card_progress_edits: float = 3.0
    # A user's App Home then takes at most 20 of the workspace's 100 updates a minute.
    between_home_updates: float = 3.0
    # Slack allows a workspace several hundred posts a minute, and replies need some of them.
    between_firings: float = 0.2
    # A message that takes longer to arrive may have been preceded by its own replies.
    late_event_threshold: float = 1.5


DEFAULT_DELAYS = Delays()


class CoalescingTimer:
    """Waits for more changes to merge. After `skip_delays`, nothing waits."""

    def __init__(self, delays: Delays) -> None:
        self.delays = delays
        self._shutdown_started = asyncio.Event()

    @property
    def is_skipping(self) -> bool:
        return self._shutdown_started.is_set()

    def skip_delays(self) -> None:
        self._shutdown_started.set()

    async def sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._shutdown_started.wait()
