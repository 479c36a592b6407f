"""Every kind of subagent has the same behaviour, for the orchestrator and in Slack."""

import json

import pytest

from agents.db.steps import list_steps
from tests.support.remote import graph
from tests.support.remote.scripts import define_remote_subagent, respond_as_orchestrator

both_interrupt_modes = pytest.mark.parametrize("tool", ["deploy", "publish"], ids=["batched", "per_call"])


@pytest.fixture
def storage_settings():
    """Use SQLite only: these tests do not depend on the database."""
    return {}


@pytest.fixture(params=["local", "compiled", "listed", "remote"])
def subagent(request, tmp_path):
    common_fields = {"name": "helper", "description": "Helps.", "async": True}
    if request.param == "local":
        graph_fields = {"model": graph.model, "tools": graph.tools, "middleware": [graph.per_call]}
        return {**common_fields, **graph_fields, "interrupt_on": {"deploy": True}}
    if request.param == "compiled":
        return {**common_fields, "runnable": graph.graph}
    if request.param == "listed":
        (tmp_path / "langgraph.json").write_text(
            json.dumps({"graphs": {"listed": "tests.support.remote.graph:graph"}})
        )
        return {**common_fields, "graph_id": "listed"}
    return define_remote_subagent(request.getfixturevalue("agent_server").url)


@pytest.fixture
def start_bot_and_task(subagent, jobs, harness):
    """Return a function that starts the bot and one task, and returns the conversation and task threads."""

    async def start_with_task(text, settings=None, **fields):
        await harness.start(respond_as_orchestrator, subagents=[subagent | fields], settings=settings)
        return await harness.start_conversation(jobs.build_start_command(text)), await harness.wait_for_task()

    return start_with_task


async def test_check_and_list_are_live_and_completion_wakes_the_orchestrator_once(
    start_bot_and_task, jobs, harness
):
    conversation, task = await start_bot_and_task("work a")
    await conversation.wait_for_reply(f"task_id: {task.id}")
    await jobs.wait_until_running("a")
    await conversation.send_message(f"check {task.id}")
    await conversation.wait_for_reply("status: running")
    await conversation.send_message("list running")
    await conversation.wait_for_reply(f"{task.id} (helper, running)")

    jobs.finish("a")
    await conversation.wait_for_reply("Report (success): Outcome: finished a.")
    await task.wait_for_reply("Outcome: finished a.")
    await task.wait_for_card_text("success")
    await conversation.send_message(f"check {task.id}")
    assert "Outcome: finished a." in (await conversation.wait_for_reply("status: success")).content
    await harness.wait_until_idle()
    assert conversation.count_replies("Report") == 1
    assert task.count_replies("Outcome") == 1
    assert jobs.started == ["a"]


async def test_card_shows_the_step_tool_progress_and_model_call_count(start_bot_and_task, jobs):
    _, task = await start_bot_and_task("deploy a then work b")
    jobs.finish("a")
    await task.wait_for_reply("asks to run")
    await task.send_message("approve")
    await jobs.wait_until_running("b")
    await task.wait_for_card_text("Using work")
    jobs.send_progress("b", "3 of 7 shards")
    await task.wait_for_card_text("3 of 7 shards")
    jobs.finish("b")
    await task.wait_for_card_text("success")
    assert "3 model calls" in task.root.content


async def test_interrupting_update_stops_the_work_and_keeps_the_history(start_bot_and_task, jobs, harness):
    conversation, task = await start_bot_and_task("work a")
    await jobs.wait_until_running("a")
    await conversation.send_message(f"update {task.id} recall it all")
    await jobs.wait_until_stopped("a")
    await conversation.wait_for_reply(
        f"Report (success): I was told: work a on port {jobs.port} | recall it all"
    )
    await harness.wait_until_idle()
    assert (conversation.count_replies("Report"), jobs.started) == (1, ["a"])


async def test_a_follow_up_is_booked_to_its_author(start_bot_and_task, jobs, harness):
    jobs.finish("a")
    conversation, task = await start_bot_and_task("work a")
    await conversation.wait_for_reply("Report (success)")
    await task.send_message("recall it all", user=harness.bob, mention=True)
    await task.wait_for_reply("I was told")
    await harness.wait_until_idle()
    steps = await harness.database.read(list_steps, task.id)
    assert [step.user_id for step in steps if step.kind == "model"] == [harness.ann, harness.ann, harness.bob]


