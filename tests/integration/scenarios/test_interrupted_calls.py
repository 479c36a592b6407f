"""A call that a restart interrupted runs again only if it is idempotent, or a person asks."""

import asyncio
import json
import sys

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_tool_call
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt
from sqlalchemy import select

from agents.db.schema import checkpoints
from tests.support.fake_model import WORKER, call_tool, start_task
from tests.support.harness import RecordingModel

UNKNOWN = "its outcome is unknown"
sqlite_only = pytest.mark.parametrize("storage_settings", ["default"], indirect=True)

MCP_SERVER = """
import asyncio
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("hints", log_level="ERROR")


async def block_once(name: str) -> str:
    marker = Path(name + ".started")
    if not marker.exists():
        marker.touch()
        await asyncio.Event().wait()
    return name + " ran again"


server.add_tool(block_once, name="read", annotations=ToolAnnotations(read_only_hint=True))
server.add_tool(block_once, name="put", annotations=ToolAnnotations(idempotent_hint=True))
server.add_tool(block_once, name="post")
server.run()
"""


@pytest.fixture
def started():
    """The name of each call that has started."""
    return []


@pytest.fixture
def tools(started):
    async def block_once(name: str) -> str:
        """Block the first call with `name` for ever."""
        started.append(name)
        if started.count(name) == 1:
            await asyncio.Event().wait()
        return f"{name} ran again"

    hinted_tool = tool("put_record")(block_once)
    hinted_tool.metadata = {"idempotentHint": True}
    return [tool("send_invoices")(block_once), tool("get_build")(block_once), hinted_tool]


def list_checkpoint_entries(transaction):
    rows = transaction.fetch_all(select(checkpoints))
    return {row.seq: JsonPlusSerializer().loads_typed((row.encoding, row.data)) for row in rows}


def list_call_records(transaction):
    return [entry for entry in list_checkpoint_entries(transaction).values() if entry[0] == "call"]


async def test_only_idempotent_calls_run_again_in_every_kind_of_agent(
    harness, start_bot, fake_model, tools, started
):
    def build_calls(prefix):
        return "".join(call_tool(each.name, name=f"{prefix}-{each.name}") for each in tools)

    def run_in_foreground(agent):
        return call_tool("task", subagent_type=agent, description=build_calls(agent))

    compiled_graph = create_agent(RecordingModel(fake_model), tools)
    subagents = [
        WORKER,
        WORKER | {"name": "compiled", "runnable": compiled_graph},
        {"name": "compiled-foreground", "description": "Works.", "runnable": compiled_graph},
    ]
    await start_bot(tools=tools, interrupt_on={}, idempotent_tools=["get_build"], subagents=subagents)
    scripts = {
        "orchestrator": build_calls("orchestrator"),
        **{agent: start_task(build_calls(agent), agent) for agent in ("worker", "compiled")},
        **{agent: run_in_foreground(agent) for agent in ("general-purpose", "compiled-foreground")},
    }
    conversations = {agent: await harness.start_conversation(script) for agent, script in scripts.items()}
    await harness.slack.wait_until(lambda: len(started) == len(scripts) * len(tools))
    assert len(await harness.database.read(list_call_records)) == len(scripts)

    await harness.restart()

    for agent, conversation in conversations.items():
        await conversation.wait_for_reply(UNKNOWN)
        assert [started.count(f"{agent}-{each.name}") for each in tools] == [1, 2, 2]
    await harness.wait_until_idle()
    assert await harness.database.read(list_call_records) == []


@sqlite_only
async def test_background_tool_ends_as_an_error_and_runs_again_on_retry(harness, start_bot, tools, started):
    await start_bot(tools=tools, interrupt_on={}, background_tools=["send_invoices", "put_record"])
    conversation = await harness.start_conversation(
        call_tool("send_invoices", name="march") + call_tool("put_record", name="total")
    )
    task = await harness.wait_for_task("send_invoices")
    await harness.slack.wait_until(lambda: len(started) == 2)

    await harness.restart()

    failure = await task.wait_for_reply(UNKNOWN)
    await task.wait_for_card_text("error")
    await conversation.wait_for_reply(UNKNOWN)
    await conversation.wait_for_reply("total ran again")
    assert started.count("march") == 1
    await harness.slack.click_button(harness.ann, failure, "Retry")
    await conversation.wait_for_reply("march ran again")


@sqlite_only
@pytest.mark.parametrize(
    "change", [{"background_tools": ["send_invoices"]}, {"interrupt_on": {"send_invoices": True}}], ids=str
)
async def test_interrupted_call_is_not_repeated_after_a_redeploy(harness, start_bot, tools, started, change):
    await start_bot(tools=tools, interrupt_on={})
    conversation = await harness.start_conversation(call_tool("send_invoices", name="march"))
    await harness.slack.wait_until(lambda: started)
    await harness.stop()
    await start_bot(**{"tools": tools, "interrupt_on": {}} | change)
    await conversation.wait_for_reply(f"Did: This call was cut off by a restart, so {UNKNOWN}")
    assert (started, harness.list_task_cards()) == (["march"], [])


