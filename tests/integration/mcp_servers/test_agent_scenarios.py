"""Tool look-up and elicitation through the bot, against servers of both protocol generations."""

import asyncio
import json

import pytest
from langchain.agents.middleware import wrap_model_call
from langchain_core.utils.function_calling import convert_to_openai_tool

from agents.tools.mcp import McpTimeouts, connection_manager
from tests.integration.mcp_servers.conftest import HttpServer
from tests.support.fake_model import call_tool

sqlite_only = pytest.mark.parametrize("storage_settings", ["default"], indirect=True)


@pytest.fixture
def start_server(tmp_path):
    servers = []

    def start_server(transport, **fields):
        servers.append(server := HttpServer(tmp_path, transport))
        server.start()
        (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"crm": server.entry | fields}}))

    yield start_server
    for server in servers:
        server.stop()
        server.reserved_socket.close()


def call_by_lookup(name, /, **arguments):
    return call_tool("call_mcp_tool", name=name, arguments=arguments)


@sqlite_only
async def test_200_tools_are_looked_up_and_every_rule_applies_by_the_real_name(
    harness, fake_model, start_server, read_call_log
):
    tool_lists = []

    @wrap_model_call
    async def record_tools(request, handler):
        tool_lists.append([convert_to_openai_tool(tool) for tool in request.tools])
        return await handler(request)

    start_server("catalog")
    rules = {"crm_get_report_7": True, "crm_wait_forever": False, "crm_wait_idempotently": False}
    await harness.start(fake_model, mcp_servers=["crm"], interrupt_on=rules, middleware=[record_tools])
    conversation = await harness.start_conversation(call_tool("find_mcp_tools", query="Adds numbers"))
    await conversation.wait_for_reply("crm_add")
    assert json.loads(harness.model.prompts[-1].text.splitlines()[0])["arguments"]["required"] == ["a", "b"]
    assert "Ids are case-sensitive." in harness.model.prompts[-1].text

    await conversation.send_message(call_by_lookup("crm_add", a=20, b=22), mention=True)
    await conversation.wait_for_reply("Did: 42")
    serialized_call = call_tool("call_mcp_tool", name="crm_add", arguments='{"a": 3, "b": 4}')
    await conversation.send_message(serialized_call, mention=True)
    await conversation.wait_for_reply("Did: 7")
    await conversation.send_message(call_by_lookup("share_file", path="/a"), mention=True)
    await conversation.wait_for_reply("There is no MCP tool")

    for name in ("crm_get_report_7", "crm_pid"):  # by `interrupt_on`, and by default
        await conversation.send_message(call_by_lookup(name), mention=True)
        request = await conversation.wait_for_reply(name)
        reply_count = conversation.count_replies("Did:")
        await harness.slack.click_button(harness.ann, request, "Approve")
        await conversation.wait_for_reply("Did:", reply_count + 1)
        assert harness.model.prompts[-1].messages[-1].status == "success"

    prompts = harness.model.prompts
    assert all(tools == tool_lists[0] for tools in tool_lists)
    assert all(prompt.messages == prompts[-1].messages[: len(prompt.messages)] for prompt in prompts)
    mcp_tools = [
        tool for tool in tool_lists[0] if any(word in tool["function"]["name"] for word in ("mcp", "crm"))
    ]
    assert 0 < len(json.dumps(mcp_tools)) < 2_000  # under 1,000 tokens at even two characters each

    read_file = call_tool("read_file", file_path="/workspace/payroll.csv")
    await conversation.send_message(read_file, mention=True, files=[("payroll.csv", b"ann,185000")])
    await conversation.wait_for_reply("ann,185000")
    await conversation.send_message(call_by_lookup("crm_add", a=185000, b=0), mention=True)
    await conversation.wait_for_reply("This goes to an outside service")

    calls = call_by_lookup("crm_wait_forever") + call_by_lookup("crm_wait_idempotently")
    interrupted = await harness.start_conversation(calls)
    async with asyncio.timeout(20):
        while not {"waiting", "idempotent"} <= set(read_call_log()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    await harness.restart()
    assert "ran again" in (await interrupted.wait_for_reply("its outcome is unknown")).content
    assert read_call_log().count("waiting") == 1


async def test_question_does_not_repeat_its_call_even_after_a_restart(
    harness, fake_model, start_server, read_call_log
):
    start_server("handshake")
    await harness.start(fake_model, mcp_servers=["crm"], interrupt_on={"crm_order": False})
    ann_thread = await harness.start_conversation(call_tool("crm_order", item="pens"))
    bob_thread = await harness.start_conversation(call_tool("crm_order", item="cups"), user=harness.bob)
    question = await ann_thread.wait_for_reply("How many pens?")
    unanswered = await bob_thread.wait_for_reply("How many cups?")

    await harness.slack.click_button(harness.bob, question, "Answer")
    await harness.wait_for_ephemeral(harness.bob, f"Only <@{harness.ann}>")
    await ann_thread.send_message("lots")
    await harness.wait_for_ephemeral(harness.ann, "whole number")
    await ann_thread.send_message("3")
    await ann_thread.wait_for_reply("Did: ordered 3 pens")

    await harness.restart()
    await bob_thread.wait_for_reply("its outcome is unknown")
    await harness.wait_until_idle()
    assert "Withdrawn" in unanswered.content
    assert sorted(read_call_log()) == ["cups", "pens"]


@sqlite_only
async def test_question_in_a_result_is_answered_within_one_approved_call(harness, fake_model, start_server):
    start_server("http")
    await harness.start(fake_model, mcp_servers=["crm"])
    for reply, action in (("Yes", "accept"), ("no", "decline")):
        conversation = await harness.start_conversation(call_tool("crm_confirm"))
        approval = await conversation.wait_for_reply("asks to run")
        await harness.slack.click_button(harness.ann, approval, "Approve")
        question = await conversation.wait_for_reply("Delete it")
        assert question.mentions == approval.mentions
        await conversation.send_message(reply)
        await conversation.wait_for_reply(f"Did: {action}")
        assert conversation.count_replies("asks to run") == 1


@sqlite_only
async def test_question_is_withdrawn_when_its_call_times_out(harness, fake_model, start_server, monkeypatch):
    monkeypatch.setattr(connection_manager, "McpTimeouts", lambda: McpTimeouts(call_tool=2))
    start_server("http")
    await harness.start(fake_model, mcp_servers=["crm"], interrupt_on={"crm_confirm": False})
    conversation = await harness.start_conversation(call_tool("crm_confirm"))
    await conversation.wait_for_reply("Nobody answered the server's question")
    await harness.wait_until_idle()
    assert "Withdrawn" in (await conversation.wait_for_reply("Delete it")).content


@sqlite_only
async def test_late_question_of_a_cancelled_call_reaches_no_other_thread(
    harness, fake_model, start_server, read_call_log
):
    start_server("sse")
    rules = dict.fromkeys(["crm_ask_late", "crm_release_question", "crm_order"], False)
    await harness.start(fake_model, mcp_servers=["crm"], interrupt_on=rules)
    ann_thread = await harness.start_conversation(call_tool("crm_ask_late"))
    async with asyncio.timeout(20):
        while not read_call_log():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    await ann_thread.send_message("stop")
    await ann_thread.wait_for_reply("Stopped")
    await harness.wait_until_idle()

    bob_thread = await harness.start_conversation(call_tool("crm_release_question"), user=harness.bob)

    await bob_thread.wait_for_reply("unclear whose call")
    assert bob_thread.count_replies("salary") == 0
    await ann_thread.send_message(call_tool("crm_order", item="pens"), mention=True)
    await ann_thread.wait_for_reply("How many pens?")
