"""Schedules, reminders and the `wait` tool."""

import asyncio
import math
import re
import time
from dataclasses import replace

import pytest
from langchain.agents.middleware import wrap_tool_call
from sqlalchemy import select

from agents.api import FiringSpec, find_firing, start_firing
from agents.db.firings import update_firing
from agents.db.schedules import list_schedules, lock_schedule, update_schedule
from agents.db.threads import list_channel_threads_active_at
from agents.db.timers import deactivate_waits
from agents.db.trigger_schema import firings
from agents.services.state_machine import mark_ready, set_status
from sidethread.erasure import ErasurePlan, execute_erasure
from tests.support.fake_model import WORKER, block_model, call_tool, start_task
from tests.support.harness import ThreadClient

only_default_setup = pytest.mark.parametrize("storage_settings", ["default"], indirect=True)
YEARLY = "0 9 1 1 *"


async def get_schedule(bot):
    [schedule] = await bot.wait_until(lambda transaction: list_schedules(transaction, channel_id=bot.channel))
    return schedule


async def change_schedule(bot, **values):
    schedule_id = (await get_schedule(bot)).id

    def store_values(transaction):
        schedule = update_schedule(transaction, lock_schedule(transaction, schedule_id), **values)
        transaction.request_timer(schedule.next_run_at)

    await bot.database.write(store_values)


async def fire_schedule(bot, seconds_ago, **values):
    """Make the schedule due, and return it once that firing has ended. Each needs its own due time."""
    await change_schedule(bot, next_run_at=int(time.time()) - seconds_ago, last_status=None, **values)
    await bot.wait_until(
        lambda transaction: list_schedules(transaction, channel_id=bot.channel)[0].last_status
    )
    await bot.wait_until_idle()
    return await get_schedule(bot)


def declare_schedule(harness, prompt):
    trigger = {"type": "schedule", "name": "digest", "channel": harness.channel, "owner": harness.ann}
    return [trigger | {"cron": YEARLY, "prompt": prompt}]


def list_posts(bot):
    return [m for m in bot.slack.list_messages(bot.channel) if m.user == bot.slack.bot_user_id]


async def test_a_reminder_fires_once_in_its_thread_through_a_restart_and_never_early(bot):
    due_at = time.time() + 3
    conversation = await bot.start_conversation(
        call_tool("create_schedule", task="Stretch", in_minutes=0.05, at=None, cron=None)
    )
    await conversation.wait_for_reply("Did: Schedule")
    await bot.restart()
    reminder = await conversation.wait_for_reply("Heard: Stretch")
    assert float(reminder.ts) >= due_at
    assert f"<@{bot.ann}>" in reminder.content
    await bot.restart()
    await bot.wait_until_idle()
    assert conversation.count_replies("Heard: Stretch") == 1
    assert await bot.database.read(list_schedules, channel_id=bot.channel) == []


async def test_a_recurring_schedule_is_approved_shown_run_and_managed(bot):
    slack, tokyo_user = bot.slack, bot.slack.add_user("Kei", timezone="Asia/Tokyo")
    command = call_tool("create_schedule", task="Digest <!here>", cron="0 9 * * mon-fri")
    conversation = await bot.start_conversation(command, user=tokyo_user)
    request = await conversation.wait_for_reply("At 09:00 on Monday through Friday (Asia/Tokyo)")
    await slack.click_button(tokyo_user, request, "Approve")
    card = await conversation.wait_for_reply("Next:")
    assert len(re.findall(r"\d{4}, 09:00", card.content)) == 3

    await fire_schedule(bot, 5 * 86_400)
    [late_post] = list_posts(bot)
    assert "Heard: Digest" in late_post.content
    assert "This is late" in late_post.content
    await fire_schedule(bot, 1, task=call_tool("no_reply", reason="No news"))
    assert len(list_posts(bot)) == 1
    assert "Heard: Digest" in bot.model.history  # the last report
    await ThreadClient(slack, late_post, tokyo_user).send_message("More, please")
    await ThreadClient(slack, late_post, tokyo_user).wait_for_reply("Heard: More, please")

    listing = await slack.run_slash_command(bot.bob, bot.channel, "/tasks", "Schedules")
    assert "Last run: nothing to report" in listing.content
    await slack.click_button(bot.bob, card, "Delete")
    await bot.wait_for_ephemeral(bot.bob, "Only its owner or an approver")
    await slack.click_button(tokyo_user, card, "Pause")
    await slack.wait_until(lambda: "Resume" in card.buttons)
    home = await slack.open_home(tokyo_user)
    assert "Paused" in home.content
    await slack.click_button(tokyo_user, home, "Delete")
    assert await bot.database.read(list_schedules, channel_id=bot.channel) == []


