from dataclasses import replace
from types import SimpleNamespace

import pytest

from agents.core.entities import Origin, Thread
from agents.db import reply_priority
from agents.db.reply_priority import ACTIVITY_WINDOW_SECONDS, MAX_DELAY_SECONDS, ReplyPriority

CONVERSATION = Thread(
    id="C1:1", conversation_id="C1:1", channel_id="C1", requester_id="U1", created_at=0, updated_at=0
)
TASK = replace(CONVERSATION, id="abcdef")
REMINDER = replace(CONVERSATION, origin=Origin("schedule", "s", "1"))
PENDING_FIRING = replace(CONVERSATION, id="C1:firing:1", conversation_id="C1:firing:1")
FOLLOW_UP = replace(PENDING_FIRING, origin=Origin("schedule", "s", "1", is_attended=True))


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, max_sleep_seconds=1, on_sleep=lambda: None)

    async def advance_clock(seconds):
        clock.now += min(seconds, clock.max_sleep_seconds)
        clock.on_sleep()

    monkeypatch.setattr(reply_priority, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(reply_priority, "asyncio", SimpleNamespace(sleep=advance_clock))
    return clock


@pytest.mark.parametrize(
    ("first", "second", "is_delayed"),
    [
        ([CONVERSATION], [REMINDER], True),
        ([FOLLOW_UP], [PENDING_FIRING], True),
        ([CONVERSATION], [FOLLOW_UP], False),
        ([CONVERSATION], [TASK, REMINDER], False),
        ([CONVERSATION], [], False),
        ([TASK], [REMINDER], False),
        ([REMINDER], [PENDING_FIRING], False),
    ],
)
async def test_only_unattended_work_waits_and_only_for_a_conversation(clock, first, second, is_delayed):
    priority = ReplyPriority()
    await priority.end_step(first)
    await priority.end_step(second)
    assert clock.now == (ACTIVITY_WINDOW_SECONDS if is_delayed else 0)


async def test_constant_activity_delays_unattended_work_only_once(clock):
    priority = ReplyPriority()
    clock.max_sleep_seconds, clock.on_sleep = 0.01, priority.record_activity
    priority.record_activity()
    await priority.yield_to_replies()
    assert clock.now == pytest.approx(MAX_DELAY_SECONDS)
    await priority.yield_to_replies()
    assert clock.now == pytest.approx(MAX_DELAY_SECONDS)
