"""Several workers on Postgres and Redis."""

import signal

import pytest

from tests.e2e.recovery.conftest import SHORT_LEASE_SECONDS


async def test_another_worker_resumes_a_killed_workers_task_from_its_last_finished_step(scaled_deployment):
    await scaled_deployment.start("slack", "worker", "worker", lease_seconds=SHORT_LEASE_SECONDS)
    scaled_deployment.release_steps("first")
    conversation, _ = await scaled_deployment.start_task("step first; step second")
    first = await scaled_deployment.wait_for_step("second")

    await first.kill()

    assert await scaled_deployment.wait_for_step("second", occurrence=2) is not first
    scaled_deployment.release_steps("second")
    await conversation.wait_for_reply("Report: Result: first done, second done")
    await scaled_deployment.wait_until_idle()
    assert (scaled_deployment.count_step_runs("first"), conversation.count_replies("Report:")) == ([1], 1)


async def test_a_frozen_worker_that_comes_back_with_an_answer_causes_no_post(scaled_deployment):
    # With no sweep to end its stale run, only the fence stands in its way.
    await scaled_deployment.start(
        "slack", "worker", "worker", sweep_seconds=0, lease_seconds=SHORT_LEASE_SECONDS
    )
    conversation, task = await scaled_deployment.start_task("freeze")
    frozen = await scaled_deployment.wait_for_step("freeze")
    await conversation.wait_for_reply("Report:", timeout=40)

    frozen.send_signal(signal.SIGCONT)

    await frozen.wait_for_output(f"task={task.id}")
    await scaled_deployment.wait_until_idle()
    assert (task.count_replies("Result:"), conversation.count_replies("Report:")) == (1, 1)

    for other in scaled_deployment.processes[1:]:
        if other is not frozen:
            await other.terminate()
    await conversation.send_message("still working")
    await conversation.wait_for_reply("Echo: still working")


async def test_a_worker_frozen_in_the_middle_of_a_write_holds_up_nobody(scaled_deployment):
    await scaled_deployment.start("slack", "worker", "worker", lease_seconds=SHORT_LEASE_SECONDS)
    conversation = await scaled_deployment.start_conversation("start helper: freeze_with_lock lock")

    await conversation.wait_for_reply("Report: Result: seized", timeout=40)

    assert len(set(scaled_deployment.list_step_pids("lock"))) == 2


async def test_a_tool_that_blocks_the_event_loop_keeps_its_lease_and_is_named_in_the_log(scaled_deployment):
    await scaled_deployment.start("slack", "worker", lease_seconds=SHORT_LEASE_SECONDS)
    approved_conversation, _ = await scaled_deployment.start_task("deploy approved")
    await scaled_deployment.decide_request(approved_conversation, "Approve")
    await scaled_deployment.wait_for_step("approved")
    conversation, _ = await scaled_deployment.start_task("block_loop blocking")
    blocked = await scaled_deployment.wait_for_step("blocking")
    await scaled_deployment.start("worker", lease_seconds=SHORT_LEASE_SECONDS)

    await blocked.wait_for_output("tool=block_loop")

    # A takeover would reset `updated`, which is when the job was picked.
    held_for_two_leases = f"heartbeat > updated + interval '{2 * SHORT_LEASE_SECONDS} seconds'"
    await scaled_deployment.wait_until(
        lambda: scaled_deployment.execute_sql(
            f"SELECT 1 FROM pgqueuer WHERE entrypoint = 'tasks' AND {held_for_two_leases}"
        ),
        "heartbeats",
    )
    for name in ("a", "b", "c", "d"):
        await scaled_deployment.start_task(f"step {name}")
        assert await scaled_deployment.wait_for_step(name) is not blocked
    scaled_deployment.release_steps("blocking", "approved")
    await approved_conversation.wait_for_reply("Report: Result: approved done")
    await conversation.wait_for_reply("Report: Result: blocking done")
    assert scaled_deployment.count_step_runs("blocking", "approved") == [1, 1]