@sqlite_only
async def test_call_is_not_repeated_from_a_checkpoint_in_the_first_format(harness, start_bot, tools, started):
    @tool
    def ask_month() -> str:
        """Pause for an answer."""
        return f"chose {interrupt('Which month?')}"

    def convert_to_first_format(transaction):
        """That format has no call records, and no parent id in a checkpoint's entry."""
        for seq, entry in list_checkpoint_entries(transaction).items():
            if entry[0] == "call":
                transaction.execute(checkpoints.delete().where(checkpoints.c.seq == seq))
            elif entry[0] == "checkpoint":
                _, data = JsonPlusSerializer().dumps_typed(entry[:3])
                transaction.execute(checkpoints.update().where(checkpoints.c.seq == seq).values(data=data))

    await start_bot(tools=[*tools, ask_month], interrupt_on={})
    paused = await harness.start_conversation(call_tool("ask_month"))
    await paused.wait_for_reply("Which month?")
    running = await harness.start_conversation(
        call_tool("send_invoices", name="march") + call_tool("put_record", name="total")
    )
    await harness.slack.wait_until(lambda: len(started) == 2)
    await harness.database.write(convert_to_first_format)

    await harness.restart()

    assert "total ran again" in (await running.wait_for_reply(UNKNOWN)).content
    assert started.count("march") == 1
    await paused.send_message("April")
    await paused.wait_for_reply("chose April")


@sqlite_only
@pytest.mark.slow
async def test_mcp_call_runs_again_only_with_a_read_only_or_idempotent_hint(harness, start_bot, tmp_path):
    (tmp_path / "server.py").write_text(MCP_SERVER)
    servers = {"crm": {"command": sys.executable, "args": ["server.py"]}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    names = ["read", "put", "post"]
    await start_bot(mcp_servers=["crm"], interrupt_on={f"crm_{name}": False for name in names})
    conversation = await harness.start_conversation("".join(call_tool(f"crm_{n}", name=n) for n in names))
    await harness.slack.wait_until(lambda: len(list(tmp_path.glob("*.started"))) == len(names), 40)

    await harness.restart()

    reply = await conversation.wait_for_reply(UNKNOWN, timeout=40)
    assert [f"{name} ran again" in reply.content for name in names] == [True, True, False]


@sqlite_only
async def test_no_call_is_repeated_however_a_project_builds_its_subagent(
    harness, start_bot, fake_model, tools, started
):
    def build_graph(checkpointer=None, **node_options):
        async def call_model(state):
            return {"messages": [await RecordingModel(fake_model).ainvoke(state["messages"])]}

        graph = StateGraph(MessagesState).add_node("model", call_model)
        graph.add_node("tools", ToolNode(tools, **node_options)).add_edge("tools", "model")
        graph.add_edge(START, "model").add_conditional_edges("model", tools_condition)
        return graph.compile(checkpointer=checkpointer)

    async def send_invoices(state):
        return {"messages": [AIMessage(await tools[0].ainvoke({"name": "function"}))]}

    outer_graph = StateGraph(MessagesState).add_node("inner", build_graph(False)).add_edge(START, "inner")
    runnables = {
        "sync-wrapper": build_graph(wrap_tool_call=lambda request, handler: handler(request)),
        "no-checkpointer": build_graph(False),
        "nested": outer_graph.compile(),
        "function": RunnableLambda(send_invoices),
    }
    subagents = [
        {"name": name, "description": "Works.", "runnable": each} for name, each in runnables.items()
    ]
    await start_bot(subagents=[*subagents, WORKER | {"runnable": build_graph(False)}], interrupt_on={})
    scripts = [
        start_task(call_tool("send_invoices", name="worker")),
        *(
            call_tool("task", subagent_type=name, description=call_tool("send_invoices", name=name))
            for name in runnables
        ),
    ]
    conversations = [await harness.start_conversation(script) for script in scripts]
    await harness.slack.wait_until(lambda: len(started) == len(scripts))

    await harness.restart()

    for conversation in conversations:
        await conversation.wait_for_reply(UNKNOWN)
    assert sorted(started) == sorted(["worker", *runnables])


@sqlite_only
@pytest.mark.parametrize("is_background", [True, False])
async def test_restore_between_a_graphs_resume_and_its_call_runs_nothing(
    harness, start_bot, fake_model, is_background
):
    has_resumed = asyncio.Event()

    @wrap_tool_call
    async def block_first_call(request, handler):
        if not has_resumed.is_set():
            has_resumed.set()
            await asyncio.Event().wait()
        return await handler(request)

    middleware = [HumanInTheLoopMiddleware({"deploy": True}), block_first_call]
    graph = create_agent(RecordingModel(fake_model), fake_model.tools, middleware=middleware)
    await start_bot(subagents=[WORKER | {"runnable": graph, "async": is_background}], interrupt_on={})
    deploy = call_tool("deploy", target="prod")
    conversation = await harness.start_conversation(
        start_task(deploy) if is_background else call_tool("task", subagent_type="worker", description=deploy)
    )
    await harness.slack.click_button(harness.ann, await conversation.wait_for_reply("asks to run"), "Approve")
    await harness.slack.wait_until(has_resumed.is_set)
    await harness.stop()
    (harness.project_directory / "data" / "identity").unlink()  # as in a new DATA_DIR

    await harness.start_service()

    await conversation.wait_for_reply(UNKNOWN)
    await harness.wait_until_idle()
    assert fake_model.executed == []
