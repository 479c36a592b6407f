"""The five async-task tools, and messages in a task's Slack thread."""

import asyncio
import threading

import pytest
from langchain_core.tools import tool

from agents.testing import call
from tests.support.fake_model import WORKER, block_model, call_tool, start_task


async def test_task_has_a_card_a_thread_with_its_result_and_links_in_both_directions(bot):
    conversation = await bot.start_conversation(start_task("count the beans"))
    task = await bot.wait_for_task("count the beans")
    await conversation.wait_for_reply(f"task_id: {task.id}")
    await task.wait_for_reply("Heard: count the beans")
    await conversation.wait_for_reply("Report: Heard: count the beans")
    await task.wait_for_card_text("success")
    await bot.slack.wait_until(lambda: conversation.summary and "success" in conversation.summary.content)
    assert "worker" in task.root.content
    assert task.root.buttons == ["Steps"]
    assert f"p{conversation.ts.replace('.', '')}" in str(task.root.blocks)
    assert f"p{task.ts.replace('.', '')}" in str(conversation.summary.blocks)


async def test_orchestrator_context_lists_unfinished_tasks(bot, fake_model):
    conversation = await bot.start_conversation(start_task(block_model("slow") + "count the beans"))
    task = await bot.wait_for_task("beans")
    await conversation.send_message("hello")
    await conversation.wait_for_reply("Heard: hello")
    context = next(p.context for p in reversed(bot.model.prompts) if "start_async_task" in p.tools)
    assert f"- {task.id} (worker, running): ?slow count the beans" in context
    fake_model.release("slow")
    await conversation.wait_for_reply("Report")
    assert "No tasks are unfinished" in bot.model.prompts[-1].context
    assert task.id not in bot.model.prompts[-1].context


async def test_check_and_list_return_live_statuses_and_normalize_ids(bot, fake_model):
    conversation = await bot.start_conversation(
        start_task(block_model("slow")) + start_task(call_tool("deploy", target="prod"))
    )
    running_task, waiting_task = await bot.wait_for_task("?slow"), await bot.wait_for_task("prod")
    await waiting_task.wait_for_card_text("waiting")
    await conversation.send_message(
        call_tool("check_async_task", task_id=f" task_id: `{running_task.id.upper()}`")
    )
    await conversation.wait_for_reply("status: running")
    await conversation.send_message(call_tool("check_async_task", task_id=waiting_task.id))
    assert "prod" in (await conversation.wait_for_reply("status: waiting")).content
    await conversation.send_message(call_tool("list_async_tasks", status_filter="Waiting"))
    assert (
        running_task.id
        not in (await conversation.wait_for_reply(f"{waiting_task.id} (worker, waiting)")).content
    )


@pytest.mark.parametrize("name", ["check_async_task", "update_async_task", "cancel_async_task"])
async def test_task_of_another_conversation_is_not_found_and_valid_ids_are_listed(bot, name):
    await bot.start_conversation(start_task(block_model("theirs")), user=bot.bob)
    conversation = await bot.start_conversation(start_task(block_model("ours")))
    other_task, own_task = await bot.wait_for_task("?theirs"), await bot.wait_for_task("?ours")
    await conversation.send_message(
        call_tool(name, task_id=other_task.id, **({"message": "x"} if "update" in name else {}))
    )
    assert own_task.id in (await conversation.wait_for_reply(f"has no task {other_task.id}")).content


async def test_unknown_subagent_error_lists_the_valid_names(bot):
    conversation = await bot.start_conversation(start_task("x", agent="wroker"))
    await conversation.wait_for_reply("Use one of: general-purpose, worker, queuer")


async def test_polling_loop_ends_the_turn(harness, fake_model):
    async def script(prompt):
        has_started_task = "start_async_task" in prompt.tools and prompt.after_tools
        return call("list_async_tasks") if has_started_task else await fake_model(prompt)

    await harness.start(script, **fake_model.definition)
    conversation = await harness.start_conversation(start_task(block_model("slow")))
    await conversation.wait_for_reply("still in progress")
    assert sum("start_async_task" in prompt.tools for prompt in harness.model.prompts) == 4


