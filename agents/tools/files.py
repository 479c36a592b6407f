"""The `share_file` tool. Deep Agents supplies the other file tools."""

from typing import Annotated

from langchain_core.tools import BaseTool

from agents.repositories import file_access
from agents.repositories.manager import WorkingCopyManager
from agents.repositories.work_tree import run_blocking
from agents.runtime.context import RunToolRuntime, get_tool_call_key
from agents.services.blobs import release_blobs_on_error, store_blob
from agents.services.files import check_file_size, enqueue_shared_blob, enqueue_shared_file
from agents.tools.closure_tools import closure_tool


def build_share_tool(working_copies: WorkingCopyManager | None) -> BaseTool:
    @closure_tool()
    async def share_file(path: Annotated[str, "The file's absolute path."], runtime: RunToolRuntime) -> str:
        """Send one of this conversation's files to the people in the thread."""
        run, tool_call_key = runtime.context.run, get_tool_call_key(runtime)
        if working_copies and (repository := await working_copies.find_repository_by_path(run, path)):
            async with working_copies.open_path(run, repository, path) as (copy, relative_path):
                file_path, entry = await run_blocking(file_access.get_regular_file, copy.tree, relative_path)
                check_file_size(path, entry.size_bytes)
                blob = await store_blob(run.database, copy.tree.iter_content(file_path, entry))
            async with release_blobs_on_error(run.database, [blob]):
                await run.write(enqueue_shared_blob, path, blob, tool_call_key)
        else:
            await run.write(enqueue_shared_file, path, tool_call_key)
        return f"Shared {path}."

    return share_file