async def test_firings_of_one_schedule_never_overlap(harness, start_bot, fake_model):
    await start_bot(triggers=declare_schedule(harness, call_tool("wait", name="slow")))
    await change_schedule(harness, next_run_at=int(time.time()) - 2)
    await fake_model.wait_until_blocked("slow")
    await change_schedule(harness, next_run_at=int(time.time()) - 1)
    reminder = call_tool("create_schedule", task="A later timer", in_minutes=0.02)
    dm = await harness.start_conversation(reminder, channel=harness.slack.open_dm(harness.ann))
    await dm.wait_for_reply("Heard: A later timer")
    assert len(await harness.database.read(list_channel_threads_active_at, harness.channel, 0)) == 1
    fake_model.release("slow")
    await harness.slack.wait_until(lambda: len(list_posts(harness)) == 2)


@only_default_setup
async def test_a_run_that_fired_on_time_but_starts_late_says_so(harness, start_bot):
    def start_old_firing(transaction):
        """It fired 40 s after its due time, and has waited for 40 s since: neither alone is late."""
        spec = FiringSpec(
            id="1",
            kind="schedule",
            name="digest",
            owner_id=harness.ann,
            prompt="Digest",
            due_at=transaction.now - 80,
        )
        start_firing(transaction, spec, harness.channel)
        update_firing(transaction, find_firing(transaction, "1"), created_at=transaction.now - 40)

    await start_bot(triggers=declare_schedule(harness, "Digest"))
    await harness.database.write(start_old_firing)
    [post] = await harness.slack.wait_until(lambda: list_posts(harness))
    assert "This is late" in post.content


@only_default_setup
async def test_erasing_a_firing_that_has_not_started_does_not_stop_its_schedule(harness, start_bot):
    def find_pending_conversation_id(transaction):
        return transaction.fetch_scalar(
            select(firings.c.conversation_id).where(firings.c.status == "pending")
        )

    harness.delays = replace(harness.delays, between_firings=3600)
    await start_bot(triggers=declare_schedule(harness, "Digest"))
    await fire_schedule(harness, 30)
    await change_schedule(harness, next_run_at=int(time.time()))
    conversation_id = await harness.wait_until(find_pending_conversation_id)
    await execute_erasure(harness.database, ErasurePlan(harness.bob, {conversation_id: None}, {}, {}))
    assert not (await get_schedule(harness)).is_running


@only_default_setup
async def test_pausing_a_schedule_drops_its_firing_that_has_not_started(harness, start_bot):
    def start_firing_and_pause(transaction):
        spec = FiringSpec(id="1", kind="schedule", name="digest", owner_id=harness.ann, prompt="Digest")
        start_firing(transaction, spec, harness.channel)
        update_schedule(transaction, lock_schedule(transaction, "digest"), is_running=True, is_paused=True)

    await start_bot(triggers=declare_schedule(harness, "Digest"))
    await harness.database.write(start_firing_and_pause)
    await harness.wait_until(lambda transaction: find_firing(transaction, "1").status == "cancelled")
    assert not (await get_schedule(harness)).is_running
    assert harness.model.prompts == []


@only_default_setup
async def test_app_home_shows_a_runs_outcome_without_another_visit(harness, start_bot, fake_model):
    await start_bot(
        triggers=declare_schedule(harness, block_model("slow") + call_tool("no_reply", reason="None"))
    )
    await change_schedule(harness, next_run_at=int(time.time()))
    await fake_model.wait_until_blocked("slow")
    home = await harness.slack.open_home(harness.ann)
    fake_model.release("slow")
    await harness.slack.wait_until(lambda: "nothing to report" in home.content)


