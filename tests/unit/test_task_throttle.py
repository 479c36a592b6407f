"""A burst of deliveries for one conversation's tasks is spaced out, and delays nothing else."""

from types import SimpleNamespace

import pytest

from bot.delays import Delays
from bot.delivery.task_throttle import TaskDeliveryThrottle


class RecordingTimer:
    def __init__(self):
        self.delays = Delays(between_task_deliveries=1000)
        self.sleep_durations = []

    async def sleep(self, seconds):
        self.sleep_durations.append(seconds)


async def test_only_later_tasks_of_the_same_conversation_wait():
    throttle = TaskDeliveryThrottle(timer := RecordingTimer())
    for conversation_id, is_task in [("a", True), ("a", True), ("a", False), ("b", True), ("a", True)]:
        await throttle.wait_for_start(SimpleNamespace(conversation_id=conversation_id, is_task=is_task))
    assert timer.sleep_durations == pytest.approx([1000, 2000], rel=0.1)