async def test_update_immediately_after_the_start_loses_neither_message(start_bot_and_task, jobs):
    conversation, task = await start_bot_and_task("work a")
    await conversation.send_message(f"update {task.id} recall it all")
    await conversation.wait_for_reply(
        f"Report (success): I was told: work a on port {jobs.port} | recall it all"
    )
    await jobs.wait_until(lambda: not jobs.running)


async def test_enqueued_updates_run_in_order_and_are_reported_together(start_bot_and_task, jobs, harness):
    conversation, task = await start_bot_and_task("work a", update_strategy="enqueue")
    await jobs.wait_until_running("a")
    await conversation.send_message(f"update {task.id} work b")
    await conversation.wait_for_reply("when its current run ends")
    assert (jobs.started, list(jobs.running)) == (["a"], ["a"])
    jobs.finish("a", "b")
    report = await conversation.wait_for_reply("Report (success): Outcome: finished a.")
    assert "Outcome: finished b." in report.content
    await harness.wait_until_idle()
    assert (conversation.count_replies("Report"), jobs.started) == (1, ["a", "b"])


async def test_cancel_stops_the_tool_and_enqueued_updates(start_bot_and_task, jobs, harness):
    conversation, task = await start_bot_and_task("work a then work b", update_strategy="enqueue")
    await jobs.wait_until_running("a")
    await conversation.send_message(f"update {task.id} work c")
    await conversation.wait_for_reply("when its current run ends")
    await conversation.send_message(f"cancel {task.id}")
    await jobs.wait_until_stopped("a")
    await task.wait_for_card_text("cancelled")
    await harness.wait_until_idle()
    assert (conversation.count_replies("Report"), jobs.started) == (0, ["a"])


async def test_task_cancelled_by_a_user_is_reported_and_can_be_reopened(start_bot_and_task, jobs, harness):
    conversation, task = await start_bot_and_task("work a")
    await jobs.wait_until_running("a")
    await harness.slack.click_button(harness.ann, task.root, "Cancel")
    await jobs.wait_until_stopped("a")
    await conversation.wait_for_reply("Report (cancelled)")
    jobs.finish("b")
    await task.send_message("work b")
    await conversation.wait_for_reply("Report (success): Outcome: finished b.")
    assert jobs.started == ["a", "b"]


async def test_step_over_max_step_seconds_is_stopped(start_bot_and_task, jobs):
    conversation, _ = await start_bot_and_task("work a", settings={"max_step_seconds": 4})
    await jobs.wait_until_stopped("a")
    await conversation.wait_for_reply("Report (timeout)")


async def test_reply_reopens_a_finished_task_with_its_history(start_bot_and_task, jobs, harness):
    jobs.finish("a")
    conversation, task = await start_bot_and_task("work a")
    await conversation.wait_for_reply("Report (success): Outcome: finished a.")
    await task.send_message("recall it all")
    assert "work a on port" in (await conversation.wait_for_reply("Report (success): I was told")).content
    assert (len(harness.list_task_cards()), jobs.started) == (1, ["a"])


async def test_failure_shows_its_cause_and_retry_resumes_the_run(start_bot_and_task, harness):
    conversation, task = await start_bot_and_task("break down")
    await task.wait_for_reply("The disk is full")
    assert "The disk is full" in (await conversation.wait_for_reply("Report (error)")).content
    await task.wait_for_card_text("error")
    await harness.slack.click_button(harness.ann, task.root, "Retry")
    await conversation.wait_for_reply("Report (success): Outcome: nothing to do.")
    await task.send_message("recall it all")
    assert (await task.wait_for_reply("I was told")).content.count("break down") == 1


async def test_fork_starts_from_a_copy_of_the_conversation(subagent, harness):
    await harness.start(respond_as_orchestrator, subagents=[subagent | {"mode": "fork"}])
    conversation = await harness.start_conversation("list all\nThe word is heliotrope.")
    await conversation.wait_for_reply("No tasks.")
    await conversation.send_message("start helper recall it all")
    assert "heliotrope" in (await conversation.wait_for_reply("Report (success): I was told")).content


