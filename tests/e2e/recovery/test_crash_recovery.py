"""`kill -9`, and a restart."""

import asyncio

import pytest

from tests.e2e.recovery.conftest import SHORT_LEASE_SECONDS


async def test_running_waiting_and_unreported_tasks_all_outlive_a_kill(storage_settings, deployment):
    deployment.settings |= storage_settings | {"lease_seconds": SHORT_LEASE_SECONDS}
    bot = await deployment.start("run")
    deployment.release_steps("first", "unreported", "gated")
    running, _ = await deployment.start_task("step first; step second")
    waiting, _ = await deployment.start_task("deploy gated")
    unreported, _ = await deployment.start_task("step unreported")
    await deployment.wait_for_step("second")
    await waiting.wait_for_reply("asks to run")
    await deployment.wait_for_step("report")

    await bot.kill()
    await bot.start()

    await deployment.wait_for_step("second", occurrence=2)
    deployment.release_steps("second", "report")
    await deployment.decide_request(waiting, "Approve")
    await running.wait_for_reply("Report: Result: first done, second done")
    await waiting.wait_for_reply("Report: Result: gated done")
    await unreported.wait_for_reply("Report: Result: unreported done")
    await deployment.wait_until_idle()
    assert [conversation.count_replies("Report:") for conversation in (running, waiting, unreported)] == [
        1,
        1,
        1,
    ]
    assert deployment.count_step_runs("first", "gated", "unreported") == [1, 1, 1]
    assert (len(deployment.list_task_cards()), waiting.count_replies("asks to run")) == (3, 1)


async def test_a_decision_holds_when_the_process_dies_just_after_acking_the_click(deployment):
    bot = await deployment.start("run")
    # The free call keeps the run busy, so that the decision has had no effect yet.
    conversation, task = await deployment.start_task("step busy + deploy gated")

    request = await deployment.decide_request(conversation, "Approve")
    await bot.kill()
    deployment.release_steps("busy", "gated")
    await bot.start()

    await conversation.wait_for_reply("Report: Result: busy done, gated done")
    await deployment.wait_until_idle()
    assert deployment.count_step_runs("gated") == [1]
    assert f"Approved by <@{deployment.ann}>" in request.content
    assert (task.count_replies("asks to run"), task.count_replies("Approved by")) == (1, 1)


@pytest.mark.parametrize(("verdict", "runs"), [("Approve", 2), ("Reject", 1)])
async def test_an_approved_call_that_a_kill_cut_off_runs_again_only_if_a_person_says_so(
    deployment, verdict, runs
):
    bot = await deployment.start("run")
    conversations = {
        "own": await deployment.start_conversation("start helper: deploy own"),
        "compiled": await deployment.start_conversation("start compiled: deploy compiled"),
        "tool": await deployment.start_conversation("background tool"),
    }
    for name, conversation in conversations.items():
        await deployment.decide_request(conversation, "Approve")
        await deployment.wait_for_step(name)

    await bot.kill()
    deployment.release_steps(*conversations)
    await bot.start()

    for conversation in conversations.values():
        await conversation.wait_for_reply("its outcome is unknown")
    await deployment.wait_until_idle()
    assert deployment.count_step_runs(*conversations) == [1, 1, 1]
    for name, conversation in conversations.items():
        await deployment.decide_request(conversation, verdict, "its outcome is unknown")
        report = await conversation.wait_for_reply("Report:")
        assert (f"{name} done" if verdict == "Approve" else "It was not run again") in report.content
    assert deployment.count_step_runs(*conversations) == [runs] * 3


async def test_a_compiled_subagent_asks_once_about_each_of_several_calls_that_were_cut_off(deployment):
    bot = await deployment.start("run")
    conversation, _ = await deployment.start_task("deploy a + deploy b", to="compiled")
    for name in "ab":
        await deployment.decide_request(conversation, "Approve", f"name: {name}")
    await deployment.wait_for_step("a")
    await deployment.wait_for_step("b")

    await bot.kill()
    deployment.release_steps("a", "b")
    await bot.start()

    for occurrence in (1, 2):
        await deployment.slack.click_button(
            deployment.ann, await conversation.wait_for_reply("its outcome is unknown", occurrence), "Approve"
        )
    await deployment.wait_until_idle()
    assert conversation.count_replies("its outcome is unknown") == 2
    assert conversation.count_replies("Report: Result: a done, b done") == 1


async def test_a_message_that_slack_sends_again_during_the_run_and_after_a_restart_gets_one_reply(deployment):
    bot = await deployment.start("run")
    conversation = await deployment.start_conversation("answer slowly")
    await deployment.wait_for_step("answer")
    await deployment.slack.redeliver_events(conversation.root)

    await bot.kill()
    await bot.start()
    await deployment.slack.redeliver_events(conversation.root)
    deployment.release_steps("answer")
    await conversation.wait_for_reply("answer slowly")
    await deployment.slack.redeliver_events(conversation.root)

    await deployment.wait_until_idle()
    assert [text.count("Echo:") for text in conversation.texts] == [1]


@pytest.mark.timeout(240)
async def test_a_task_that_kills_its_worker_every_time_ends_as_an_error_and_an_innocent_one_finishes(
    deployment,
):
    bot = await deployment.start("run", lease_seconds=1)
    guilty_conversation, guilty = await deployment.start_task("kill_process guilty")
    innocent_conversation, innocent = await deployment.start_task("outlast_crash innocent")
    await deployment.wait_for_step("innocent")
    await deployment.wait_for_step("guilty")

    async def restart_after_each_crash():
        while await bot.wait_for_exit():
            await bot.spawn()

    restarting = asyncio.create_task(restart_after_each_crash())
    deployment.release_steps("guilty", "innocent")
    try:
        await guilty_conversation.wait_for_reply("Report: Failed: The worker died 8 times", timeout=200)
        assert "Result: lingered" in (await innocent_conversation.wait_for_reply("Report:")).content
        await guilty.wait_for_card_text("error")
        await innocent.wait_for_card_text("success")
    finally:
        restarting.cancel()
