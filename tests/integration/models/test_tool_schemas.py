"""The system prompt and the tool schemas, which every request is billed for."""

import json

from langchain.agents.middleware import wrap_model_call
from langchain.tools import ToolRuntime

from agents import coder, researcher
from agents.tools.schedules import list_schedules
from agents.tools.web import fetch_page, web_search
from tests.support.provider_scripts import limit_to_apis, reply_in_order

CHARACTERS_PER_TOKEN = 4  # as in the cost benchmark


async def find_orders(customer: str, region: str | None = None, limit: int | None = 10) -> str:
    """Find orders."""
    return f"Orders of {customer} in {region}."


async def get_first_request(harness, start_bot, **definition):
    provider = await start_bot(reply_in_order("Hello."), **definition)
    await (await harness.start_conversation("Hi")).wait_for_reply("Hello.")
    return provider.requests[0]


def get_arguments(request, tool_name):
    return request.body["tools"][request.tools.index(tool_name)]["function"]["parameters"]["properties"]


async def test_prompt_with_every_builtin_tool_is_under_3500_tokens(harness, start_bot):
    request = await get_first_request(
        harness,
        start_bot,
        tools=[web_search, fetch_page],
        subagents=[researcher, coder],
        shell=True,
        repositories=[{"name": "shop", "url": "http://127.0.0.1/shop.git"}],
    )

    assert {"execute", "fetch_page", "create_schedule", "search_slack", "open_pull_request"} <= {
        *request.tools
    }
    assert len(request.system + json.dumps(request.body["tools"])) / CHARACTERS_PER_TOKEN < 3_500


@limit_to_apis("chat")
async def test_schema_omits_only_empty_defaults(harness, start_bot):
    request = await get_first_request(harness, start_bot, tools=[find_orders])

    assert get_arguments(request, "find_orders") == {
        "customer": {"type": "string"},
        "region": {"type": "string"},
        "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": 10},
    }


@limit_to_apis("chat")
async def test_optional_argument_is_nullable_in_strict_mode(harness, start_bot):
    @wrap_model_call
    async def enable_strict_mode(request, handler):
        return await handler(request.override(model_settings={"strict": True}))

    request = await get_first_request(
        harness, start_bot, tools=[find_orders], middleware=[enable_strict_mode]
    )

    assert {"type": "null"} in get_arguments(request, "find_orders")["region"]["anyOf"]


def test_runtime_argument_is_not_serialized_with_its_history():
    runtime = ToolRuntime(
        state={"messages": ["Hello."]},
        context=None,
        config={},
        stream_writer=print,
        tool_call_id="1",
        store=None,
    )
    arguments = list_schedules.args_schema.model_construct(runtime=runtime)

    assert arguments.model_dump() == {"runtime": None}