async def test_interrupting_update_discards_the_result_of_the_stale_run(harness, fake_model):
    superseded = asyncio.Event()

    async def script(prompt):
        if prompt.text != "old":
            return await fake_model(prompt)
        try:
            await fake_model(
                type(prompt)("", [prompt.messages[0].model_copy(update={"content": "?old"})], [])
            )
        except asyncio.CancelledError:  # ignores cancellation and returns after the new run
            await superseded.wait()
        return "the old answer"

    await harness.start(script, **fake_model.definition)
    conversation = await harness.start_conversation(start_task("old"))
    task = await harness.wait_for_task("old")
    await fake_model.wait_until_blocked("old")
    await conversation.send_message(call_tool("update_async_task", task_id=task.id, message="new"))
    await conversation.wait_for_reply("Report: Heard: old\nnew")
    superseded.set()
    await harness.wait_until_idle()
    assert task.texts == ["Heard: old\nnew"]
    assert conversation.count_replies("Report") == 1
    assert len(harness.list_task_cards()) == 1


async def test_enqueued_updates_run_in_order_and_are_reported_together(bot, fake_model):
    conversation = await bot.start_conversation(start_task(call_tool("wait", name="first"), agent="queuer"))
    task = await bot.wait_for_task("first")
    await fake_model.wait_until_blocked("first")
    await task.send_message("second")
    await conversation.send_message(call_tool("update_async_task", task_id=task.id, message="third"))
    await conversation.wait_for_reply("when its current run ends")
    fake_model.release("first")
    report = await conversation.wait_for_reply("Report")
    assert " ".join(report.content.split()) == "Report: Did: waited for first Heard: second Heard: third"
    await bot.wait_until_idle()
    assert task.texts == ["Did: waited for first", "Heard: second", "Heard: third"]
    assert fake_model.cancelled == []


async def test_reply_in_a_task_thread_steers_only_the_subagent(bot, fake_model):
    conversation = await bot.start_conversation(start_task(call_tool("wait", name="slow")))
    task = await bot.wait_for_task("slow")
    await fake_model.wait_until_blocked("slow")
    await conversation.wait_for_reply("task_id")
    steering_message = await task.send_message("do it differently")
    await task.wait_for_reply("Heard: do it differently")
    await conversation.wait_for_reply("Report")
    await bot.slack.wait_until(lambda: steering_message.reactions == ["eyes"])
    assert fake_model.cancelled == ["slow"]
    assert sum("start_async_task" in prompt.tools for prompt in bot.model.prompts) == 3


async def test_reply_to_a_finished_task_reopens_it_with_its_history(bot):
    conversation = await bot.start_conversation(start_task("first job"))
    task = await bot.wait_for_task("first job")
    await conversation.wait_for_reply("Report: Heard: first job")
    await task.send_message("second job")
    report = await conversation.wait_for_reply("Report: Heard: second job")
    assert "first job" not in report.content
    subagent_prompts = [prompt for prompt in bot.model.prompts if "start_async_task" not in prompt.tools]
    assert [message.type for message in subagent_prompts[-1].messages] == ["human", "ai", "human"]


async def test_cancel_stops_the_tool_the_next_step_and_enqueued_updates(bot, fake_model):
    conversation = await bot.start_conversation(start_task(call_tool("wait", name="long"), agent="queuer"))
    task = await bot.wait_for_task("long")
    await fake_model.wait_until_blocked("long")
    await task.send_message(call_tool("note", text="follow-up"))
    await task.send_message("cancel", user=bot.bob)
    await task.wait_for_card_text("cancelled")
    await task.wait_for_reply(f"Cancelled by <@{bot.bob}>")
    await conversation.wait_for_reply("Report: A person cancelled")
    await task.send_message("still there?", mention=True)
    await task.wait_for_reply("Heard: still there?")
    assert fake_model.cancelled == ["long"]
    assert fake_model.executed == []


async def test_cancel_by_the_orchestrator_triggers_no_wake_up(bot, fake_model):
    conversation = await bot.start_conversation(start_task(block_model("slow")))
    task = await bot.wait_for_task("slow")
    await conversation.send_message(call_tool("cancel_async_task", task_id=task.id))
    await conversation.wait_for_reply("It is cancelled")
    await bot.wait_until_idle()
    assert conversation.count_replies("Report") == 0
    assert "cancelled" in task.root.content


async def test_cancel_does_not_wait_for_a_synchronous_tool_and_the_card_names_it(
    harness, start_bot, fake_model
):
    entered, release_event = threading.Event(), threading.Event()

    @tool
    def block_thread() -> str:
        """Block the calling thread."""
        entered.set()
        return str(release_event.wait(60))

    await start_bot(tools=[*fake_model.tools, block_thread])
    await harness.start_conversation(start_task(call_tool("block_thread")))
    task = await harness.wait_for_task("block_thread")
    await harness.slack.wait_until(entered.is_set)
    await harness.slack.click_button(harness.ann, task.root, "Cancel")
    await task.wait_for_card_text("block_thread was already running and may still finish")
    release_event.set()
    await harness.wait_until_idle()
    assert "cancelled" in task.root.content
    assert task.count_replies("Did") == 0


