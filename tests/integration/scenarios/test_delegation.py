"""Foreground subagents, forks, interrupts in tools, and tools that run in the background."""

import pytest
from langchain_core.tools import tool
from langgraph.types import interrupt

from agents import caller, report_progress
from tests.support.fake_model import WORKER, call_tool, start_task

PROOFREADER = {"name": "proofreader", "description": "Reads."}


def run_foreground_task(description, agent="proofreader"):
    return call_tool("task", subagent_type=agent, description=description)


async def test_subagent_without_async_runs_in_the_foreground(harness, start_bot):
    await start_bot(subagents=[PROOFREADER])
    conversation = await harness.start_conversation(run_foreground_task("check this"))
    await conversation.wait_for_reply("Did: Heard: check this")
    assert harness.list_task_cards() == []


async def test_general_purpose_subagent_runs_in_foreground_and_background(bot):
    conversation = await bot.start_conversation(
        run_foreground_task("now", "general-purpose") + start_task("later", "general-purpose")
    )
    await conversation.wait_for_reply("Did: Heard: now")
    await conversation.wait_for_reply("Report: Heard: later")


@pytest.mark.parametrize("agent", ["proofreader", "general-purpose"])
async def test_foreground_subagent_request_is_posted_and_survives_a_restart(
    harness, start_bot, fake_model, agent
):
    await start_bot(subagents=[PROOFREADER])
    conversation = await harness.start_conversation(
        run_foreground_task(call_tool("note", text="free") + call_tool("deploy", target="prod"), agent)
    )
    request = await conversation.wait_for_reply("target: prod")
    await harness.wait_until_idle()
    await harness.restart()
    await harness.slack.click_button(harness.ann, request, "Approve")
    await conversation.wait_for_reply("deployed prod")
    assert fake_model.executed == ["free", "prod"]


async def test_task_tool_is_approved_once_even_if_its_subagent_interrupts(harness, start_bot, fake_model):
    await start_bot(subagents=[PROOFREADER], interrupt_on={"task": True, "deploy": True})
    conversation = await harness.start_conversation(run_foreground_task(call_tool("deploy", target="prod")))
    await harness.slack.click_button(harness.ann, await conversation.wait_for_reply("asks to run"), "Approve")
    request = await conversation.wait_for_reply("target: prod")
    await harness.slack.click_button(harness.ann, request, "Approve")
    await conversation.wait_for_reply("Did: Did: deployed prod")


async def test_fork_starts_from_a_copy_of_the_conversation(harness, start_bot):
    await start_bot(subagents=[WORKER | {"mode": "fork"}])
    conversation = await harness.start_conversation("the password is swordfish")
    await conversation.wait_for_reply("Heard")
    await conversation.send_message(call_tool("note", text="x"))
    await conversation.wait_for_reply("Did")
    harness.model.script = _record_subagent_prompts(harness.model.script, fork_prompts := [])
    await conversation.send_message(start_task("carry on"))
    task = await harness.wait_for_task()
    await harness.slack.wait_until(lambda: fork_prompts)
    assert "swordfish" in fork_prompts[0].messages[0].text
    assert fork_prompts[0].messages[-1].text == "carry on"
    await task.wait_for_card_text("success")
    await task.send_message("more")
    await task.wait_for_reply("Heard: more")
    assert sum("swordfish" in m.text for m in fork_prompts[-1].messages if m.type == "human") == 1


def _record_subagent_prompts(script, prompts):
    def record_prompt(prompt):
        if "start_async_task" in prompt.tools:
            return script(prompt)
        prompts.append(prompt)
        return f"Heard: {prompt.messages[-1].text.splitlines()[-2:][0]}"

    return record_prompt