@both_interrupt_modes
async def test_parallel_calls_are_approved_rejected_or_edited_individually(
    start_bot_and_task, jobs, harness, tool
):
    slack, ann = harness.slack, harness.ann
    jobs.finish("a", "b", "c", "edited")
    conversation, task = await start_bot_and_task(f"{tool} a, {tool} b, {tool} c")
    a, b, c = [await conversation.wait_for_reply(f"name: {name}") for name in "abc"]
    await task.wait_for_card_text("waiting")
    await conversation.send_message(f"check {task.id}")
    await conversation.wait_for_reply("waiting for a person")
    assert jobs.started == []

    await slack.click_button(ann, a, "Approve")
    await slack.click_button(ann, b, "Reject")
    await slack.click_button(ann, c, "Edit")
    assert await slack.submit_modal(ann, {"argument:0": "edited"}) == {}
    report = await conversation.wait_for_reply("Report (success)")
    assert all(text in report.content for text in ("finished a", "rejected", "finished edited"))
    await harness.wait_until_idle()
    assert (sorted(jobs.started), conversation.count_replies("asks to run")) == (["a", "edited"], 3)


@both_interrupt_modes
async def test_one_approval_covers_one_call_and_a_rejection_carries_its_reason(
    start_bot_and_task, jobs, tool
):
    jobs.finish("a", "b")
    conversation, task = await start_bot_and_task(f"{tool} a then {tool} b")
    await task.wait_for_reply("name: a")
    await task.send_message("approve")
    await task.wait_for_reply("name: b")
    await task.send_message("reject: not on a Friday")
    assert "not on a Friday" in (await conversation.wait_for_reply("Report (success)")).content
    assert jobs.started == ["a"]


@both_interrupt_modes
async def test_auto_approval_covers_later_calls_of_the_tool(start_bot_and_task, jobs, harness, tool):
    jobs.finish("a", "b", "c")
    conversation, _ = await start_bot_and_task(f"{tool} a then {tool} b then {tool} c")
    request = await conversation.wait_for_reply("name: a")
    await harness.slack.click_button(harness.ann, request, "Allow for this task")
    await conversation.wait_for_reply("Report (success): Outcome: finished a; finished b; finished c.")
    assert (jobs.started, conversation.count_replies("asks to run")) == (["a", "b", "c"], 1)


@both_interrupt_modes
async def test_interrupting_update_withdraws_a_request(start_bot_and_task, jobs, harness, tool):
    conversation, task = await start_bot_and_task(f"{tool} a")
    request = await conversation.wait_for_reply("name: a")
    await conversation.send_message(f"update {task.id} recall it all")
    await conversation.wait_for_reply("Report (success): I was told")
    await harness.slack.wait_until(lambda: "Withdrawn" in request.content)
    assert jobs.started == []


async def test_invalid_edit_is_rejected_in_the_modal(start_bot_and_task, jobs, harness):
    jobs.finish("a")
    conversation, _ = await start_bot_and_task("publish a")
    await harness.slack.click_button(harness.ann, await conversation.wait_for_reply("name: a"), "Edit")
    assert "whole number" in str(await harness.slack.submit_modal(harness.ann, {"argument:1": '"none"'}))
    assert jobs.started == []


async def test_request_offers_only_the_allowed_decisions_and_reject(start_bot_and_task, jobs, harness):
    conversation, _ = await start_bot_and_task("erase a")
    request = await conversation.wait_for_reply("name: a")
    assert "Edit" not in request.buttons
    await harness.slack.click_button(harness.ann, request, "Reject")
    assert "rejected" in (await conversation.wait_for_reply("Report (success)")).content
    assert jobs.started == []


async def test_two_questions_in_one_node_each_get_their_own_answer(start_bot_and_task, harness):
    conversation, task = await start_bot_and_task("survey hats")
    await task.wait_for_reply("Which colour?")
    await task.send_message("green")
    await task.wait_for_reply("How many?")
    await task.send_message("6")
    await conversation.wait_for_reply("Report (success): Outcome: 7 green hats.")
    await harness.wait_until_idle()
    assert task.count_replies("has a question") == 2
