"""Decides which calls need approval because of what the model has read. `interrupt_on` overrides this."""

from collections.abc import Collection
from dataclasses import replace

from deepagents.backends.utils import validate_path
from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import ToolCall

from agents.core.entities import FILES_SOURCE
from agents.db.known_urls import find_url_origin
from agents.db.memories import list_memories
from agents.db.transaction import Transaction
from agents.db.uploads import count_uploads, find_uploaded_file, list_upload_blob_ids
from agents.graph.schedule_rules import check_schedule_change, is_schedule_change
from agents.runtime.context import get_run
from agents.runtime.run import Run
from agents.services.commands import parse_task_id
from agents.services.provenance import find_untrusted_source
from agents.tools.data_flow import DataFlow, get_data_flow
from agents.tools.tasks import normalize_agent_name

FILE_WRITING_TOOL_NAMES = ("write_file", "edit_file", "delete")
UNKNOWN_URL_REASON = (
    "This address did not come from a person, a search result or a page that I read. "
    "Opening it sends everything in it to that site."
)


async def find_approval_reason(request: ToolCallRequest, remote_agent_names: Collection[str]) -> str:
    """Return why the call needs approval, in words for the approver, or an empty string."""
    run, call = get_run(request.runtime), request.tool_call
    flow = get_data_flow(request.tool) if request.tool else DataFlow()
    if flow.url_argument:
        return await run.database.read(_check_url, run, str(call["args"].get(flow.url_argument)))
    if flow.sends_data_out:
        return await run.database.read(_check_outbound_call, run)
    if remote_agent_names and call["name"] in ("start_async_task", "update_async_task"):
        return await run.database.read(_check_brief, run, call, remote_agent_names)
    if is_schedule_change(request.tool):
        return await run.database.read(check_schedule_change, run, call)
    if call["name"] in FILE_WRITING_TOOL_NAMES:
        return await run.database.read(_check_file_change, run, str(call["args"].get("file_path")))
    if call["name"] == "remember":
        return await run.database.read(_check_new_memory, run)
    if call["name"] == "forget":
        return await run.database.read(_check_erased_memory, run, str(call["args"].get("note_id")))
    return ""


async def fetch_disclosure_scope(request: ToolCallRequest) -> list[str]:
    """Return the private data that the call could send out. "Allow for this task" covers no more than it."""
    run, flow = get_run(request.runtime), get_data_flow(request.tool) if request.tool else DataFlow()
    if not (flow.url_argument or flow.sends_data_out):
        return []
    return await run.database.read(_list_private_data, run)


def _list_private_data(transaction: Transaction, run: Run) -> list[str]:
    sources = transaction.get_thread(run.thread.id).exposure.private_sources
    if FILES_SOURCE not in sources:
        return list(sources)
    return [*sources, *list_upload_blob_ids(transaction, run.thread.conversation_id)]


def _check_url(transaction: Transaction, run: Run, url: str) -> str:
    if find_url_origin(transaction, run.thread.conversation_id, url):
        return ""
    sources = _format_private_sources(transaction, run)
    return UNKNOWN_URL_REASON + (sources and f" It could include details from {sources}.")


def _check_outbound_call(transaction: Transaction, run: Run) -> str:
    sources = _format_private_sources(transaction, run)
    return sources and f"This goes to an outside service, and could include details from {sources}."


def _format_private_sources(transaction: Transaction, run: Run) -> str:
    return " and ".join(transaction.get_thread(run.thread.id).exposure.private_sources)


def _check_brief(
    transaction: Transaction, run: Run, call: ToolCall, remote_agent_names: Collection[str]
) -> str:
    """A remote subagent runs outside these rules, so they apply to what it is sent."""
    if call["name"] == "start_async_task":
        agent_name = str(call["args"].get("subagent_type"))
    else:
        task = transaction.find_thread(parse_task_id(str(call["args"].get("task_id"))))
        agent_name = task.agent_name if task else ""
    is_remote = normalize_agent_name(agent_name) in map(normalize_agent_name, remote_agent_names)
    return _check_outbound_call(transaction, run) if is_remote else ""


def _check_file_change(transaction: Transaction, run: Run, raw_path: str) -> str:
    try:
        path = validate_path(raw_path)  # as the tool normalizes it
    except ValueError:
        return ""  # the tool refuses this path too
    thread = transaction.get_thread(run.thread.id)
    if (uploaded_path := find_uploaded_file(transaction, thread.conversation_id, path)) is None:
        return ""
    if count_uploads(transaction, thread.conversation_id) == 1:  # a file's text may change that file
        thread = replace(thread, exposure=thread.exposure.exclude_files())
    source = find_untrusted_source(thread, run.requester_id)
    return source and (
        f"This changes or deletes {uploaded_path}, which a person uploaded. "
        f"I have read {source}, so this may not be your wish."
    )


def _check_new_memory(transaction: Transaction, run: Run) -> str:
    source = find_untrusted_source(transaction.get_thread(run.thread.id), run.requester_id)
    return source and (
        f"I have read {source}, so this note may not be your own words. "
        "I would rely on it in every later conversation here."
    )


def _check_erased_memory(transaction: Transaction, run: Run, memory_id: str) -> str:
    source = find_untrusted_source(transaction.get_thread(run.thread.id), run.requester_id)
    texts = {str(memory.id): memory.text for memory in list_memories(transaction, run.thread.channel_id)}
    return source and (
        f"I have read {source}, so erasing this note may not be your wish: {texts.get(memory_id, memory_id)}"
    )