async def test_custom_interrupt_becomes_a_question(harness, start_bot, fake_model):
    @tool
    def ask_twice() -> str:
        """Interrupt twice."""
        return f"{interrupt('Name?')} {interrupt({'ask': 'Sure?'}, response_schema=bool)!r}"

    await start_bot(tools=[*fake_model.tools, ask_twice])
    conversation = await harness.start_conversation(call_tool("ask_twice"))
    await conversation.wait_for_reply("Name?")
    await conversation.send_message("Ada")
    await conversation.wait_for_reply("Sure?")
    await conversation.send_message("perhaps")
    await harness.wait_for_ephemeral(harness.ann, "Enter true or false")
    await conversation.send_message("No.")
    await conversation.wait_for_reply("Did: Ada False")


async def test_expired_interrupt_is_never_resumed(harness, start_bot, fake_model):
    @tool
    def ask_permission() -> str:
        """Interrupt before the side effect."""
        fake_model.executed.append(interrupt("Go ahead?"))
        return "went ahead"

    await start_bot(tools=[*fake_model.tools, ask_permission], settings={"request_expiry_seconds": 1})
    conversation = await harness.start_conversation(start_task(call_tool("ask_permission")))
    await conversation.wait_for_reply("Report: The work was paused for an answer")
    task = await harness.wait_for_task()
    await task.wait_for_card_text("timeout")
    assert fake_model.executed == []


async def test_background_tool_runs_as_a_task_without_a_model(harness, start_bot, fake_model):
    await start_bot(background_tools=["wait"])
    conversation = await harness.start_conversation(call_tool("wait", name="suite"))
    task = await harness.wait_for_task('wait(name="suite")')
    await conversation.wait_for_reply(f"task_id: {task.id}")
    await task.send_message("hurry up")
    await harness.wait_for_ephemeral(harness.ann, "no model to read a message")
    assert task.id in (await harness.slack.run_slash_command(harness.ann, harness.channel, "/tasks")).content
    await harness.restart()
    fake_model.release("suite")
    await conversation.wait_for_reply("Report: waited for suite")
    await task.wait_for_reply("waited for suite")
    assert all("start_async_task" in prompt.tools for prompt in harness.model.prompts)


async def test_background_tool_can_be_cancelled(harness, start_bot, fake_model):
    await start_bot(background_tools=["wait"])
    await harness.start_conversation(call_tool("wait", name="suite"))
    task = await harness.wait_for_task()
    await fake_model.wait_until_blocked("suite")
    await task.send_message("stop")
    await harness.slack.wait_until(lambda: fake_model.cancelled == ["suite"])


async def test_background_tool_approval_does_not_pause_the_orchestrator(harness, start_bot, fake_model):
    await start_bot(background_tools=["deploy"])
    conversation = await harness.start_conversation(call_tool("deploy", target="prod"))
    await conversation.wait_for_reply("task_id")
    await harness.slack.click_button(harness.ann, await conversation.wait_for_reply("target: prod"), "Reject")
    await conversation.wait_for_reply("Report: Failed: A person rejected this call")
    request = await (await harness.wait_for_task()).wait_for_reply("This task failed")
    await harness.slack.click_button(harness.ann, request, "Retry")
    request = await conversation.wait_for_reply("target: prod", occurrence=2)
    await harness.slack.click_button(harness.ann, request, "Approve")
    await conversation.wait_for_reply("Report: deployed prod")
    assert fake_model.executed == ["prod"]


@pytest.mark.parametrize("background_tools", [[], ["process_shards"]])
async def test_tool_reports_progress_and_reads_its_caller(harness, start_bot, fake_model, background_tools):
    @tool
    async def process_shards() -> str:
        """Report progress, then block."""
        report_progress("3 of 7 <!channel>")
        await fake_model.tools[0].ainvoke({"name": "process_shards"})
        return f"for {caller().user} in {caller().channel} as {caller().task}"

    await start_bot(tools=[*fake_model.tools, process_shards], background_tools=background_tools)
    await harness.start_conversation(
        call_tool("process_shards") if background_tools else start_task(call_tool("process_shards")),
        user=harness.bob,
    )
    task = await harness.wait_for_task()
    await task.wait_for_card_text("3 of 7")
    assert task.root.mentions == []
    fake_model.release("process_shards")
    await task.wait_for_reply(f"for {harness.bob} in {harness.channel} as {task.id}")
