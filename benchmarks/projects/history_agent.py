"""A project whose tool gives a conversation a long history in one step."""

from collections.abc import Iterator

from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langgraph.types import Command

from agents import define_deep_agent

_TEXT = "The quarterly figures rose in most regions and fell in a few of them. " * 3
_MESSAGES_PER_TURN = 4


def _generate_turn(number: int) -> Iterator[BaseMessage]:
    call_id, metadata = f"call_{number}", {"model_provider": "openai", "finish_reason": "stop"}
    call = {"name": "ls", "args": {"path": "/workspace"}, "id": call_id}
    yield HumanMessage(_TEXT, id=f"question_{number}")
    yield AIMessage("", tool_calls=[call], id=f"step_{number}", response_metadata=metadata)
    yield ToolMessage(_TEXT, tool_call_id=call_id, name="ls", id=f"result_{number}")
    yield AIMessage(_TEXT, id=f"answer_{number}", response_metadata=metadata)


@tool
async def extend_history(message_count: int, runtime: ToolRuntime) -> Command[None]:
    """Append turns to the history."""
    messages: list[BaseMessage] = [ToolMessage("Done.", tool_call_id=runtime.tool_call_id)]
    for number in range(message_count // _MESSAGES_PER_TURN):
        messages += _generate_turn(number)
    return Command(update={"messages": [*messages, HumanMessage(_TEXT)]})


agent = define_deep_agent(tools=[extend_history])
