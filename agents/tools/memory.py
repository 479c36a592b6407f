"""The `remember` and `forget` tools. Models and Slack users know a memory as a note."""

from typing import Annotated

from langchain_core.tools import tool

from agents.runtime.context import RunToolRuntime
from agents.services.memories import erase_and_show_memory, save_memory


@tool
async def remember(
    note: Annotated[str, "One lasting fact or preference, in a sentence."], runtime: RunToolRuntime
) -> str:
    """Keep a note for later conversations in this channel or DM. Everybody here can read it."""
    run = runtime.context.run
    await run.write(save_memory, note, run.requester_id)
    return "Noted."


@tool
async def forget(note_id: Annotated[int, "The number in front of the note."], runtime: RunToolRuntime) -> str:
    """Erase a note that is wrong or no longer wanted."""
    await runtime.context.run.write(erase_and_show_memory, note_id)
    return "Erased."