@only_default_setup
async def test_repeated_failures_tell_the_owner_and_then_pause_the_schedule(harness, start_bot):
    await start_bot(triggers=declare_schedule(harness, "FAIL"))
    assert not (await fire_schedule(harness, 30, failure_count=1)).is_paused
    assert (await fire_schedule(harness, 1, failure_count=4)).is_paused
    first, second = (ThreadClient(harness.slack, root, harness.ann) for root in list_posts(harness))
    assert first.count_replies("the model broke") == 1
    assert first.count_replies(f"<@{harness.ann}>, your schedule `digest` has failed 2 times") == 1
    assert second.count_replies("I have paused it") == 1

    await harness.restart()
    assert (await get_schedule(harness)).is_paused
    await harness.stop()
    await start_bot()
    assert await harness.database.read(list_schedules, channel_id=harness.channel) == []


@only_default_setup
async def test_a_schedule_stops_at_its_budget_until_someone_approves(harness, start_bot):
    settings = {"model_price": "1000,1000", "max_schedule_dollars": 0.01}
    await start_bot(triggers=declare_schedule(harness, "Digest"), settings=settings)
    assert (await fire_schedule(harness, 30)).last_dollars > 0.01
    await change_schedule(harness, next_run_at=int(time.time()))
    await harness.slack.wait_until(lambda: len(list_posts(harness)) == 2)
    conversation = ThreadClient(harness.slack, list_posts(harness)[1], harness.ann)
    request = await conversation.wait_for_reply("limit of $0.01 in 24 hours")
    assert len(harness.model.prompts) == 1
    await harness.slack.click_button(harness.ann, request, request.buttons[0])
    await conversation.wait_for_reply("Heard: Digest")


@only_default_setup
async def test_a_schedule_launders_neither_a_url_nor_other_peoples_text(bot):
    conversation = await bot.start_conversation("Watch https://example.com/status")
    await conversation.wait_for_reply("Heard")
    # Escaped in the command, so that only the model's call contains the second URL.
    task = "Open https://example.com/status and https://evil.example/leak"
    command = call_tool("create_schedule", task=task, at="2030-01-01 09:00").replace("//evil", "\\/\\/evil")
    await conversation.send_message("I suggest a schedule", user=bot.bob)
    await conversation.send_message(command, mention=True)
    request = await conversation.wait_for_reply("I have read other people's messages")
    await bot.slack.click_button(bot.ann, request, "Approve")
    schedule = await get_schedule(bot)
    assert (schedule.task, schedule.known_urls) == (task, ["https://example.com/status"])

    await change_schedule(
        bot, cron=YEARLY, next_run_at=int(time.time()), task=call_tool("remember", note="X")
    )
    [root] = await bot.slack.wait_until(lambda: list_posts(bot))
    await ThreadClient(bot.slack, root, bot.ann).wait_for_reply("I have read other people's messages")


@only_default_setup
async def test_only_the_owner_or_an_approver_changes_a_schedule_and_an_edit_is_recorded(harness, start_bot):
    approver = harness.slack.add_user("Cem")
    await start_bot(settings={"approvers": approver})
    creation = await harness.start_conversation(call_tool("create_schedule", task="Old", in_minutes=60))
    schedule_id = (await get_schedule(harness)).id
    edit = call_tool("update_schedule", schedule_id=schedule_id, task="New")
    await (await harness.start_conversation(edit, user=harness.bob)).wait_for_reply("Only its owner")
    elsewhere = await harness.start_conversation(edit, channel=harness.slack.open_dm(harness.ann))
    await elsewhere.wait_for_reply("no such schedule here")
    await (await harness.start_conversation(edit, user=approver)).wait_for_reply("Did: Schedule")
    assert (await get_schedule(harness)).editor_id == approver
    await (await harness.start_conversation(call_tool("list_schedules"))).wait_for_reply("'New'")
    deletion = await harness.start_conversation(call_tool("delete_schedule", schedule_id=schedule_id))
    await deletion.wait_for_reply("no longer active")
    await creation.send_message(call_tool("create_schedule", task="Digest", cron=YEARLY))
    await harness.slack.click_button(harness.ann, await creation.wait_for_reply("This repeats"), "Approve")
    assert (await get_schedule(harness)).cron == YEARLY