@pytest.mark.slow
async def test_synchronous_tools_in_tasks_do_not_starve_the_orchestrator(harness, start_bot, fake_model):
    entered, release_event = [], threading.Event()

    @tool
    def block_thread(block: bool) -> str:
        """Block the calling thread."""
        entered.append(block)
        return f"released {block and release_event.wait(60)}"

    await start_bot(tools=[*fake_model.tools, block_thread])
    conversation = await harness.start_conversation(start_task(call_tool("block_thread", block=True)) * 20)
    await harness.slack.wait_until(lambda: len(entered) == 20, 30)
    await conversation.send_message(call_tool("block_thread", block=False))
    await conversation.wait_for_reply("released False")
    release_event.set()


async def test_task_over_the_limit_is_pending_until_a_slot_is_free(harness, start_bot, fake_model):
    await start_bot(settings={"max_tasks_per_conversation": 1})
    conversation = await harness.start_conversation(start_task(block_model("one")))
    await fake_model.wait_until_blocked("one")
    await conversation.send_message(start_task("two"))
    await conversation.wait_for_reply("pending until another task ends")
    task = await harness.wait_for_task("two")
    await task.wait_for_card_text("pending")
    fake_model.release("one")
    await conversation.wait_for_reply("Report: Heard: two")


async def test_worker_at_task_capacity_still_runs_conversations(harness, start_bot, fake_model):
    await start_bot(settings={"worker_tasks": 1, "sweep_seconds": 0})
    conversation = await harness.start_conversation(start_task(block_model("one")))
    await fake_model.wait_until_blocked("one")
    await conversation.send_message(start_task("two"))
    task = await harness.wait_for_task("two")
    await task.wait_for_card_text("pending")
    await conversation.send_message("hello")
    await conversation.wait_for_reply("Heard: hello")
    fake_model.release("one")
    await conversation.wait_for_reply("Report: Heard: two")


async def test_tool_exception_is_returned_to_the_model(harness, start_bot, fake_model):
    @tool
    async def raise_error() -> str:
        """Raise `OSError`."""
        raise OSError("disk on fire")

    await start_bot(tools=[*fake_model.tools, raise_error])
    conversation = await harness.start_conversation(start_task(call_tool("raise_error")))
    await conversation.wait_for_reply("Report: Did: OSError: disk on fire")


async def test_failed_task_is_reported_and_can_be_retried(bot, fake_model):
    conversation = await bot.start_conversation(start_task("FAIL"))
    task = await bot.wait_for_task("FAIL")
    await conversation.wait_for_reply("Report: Failed: RuntimeError: the model broke")
    await task.wait_for_reply("the model broke")
    await bot.slack.wait_until(lambda: task.root.buttons == ["Retry", "Steps"])
    bot.model.script = lambda prompt: "fine now"
    await bot.slack.click_button(bot.ann, task.root, "Retry")
    await task.wait_for_card_text("success")


async def test_step_over_max_step_seconds_ends_as_a_timeout(harness, start_bot):
    await start_bot(settings={"max_step_seconds": 1.5})
    conversation = await harness.start_conversation(start_task(call_tool("wait", name="never")))
    task = await harness.wait_for_task("never")
    await task.wait_for_card_text("timeout")
    await conversation.wait_for_reply("Report: Failed: One step took more than")


async def test_task_whose_subagent_was_removed_fails_with_the_reason(bot, start_bot, fake_model):
    conversation = await bot.start_conversation(start_task(block_model("slow"), agent="queuer"))
    await fake_model.wait_until_blocked("slow")
    await conversation.wait_for_reply("task_id")
    await bot.stop()
    await start_bot(subagents=[WORKER])
    await conversation.wait_for_reply("no longer has a subagent or tool named queuer")
    await conversation.send_message("hello")
    await conversation.wait_for_reply("Heard: hello")


async def test_restart_resumes_from_the_last_finished_step(bot, fake_model):
    conversation = await bot.start_conversation(
        start_task(call_tool("note", text="quick") + call_tool("wait", name="slow"))
    )
    await fake_model.wait_until_blocked("slow")
    await bot.wait_for_checkpoint("noted quick")
    await bot.restart()
    fake_model.release("slow")
    await conversation.wait_for_reply("Report: Did: noted quick")
    await bot.wait_until_idle()
    assert fake_model.executed == ["quick", "slow"]
    assert conversation.count_replies("Report") == 1
    assert len(bot.list_task_cards()) == 1
