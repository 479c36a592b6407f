"""The `ask_user` tool."""

from langchain_core.messages import ToolMessage
from langchain_core.tools import tool

from agents.core.entities import InputRequestSpec
from agents.runtime.context import RunToolRuntime, get_tool_call_key
from agents.runtime.interrupts import pause_run
from agents.runtime.messages import mark_reply_source
from agents.services.input_requests import get_or_create_request
from agents.tools.hints import mark_idempotent


@mark_idempotent
@tool
async def ask_user(question: str, runtime: RunToolRuntime) -> ToolMessage:
    """Ask the person a question and wait. Only for what you cannot find out or fairly assume."""
    spec = InputRequestSpec(kind="question", idempotency_key=get_tool_call_key(runtime), text=question)
    request = await runtime.context.run.write(get_or_create_request, spec)
    if request.status == "open":
        pause_run()
    text = f"They answered: {request.reply}" if request.status == "answered" else "Nobody answered in time."
    return mark_reply_source(ToolMessage(text, tool_call_id=runtime.tool_call_id, name="ask_user"), request)
