"""App Home stays within Slack's limits on a view."""

from agents.api import Connection, InputRequest, Schedule, Thread
from bot.views import app_home
from bot.views.blocks import DIVIDER
from bot.views.connections import render_home_connections
from bot.views.schedules import render_home_schedules

ITEM_COUNT = 200


def test_every_section_is_shown_when_all_are_full():
    task = Thread(
        id="task",
        conversation_id="conversation",
        channel_id="C1",
        requester_id="U1",
        created_at=0,
        updated_at=0,
        ended_at=0,
        agent_name="worker",
        description="&" * 1000,
    )
    request = InputRequest(
        kind="approval",
        idempotency_key="key",
        text="&" * 1000,
        tool_name="deploy",
        id="request",
        thread_id=task.id,
        conversation_id=task.conversation_id,
        number=1,
        requester_id="U1",
        created_at=0,
        next_timer_at=0,
    )
    schedule = Schedule(
        id="daily",
        channel_id="C1",
        owner_id="U1",
        task="Report",
        cron="0 9 * * *",
        timezone="UTC",
        next_run_at=1,
        created_at=0,
    )
    sections = [
        *app_home.render_requests([(request, task)] * ITEM_COUNT, {}),
        *app_home.render_unfinished_tasks([task] * ITEM_COUNT, {}),
        *render_home_schedules([schedule] * ITEM_COUNT),
        *app_home.render_finished_tasks([task] * app_home.MAX_FINISHED_TASK_COUNT, {}),
        *render_home_connections([Connection("tracker", 0)] * ITEM_COUNT),
    ]

    blocks = app_home.render_home(sections, "A notice")["blocks"]

    assert len(blocks) <= 100
    assert "Mention me in a channel" in blocks[-1]["text"]["text"]
    assert max(len(block["text"]["text"]) for block in blocks if block["type"] == "section") <= 3000


def test_blocks_past_the_limit_are_omitted():
    assert len(app_home.render_home([DIVIDER] * ITEM_COUNT, "")["blocks"]) == 100
