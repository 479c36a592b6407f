"""The `no_reply` tool. `InboxMiddleware` ends the turn after it, with no further model call."""

from langchain_core.tools import tool

from agents.runtime.answers import NO_REPLY_RESULT
from agents.runtime.context import RunToolRuntime
from agents.services.firing_outcomes import record_no_reply
from agents.tools.data_flow import declare_data_flow
from agents.tools.hints import mark_idempotent


@mark_idempotent
@declare_data_flow(returns_untrusted_text=False)
@tool
async def no_reply(reason: str, runtime: RunToolRuntime) -> str:
    """End a triggered turn without posting."""
    await runtime.context.run.write(record_no_reply, reason)
    return NO_REPLY_RESULT
