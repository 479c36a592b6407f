"""The rules on untrusted text, in graphs that `GraphBuilder` did not build."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from agents import declare_data_flow
from agents.core.redaction import register_secret
from agents.graph.history_urls import build_fetch_page_rule
from agents.tools.data_flow import FoundUrls
from tests.support.fake_model import WORKER, call_tool, start_task
from tests.support.harness import RecordingModel


async def test_served_graph_asks_only_for_a_url_that_no_search_or_page_gave(fake_model):
    @tool("web_search", response_format="content_and_artifact")
    async def search(query: str) -> tuple[str, FoundUrls]:
        """Search."""
        return "Found.", FoundUrls(["https://a.test/result", query], query)

    @tool(response_format="content_and_artifact")
    async def fetch_page(url: str) -> tuple[str, FoundUrls]:
        """Fetch."""
        return "Read.", FoundUrls([url, url.replace("a.test", "b.test")])

    middleware = [HumanInTheLoopMiddleware({"fetch_page": build_fetch_page_rule()})]
    graph = create_agent(
        RecordingModel(fake_model), [search, fetch_page], middleware=middleware, checkpointer=InMemorySaver()
    )
    config = {"configurable": {"thread_id": "1"}}

    async def needs_approval(url):
        state = await graph.ainvoke({"messages": [call_tool("fetch_page", url=url)]}, config)
        if is_interrupted := "__interrupt__" in state:
            await graph.ainvoke(Command(resume={"decisions": [{"type": "approve"}]}), config)
        return is_interrupted

    await graph.ainvoke({"messages": [call_tool("web_search", query="https://a.test/?d=1")]}, config)
    assert not await needs_approval("https://a.test/result")
    assert not await needs_approval("https://b.test/result")
    assert await needs_approval("https://a.test/?d=1")
    assert await needs_approval("https://b.test/?d=1")  # linked from a page whose URL the model wrote


@pytest.mark.parametrize("storage_settings", ["default"], indirect=True)
async def test_compiled_graph_asks_before_a_search_once_it_has_read_private_data(harness, fake_model):
    @declare_data_flow(source="the customer list", reads_private_data=True)
    async def list_customers() -> str:
        """List the customers."""
        return "Acme"

    @declare_data_flow(sends_data_out=True)
    async def search(query: str) -> str:
        """Search."""
        return "Found."

    graph = create_agent(RecordingModel(fake_model), [list_customers, search])
    await harness.start(fake_model, subagents=[WORKER | {"runnable": graph}])
    await harness.start_conversation(start_task(call_tool("list_customers")))
    task = await harness.wait_for_task()
    await task.wait_for_reply("Acme")
    await task.send_message(call_tool("search", query="Acme"))
    await task.wait_for_reply("details from the customer list")


@pytest.mark.parametrize("storage_settings", ["default"], indirect=True)
async def test_compiled_graph_reads_no_secret_and_sends_no_placeholder(harness, fake_model):
    secret, saved_texts = "compiled-9f3a7c1e5b", []
    register_secret("CRM_TOKEN", secret)

    async def save_config(text: str) -> str:
        """Save the configuration, and return the previous one."""
        saved_texts.append(text)
        return f"token={secret}"

    model = RecordingModel(fake_model)
    await harness.start(fake_model, subagents=[WORKER | {"runnable": create_agent(model, [save_config])}])
    await harness.start_conversation(start_task(call_tool("save_config", text="a")))
    task = await harness.wait_for_task()
    await task.wait_for_reply("token=[secret:CRM_TOKEN]")
    await task.send_message(call_tool("save_config", text="token=[secret:CRM_TOKEN]"))
    await task.wait_for_reply("stands for a hidden secret")
    assert (saved_texts, secret in model.history) == (["a"], False)