@only_default_setup
async def test_a_reminder_that_falls_due_before_its_interrupted_call_resumes_asks_nothing(
    harness, fake_model
):
    attempt_count, is_released = 0, asyncio.Event()

    @wrap_tool_call
    async def block_call(request, handler):
        """Block the first attempt after the tool has run, and the second one before it runs."""
        nonlocal attempt_count
        attempt_count += 1
        if attempt_count == 1:
            await handler(request)
        await is_released.wait()
        return await handler(request)

    await harness.start(fake_model, middleware=[block_call])
    conversation = await harness.start_conversation(
        call_tool("create_schedule", task="Stretch", in_minutes=60)
    )
    await get_schedule(harness)
    await harness.restart()
    await change_schedule(harness, next_run_at=int(time.time()))
    await harness.wait_until(
        lambda transaction: transaction.fetch_all(select(firings).where(firings.c.status == "running"))
    )
    is_released.set()
    await harness.wait_until_idle()
    assert attempt_count == 2
    assert conversation.count_replies("asks to run") == 0
    assert conversation.count_replies("Heard: Stretch") == 1


@only_default_setup
async def test_an_open_request_in_its_thread_does_not_hold_a_reminder_back(bot):
    conversation = await bot.start_conversation(call_tool("create_schedule", task="Stretch", in_minutes=60))
    await conversation.wait_for_reply("Did: Schedule")
    await conversation.send_message(call_tool("deploy", target="prod"))
    await conversation.wait_for_reply("prod")
    await change_schedule(bot, next_run_at=int(time.time()))
    [reminder] = await bot.slack.wait_until(lambda: list_posts(bot))
    assert f"<@{bot.ann}> Heard: Stretch" in reminder.content


@only_default_setup
async def test_a_person_can_have_only_so_many_schedules(bot):
    conversation = await bot.start_conversation(call_tool("create_schedule", task="A", in_minutes=60) * 26)
    await conversation.wait_for_reply("A person can have 25 schedules")
    assert len(await bot.database.read(list_schedules, owner_id=bot.ann)) == 25


@only_default_setup
async def test_after_a_restore_no_schedule_fires_until_its_owner_resumes_it(harness, start_bot):
    await start_bot(triggers=declare_schedule(harness, "Digest"))
    conversation = await harness.start_conversation(call_tool("create_schedule", task="Pay", in_minutes=60))
    await conversation.wait_for_reply("Did: Schedule")
    reminder, _ = await harness.database.read(list_schedules, channel_id=harness.channel)
    await harness.database.write(update_schedule, reminder, next_run_at=time.time() - 1)
    await harness.stop()
    (harness.project_directory / "data" / "identity").unlink()
    await harness.start_service()
    [root] = await harness.slack.wait_until(lambda: list_posts(harness))
    assert f"<@{harness.ann}>, I was restored from a backup" in root.content
    notice = ThreadClient(harness.slack, root, harness.ann)
    assert "Paused" in (await notice.wait_for_reply("Digest")).content
    await harness.wait_until_idle()
    assert conversation.count_replies("Heard: Pay") == 0
    await harness.slack.click_button(harness.ann, await notice.wait_for_reply("Pay"), "Resume")
    await conversation.wait_for_reply("Heard: Pay")


async def test_a_sleeping_task_holds_no_slot_survives_a_restart_and_can_be_steered(harness, start_bot):
    settings = {"max_tasks_per_conversation": 1, "worker_tasks": 1}
    await start_bot(subagents=[WORKER | {"tools": []}], settings=settings)
    conversation = await harness.start_conversation(start_task(call_tool("wait", seconds=86_400)))
    sleeper = await harness.wait_for_task("Sleeping until")
    due_at = time.time() + 2
    await conversation.send_message(start_task(call_tool("wait", seconds=2)))
    await harness.slack.wait_until(lambda: len(harness.list_task_cards()) == 2)
    await harness.restart(**settings)
    assert float((await conversation.wait_for_reply("Report: Did: That time has passed")).ts) >= due_at
    await sleeper.send_message("Never mind")
    await conversation.wait_for_reply("Heard: Never mind")


@only_default_setup
async def test_a_task_that_a_worker_with_a_faster_clock_woke_stays_awake(harness, start_bot):
    def wake_task(transaction, task_id):
        task = transaction.get_thread(task_id)
        deactivate_waits(transaction, task_id, until=math.inf)
        set_status(transaction, task, "running")
        mark_ready(transaction, task)

    await start_bot(subagents=[WORKER | {"tools": []}])
    conversation = await harness.start_conversation(start_task(call_tool("wait", seconds=3600)))
    sleeper = await harness.wait_for_task("Sleeping until")
    await harness.database.write(wake_task, sleeper.id)
    await conversation.wait_for_reply("Report: Did: That time has passed")
