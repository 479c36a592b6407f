"""Faulty models, middleware and graphs produce a visible error and leave the thread usable."""

import math
import operator
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, after_model
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from agents.runtime.crash_isolation import CrashIsolation
from agents.runtime.run import Run, current_run
from agents.services.recovery import requeue_thread
from agents.testing import ScriptedModel, call
from tests.support.fake_model import WORKER, call_tool, start_task
from tests.support.harness import RecordingModel


@pytest.mark.parametrize(
    ("failure_count", "expected_text"), [(2, "Report: Heard: write"), (3, "not valid JSON")]
)
async def test_malformed_tool_call_is_retried_and_never_reported_as_success(
    harness, start_bot, fake_model, failure_count, expected_text
):
    remaining_failures = iter(range(failure_count))

    class MalformedCallModel(ScriptedModel):
        disable_streaming: bool = True

        async def _agenerate(self, *arguments, **options):
            if next(remaining_failures, None) is None:
                return await super()._agenerate(*arguments, **options)
            invalid_call = {"name": "note", "args": '{"text": "a" "b"}', "id": "1", "error": None}
            reply = AIMessage("Writing it now.", invalid_tool_calls=[invalid_call])
            return ChatResult(generations=[ChatGeneration(message=reply)])

    await start_bot(subagents=[WORKER | {"model": MalformedCallModel(fake_model)}])
    conversation = await harness.start_conversation(start_task("write"))
    await conversation.wait_for_reply(expected_text)


async def test_empty_answer_after_a_rejection_posts_a_notice(harness, fake_model):
    await harness.start(
        lambda p: "" if p.after_tools else call("deploy", target="prod"), **fake_model.definition
    )
    conversation = await harness.start_conversation("go")
    await conversation.wait_for_reply("asks to run")
    await conversation.send_message("reject: what would it change?")
    await conversation.wait_for_reply("without an answer")


async def test_result_found_by_the_last_allowed_poll_is_reported(harness, fake_model):
    async def script(prompt):
        if "start_async_task" not in prompt.tools:
            await fake_model.block("a")
            return "42"
        if "42" in prompt.text.splitlines():
            return "It is done."
        if not prompt.after_tools:
            return call("start_async_task", subagent_type="worker", description="work")
        task = await harness.wait_for_task()
        if sum(message.name == "check_async_task" for message in prompt.messages) == 2:
            fake_model.release("a")
            await task.wait_for_card_text("success")
        return call("check_async_task", task_id=task.id)

    await harness.start(script, subagents=[WORKER])
    conversation = await harness.start_conversation("go")
    await conversation.wait_for_reply("It is done.")


async def test_guardrail_that_skips_a_tool_call_leaves_the_conversation_usable(harness, start_bot):
    @after_model(can_jump_to=["end"])
    def block_tool_calls(state, runtime):
        if state["messages"][-1].tool_calls:
            return {"messages": [AIMessage("I cannot do that.")], "jump_to": "end"}
        return None

    await start_bot(middleware=[block_tool_calls])
    conversation = await harness.start_conversation(call_tool("note", text="blocked"))
    await conversation.wait_for_reply("I cannot do that.")
    await conversation.send_message("hello")
    await conversation.wait_for_reply("Heard: hello")


async def test_resuming_in_removed_middleware_fails_visibly_once(harness, start_bot):
    await start_bot(middleware=[HumanInTheLoopMiddleware({"note": True})])
    conversation = await harness.start_conversation(call_tool("note", text="x"))
    request = await conversation.wait_for_reply("asks to run")
    await harness.stop()
    await start_bot()
    await harness.slack.click_button(harness.ann, request, "Approve")
    await conversation.wait_for_reply("before its call to note ran")
    await conversation.send_message("hello")
    await conversation.wait_for_reply("Heard: hello")


async def test_graph_with_an_append_only_reducer_can_be_steered(harness, start_bot, fake_model):
    class State(TypedDict):
        messages: Annotated[list, operator.add]

    async def script(prompt):
        return await (fake_model.block("a") if prompt.after_tools else fake_model(prompt))

    async def model(state):
        return {"messages": [await RecordingModel(script).ainvoke(state["messages"])]}

    graph = StateGraph(State).add_node(model).add_node("tools", ToolNode(fake_model.tools))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    await start_bot(subagents=[WORKER | {"runnable": graph.compile()}])
    await harness.start_conversation(start_task(call_tool("note", text="x")))
    task = await harness.wait_for_task()
    await fake_model.wait_until_blocked("a")
    await task.send_message("steer")
    await task.wait_for_reply("Heard: steer")


async def test_finished_call_is_not_reported_as_unknown_after_a_drain(harness, start_bot, fake_model):
    async def script(prompt):
        if not prompt.after_tools:
            return call("deploy", target="staging")
        current_run.get().control.request_drain()
        return call("deploy", target="prod")

    graph = create_agent(
        RecordingModel(script), fake_model.tools, middleware=[HumanInTheLoopMiddleware({"deploy": True})]
    )
    await start_bot(subagents=[WORKER | {"runnable": graph}])
    conversation = await harness.start_conversation(start_task("go"))
    await harness.slack.click_button(harness.ann, await conversation.wait_for_reply("asks to run"), "Approve")
    await conversation.wait_for_reply("target: prod")
    assert (conversation.count_replies("unknown"), fake_model.executed) == (0, ["staging"])


async def test_drain_before_the_first_step_does_not_duplicate_the_input(bot, monkeypatch):
    original_init, is_first_run = Run.__init__, iter([True])

    def init_and_drain(run, *arguments):
        original_init(run, *arguments)
        if next(is_first_run, False):
            run.control.request_drain()

    monkeypatch.setattr(Run, "__init__", init_and_drain)
    conversation = await bot.start_conversation("only once")
    await conversation.wait_for_reply("Heard")
    assert bot.model.history.count("only once") == 1


async def test_crash_loop_fails_the_task_even_with_an_open_request(
    harness, start_bot, fake_model, monkeypatch
):
    @tool
    async def simulate_crash() -> str:
        """Requeue this task as if its worker had crashed."""
        run = current_run.get()
        await harness.wait_until(
            lambda transaction: transaction.get_thread(run.thread.id).save_sequence > run.thread.save_sequence
        )
        await run.database.write(requeue_thread, run.thread.id, run.thread.epoch, has_crashed=True)
        return ""

    monkeypatch.setattr(CrashIsolation, "get_uptime", lambda _: math.inf)
    await start_bot(tools=[*fake_model.tools, simulate_crash], idempotent_tools=["simulate_crash"])
    conversation = await harness.start_conversation(
        start_task(call_tool("simulate_crash") + call_tool("deploy", target="prod"))
    )
    await conversation.wait_for_reply("The worker died")