async def test_sigterm_lets_a_short_step_finish_cuts_a_long_one_and_hands_both_over(scaled_deployment):
    _, leaving = await scaled_deployment.start("slack", "worker", shutdown_seconds=3)
    short, _ = await scaled_deployment.start_task("deploy short; step next")
    long, _ = await scaled_deployment.start_task("step long")
    await scaled_deployment.decide_request(short, "Approve")
    await scaled_deployment.wait_for_step("short")
    await scaled_deployment.wait_for_step("long")
    staying = await scaled_deployment.start("worker")

    leaving.send_signal(signal.SIGTERM)
    await leaving.wait_for_output("Shutting down")
    scaled_deployment.release_steps("short")

    assert await leaving.wait_for_exit() == 0
    assert await scaled_deployment.wait_for_step("next") is staying
    assert await scaled_deployment.wait_for_step("long", occurrence=2) is staying
    scaled_deployment.release_steps("next", "long")
    await short.wait_for_reply("Report: Result: short done, next done")
    await long.wait_for_reply("Report: Result: long done")
    assert (scaled_deployment.count_step_runs("short"), short.count_replies("asks to run")) == ([1], 1)
    assert not any("lease expired" in process.output for process in scaled_deployment.processes)


async def test_steering_and_cancelling_reach_runs_in_other_processes_by_pubsub_alone(scaled_deployment):
    await scaled_deployment.start("slack", "worker", "worker", sweep_seconds=0)
    scaled_deployment.release_steps("new")
    steered_conversation, steered = await scaled_deployment.start_task("step old")
    cancelled_conversation, cancelled = await scaled_deployment.start_task("step doomed; step never")
    await scaled_deployment.wait_for_step("old")
    await scaled_deployment.wait_for_step("doomed")

    await steered.send_message("step new")
    await scaled_deployment.slack.click_button(scaled_deployment.ann, cancelled.root, "Cancel")

    await scaled_deployment.wait_for_step("old-stopped")
    await scaled_deployment.wait_for_step("doomed-stopped")
    scaled_deployment.release_steps("old", "doomed")
    await steered_conversation.wait_for_reply("Report: Result: new done")
    await cancelled_conversation.wait_for_reply("Report: A person cancelled this task.")
    await scaled_deployment.wait_until_idle()
    assert (
        steered_conversation.count_replies("Report:"),
        cancelled_conversation.count_replies("Report:"),
    ) == (1, 1)
    assert scaled_deployment.count_step_runs("never") == [0]


@pytest.mark.timeout(400)
async def test_200_tasks_that_finish_together_on_two_workers_are_each_reported_once(scaled_deployment):
    scaled_deployment.timeout = 150
    await scaled_deployment.start("slack", "worker", "worker")
    names = [[f"c{conversation}t{task}" for task in range(20)] for conversation in range(10)]
    texts = ["\n".join(f"start helper: step {name}" for name in own) for own in names]
    # The acks are not awaited: on a busy machine one can miss Slack's 3 s, and Slack then retries.
    conversations = [await scaled_deployment.start_conversation(text, wait=False) for text in texts]
    await scaled_deployment.wait_until(lambda: len(scaled_deployment.list_task_cards()) == 200, "200 cards")

    for wave in zip(*names, strict=True):
        await scaled_deployment.wait_for_step(wave[-1])
        scaled_deployment.release_steps(*wave)

    await scaled_deployment.wait_for_no_rows("SELECT 1 FROM threads WHERE ended_at IS NULL")
    await scaled_deployment.wait_until_idle()
    for conversation, own in zip(conversations, names, strict=True):
        reports = [
            line for text in conversation.texts for line in text.splitlines() if line.startswith("Report:")
        ]
        assert sorted(reports) == sorted(f"Report: Result: {name} done" for name in own)
