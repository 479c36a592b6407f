"""The `wait` tool of tasks."""

from langchain_core.tools import tool

from agents.runtime.context import RunToolRuntime, get_tool_call_key
from agents.runtime.interrupts import pause_run
from agents.services.timers import suspend_task
from agents.tools.data_flow import declare_data_flow
from agents.tools.hints import mark_idempotent


@mark_idempotent
@declare_data_flow(returns_untrusted_text=False)
@tool
async def wait(seconds: float, runtime: RunToolRuntime) -> str:
    """Sleep at no cost, for up to 30 days, as between checks on something slow."""
    if await runtime.context.run.write(suspend_task, get_tool_call_key(runtime), seconds):
        pause_run()
    return "That time has passed."
