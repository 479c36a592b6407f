"""Records what each tool call lets the model read."""

from typing import Any

from deepagents.backends.utils import validate_path
from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import ToolCall, ToolMessage

from agents.core.entities import Exposure, Thread
from agents.db.file_owners import find_unowned_file
from agents.db.transaction import Transaction
from agents.graph.middleware.types import RunMiddleware, ToolHandler
from agents.runtime.context import get_run
from agents.runtime.run import Run
from agents.services.provenance import add_exposure, record_page_urls, record_search_urls
from agents.tools.data_flow import DataFlow, FoundUrls, get_data_flow

_PATH_ARGUMENT_BY_TOOL = {"read_file": "file_path", "edit_file": "file_path", "grep": "path"}


class ProvenanceMiddleware(RunMiddleware):
    """Must follow `ApprovalMiddleware`, to see only the calls that run, with their final arguments."""

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> Any:
        if request.tool is None:
            return await handler(request)
        run, call, flow = get_run(request.runtime), request.tool_call, get_data_flow(request.tool)
        # Before the call, because an error message can also hold what the tool read.
        await _record_exposure(run, call, flow)
        result = await handler(request)
        if not (isinstance(result, ToolMessage) and isinstance(found := result.artifact, FoundUrls)):
            return result
        if flow.url_argument:
            await run.write(record_page_urls, call["args"][flow.url_argument], found.urls)
        else:
            await run.write(record_search_urls, found.query, found.urls)
        return result.model_copy(update={"artifact": None})  # keeps the URLs out of the checkpoint


async def _record_exposure(run: Run, call: ToolCall, flow: DataFlow) -> None:
    source = flow.source or f"the result of {call['name']}"
    exposure = Exposure(
        private_sources=(source,) if flow.reads_private_data else (),
        untrusted_source=source if flow.returns_untrusted_text else "",
    )
    # An exposure only grows, so the run's snapshot can show that there is nothing to write.
    if run.thread.exposure.merge_exposure(exposure) != run.thread.exposure:
        run.thread.exposure = await run.write(_save_exposure, call, exposure)


def _save_exposure(transaction: Transaction, thread: Thread, call: ToolCall, exposure: Exposure) -> Exposure:
    if call["name"] not in _PATH_ARGUMENT_BY_TOOL or _reads_unowned_file(transaction, thread, call):
        add_exposure(thread, exposure)
    return thread.exposure


def _reads_unowned_file(transaction: Transaction, thread: Thread, call: ToolCall) -> bool:
    """Return False for a skill, a missing file, and a file that only `thread` has written."""
    try:
        path = validate_path(str(call["args"].get(_PATH_ARGUMENT_BY_TOOL[call["name"]]) or "/"))
    except ValueError:
        return False  # the tool refuses this path too
    return find_unowned_file(transaction, thread, path) is not None
