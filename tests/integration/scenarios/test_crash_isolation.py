"""A thread is given up only after crashes that happened while no other task ran."""

import asyncio
from types import SimpleNamespace

import pytest

from agents.runtime import crash_isolation
from agents.runtime.crash_isolation import CrashIsolation
from agents.services.recovery import MAX_CRASH_COUNT, requeue_thread
from tests.support.fake_model import call_tool, start_task

ISOLATION_CRASH_COUNT = 5


@pytest.fixture
def set_uptime(monkeypatch):
    """Return a function that sets how long the worker has been up."""
    uptime_seconds = 0

    def set_seconds(seconds):
        nonlocal uptime_seconds
        uptime_seconds = seconds

    monkeypatch.setattr(CrashIsolation, "get_uptime", lambda _: uptime_seconds)
    return set_seconds


@pytest.fixture
def isolation_started(monkeypatch):
    event, suspend_other_tasks = asyncio.Event(), CrashIsolation.suspend_other_tasks

    def record_start(isolation, job):
        event.set()
        return suspend_other_tasks(isolation, job)

    monkeypatch.setattr(CrashIsolation, "suspend_other_tasks", record_start)
    return event


async def start_blocked_task(harness, fake_model, name):
    conversation = await harness.start_conversation(start_task(call_tool("wait", name=name)))
    await fake_model.wait_until_blocked(name)
    return conversation, await harness.wait_for_task(name)


async def record_crashes(harness, task, crash_count):
    """Requeue `task` as after the last of `crash_count` crashes in a row."""

    def requeue(transaction):
        thread = transaction.get_thread(task.id)
        thread.crash_count = crash_count - 1
        requeue_thread(transaction, thread.id, thread.epoch, has_crashed=True)

    await harness.database.write(requeue)


async def is_leased(harness, task):
    return await harness.database.read(lambda transaction: bool(transaction.get_thread(task.id).worker_id))


async def wait_until_leased(harness, task):
    await harness.wait_until(lambda transaction: transaction.get_thread(task.id).worker_id)


async def assert_conversation_is_answered(harness):
    await (await harness.start_conversation("hello")).wait_for_reply("Heard: hello")


async def test_a_repeatedly_crashed_task_runs_one_step_with_no_other_task_while_conversations_continue(
    harness, fake_model, set_uptime, isolation_started
):
    async def respond(prompt):
        if prompt.new[-1].type == "tool" and prompt.new[-1].text == "waited for suspect":
            await fake_model.block("answer")  # the isolation must end before this next step does
        return await fake_model(prompt)

    await harness.start(respond, settings={"sweep_seconds": 0.1}, **fake_model.definition)
    suspect_conversation, suspect = await start_blocked_task(harness, fake_model, "suspect")
    running_conversation, running = await start_blocked_task(harness, fake_model, "neighbor")
    set_uptime(3600)
    await record_crashes(harness, suspect, ISOLATION_CRASH_COUNT)
    await asyncio.wait_for(isolation_started.wait(), 20)

    new_conversation = await harness.start_conversation(start_task(call_tool("note", text="fresh")))
    new = await harness.wait_for_task("fresh")
    await assert_conversation_is_answered(harness)
    assert [await is_leased(harness, task) for task in (suspect, running, new)] == [False, True, False]

    fake_model.release("neighbor")
    await wait_until_leased(harness, suspect)
    await assert_conversation_is_answered(harness)
    assert [await is_leased(harness, task) for task in (running, new)] == [False, False]
    assert (fake_model.executed, running_conversation.count_replies("Report")) == (["neighbor"], 0)

    fake_model.release("suspect")
    await running_conversation.wait_for_reply("Report: Did: waited for neighbor")
    await new_conversation.wait_for_reply("Report: Did: noted fresh")
    fake_model.release("answer")
    await suspect_conversation.wait_for_reply("Report: Did: waited for suspect")
    assert fake_model.executed.count("neighbor") == 1


@pytest.mark.parametrize("storage_settings", ["default"], indirect=True)
async def test_long_steps_suspend_other_tasks_only_until_the_timeouts(
    harness, start_bot, fake_model, set_uptime, isolation_started, monkeypatch
):
    monkeypatch.setattr(crash_isolation, "DRAIN_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(crash_isolation, "SUSPENSION_TIMEOUT_SECONDS", 0.4)
    await start_bot(settings={"sweep_seconds": 0.1})
    _, suspect = await start_blocked_task(harness, fake_model, "suspect")
    _, second_suspect = await start_blocked_task(harness, fake_model, "second")
    _, running = await start_blocked_task(harness, fake_model, "neighbor")
    set_uptime(3600)
    await record_crashes(harness, suspect, ISOLATION_CRASH_COUNT)
    await asyncio.wait_for(isolation_started.wait(), 20)
    await record_crashes(harness, second_suspect, ISOLATION_CRASH_COUNT)

    await wait_until_leased(harness, suspect)
    conversation = await harness.start_conversation(start_task(call_tool("note", text="fresh")))
    await conversation.wait_for_reply("Report: Did: noted fresh")
    tasks = suspect, running, second_suspect
    assert [await is_leased(harness, task) for task in tasks] == [True, True, False]


@pytest.mark.parametrize("storage_settings", ["default"], indirect=True)
@pytest.mark.parametrize(("crash_count", "required_uptime"), [(3, 8), (MAX_CRASH_COUNT, 64)])
async def test_crashes_in_quick_succession_stop_counting_against_a_task(
    harness, start_bot, fake_model, set_uptime, crash_count, required_uptime
):
    await start_bot(settings={"sweep_seconds": 0.1})
    conversation, task = await start_blocked_task(harness, fake_model, "slow")
    await record_crashes(harness, task, crash_count)

    set_uptime(required_uptime - 1)
    await harness.restart()
    other_conversation = await harness.start_conversation(start_task(call_tool("note", text="other")))
    await other_conversation.wait_for_reply("Report: Did: noted other")
    assert not await is_leased(harness, task)  # so the next crash would not count

    set_uptime(required_uptime)
    fake_model.release("slow")
    await conversation.wait_for_reply("Report: Did: waited for slow")


def test_a_backlog_of_deferred_jobs_is_retried_at_50_a_second(monkeypatch):
    monkeypatch.setattr(crash_isolation, "time", SimpleNamespace(monotonic=lambda: 100))
    isolation = CrashIsolation()

    delays = [isolation.reserve_retry_delay().total_seconds() for _ in range(501)]

    assert (delays[0], delays[-1]) == pytest.approx((1, 11))
