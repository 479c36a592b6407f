"""The built-in subagents as graphs for an Agent Protocol server. `langgraph.json` lists them.

On the server they have no `Run` and no database, so their files are in the graph's state.
"""

import asyncio
import json
import os
import threading
from collections.abc import Callable, Coroutine, Iterator
from functools import cache, wraps
from typing import Any

from deepagents import create_deep_agent
from deepagents.backends import StateBackend
from deepagents.backends.protocol import ExecuteResponse, SandboxBackendProtocol
from langchain_core.tools import tool
from langgraph.types import interrupt

from agents.core.errors import UserFacingError
from agents.core.policy import RuntimePolicy
from agents.graph import prompts
from agents.graph.history_urls import build_fetch_page_rule
from agents.graph.middleware.model_call import ModelCallMiddleware
from agents.graph.middleware.tool_errors import ToolErrorRedactionMiddleware
from agents.graph.model.chat_models import ModelResolver
from agents.graph.model.retry import ModelRetrier
from agents.project import builtin_subagents
from agents.sandbox import BubblewrapSandbox, MemoryWorkspace
from agents.services.files import WORKSPACE_PATH
from agents.tools.shell import DEFAULT_COMMAND_TIMEOUT_SECONDS, MAX_COMMAND_TIMEOUT_SECONDS

_REMOTE_FILES_PROMPT = """\
You run on a server of your own, which changes what is said above about files: you see none of the \
conversation's, nobody else sees yours, and there is no share_file. Put whatever people need, such as code \
or a diff, in your last message."""
# The state holds only regular files, so this one lists the kind and link target of every other path.
_FILE_KINDS_PATH = "/.file_kinds.json"

type _AsyncFunction[**P, T] = Callable[P, Coroutine[Any, Any, T]]


def _bind_to_selector_loop[**P, T](function: _AsyncFunction[P, T]) -> _AsyncFunction[P, T]:
    """For a `function` that starts a process: the server's uvloop would fork, and gRPC crash the child."""

    @wraps(function)
    async def run_in_selector_loop(*args: P.args, **kwargs: P.kwargs) -> T:
        future = asyncio.run_coroutine_threadsafe(function(*args, **kwargs), _get_selector_loop())
        return await asyncio.wrap_future(future)

    return run_in_selector_loop


@cache
def _get_selector_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.SelectorEventLoop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


class _SandboxedStateBackend(StateBackend, SandboxBackendProtocol):
    """Copies the state's files into the sandbox for each command, and its changes back."""

    @property
    def id(self) -> str:
        return "bubblewrap"

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Deep Agents passes `timeout` to a backend only if this method has that parameter."""
        return ExecuteResponse("Commands run only when the graph is run asynchronously.", 1)

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        workspace = self._load_workspace()
        timeout = min(timeout or DEFAULT_COMMAND_TIMEOUT_SECONDS, MAX_COMMAND_TIMEOUT_SECONDS)
        try:
            result = await _bind_to_selector_loop(BubblewrapSandbox().run)(command, workspace, timeout)
        except UserFacingError as error:
            return ExecuteResponse(str(error), 1)
        self._save_changes(workspace, result.deleted_paths)
        return ExecuteResponse(result.output, result.exit_code)

    def _load_workspace(self) -> MemoryWorkspace:
        downloads = self.download_files(list(self._walk_files(WORKSPACE_PATH)))
        contents = {download.path: download.content or b"" for download in downloads}
        kinds = {}
        for path, (kind, target) in self._load_file_kinds().items():
            if (kind == "executable") == (path in contents):  # else a file tool has deleted or replaced it
                kinds[path] = kind
                contents.setdefault(path, os.fsencode(target))
        return MemoryWorkspace(contents, kinds)

    def _save_changes(self, workspace: MemoryWorkspace, deleted_paths: list[str]) -> None:
        file_kinds = self._load_file_kinds()
        regular_files = {}
        for path in deleted_paths:
            file_kinds.pop(path, None)
            self.delete(path)
        for path, content in workspace.written_contents.items():
            file_kinds.pop(path, None)
            if kind := workspace.written_kinds.get(path):
                file_kinds[path] = [kind, os.fsdecode(content) if kind == "symlink" else ""]
            if kind in (None, "executable"):
                regular_files[path] = content
            else:
                self.delete(path)
        self.upload_files([*regular_files.items(), (_FILE_KINDS_PATH, json.dumps(file_kinds).encode())])

    def _load_file_kinds(self) -> dict[str, list[str]]:
        [download] = self.download_files([_FILE_KINDS_PATH])
        return dict(json.loads(download.content or b"{}"))

    def _walk_files(self, directory: str) -> Iterator[str]:
        """`glob` would skip the names that start with a dot."""
        for entry in self.ls(directory).entries or ():
            if entry.get("is_dir"):
                yield from self._walk_files(entry["path"])
            else:
                yield entry["path"]


@tool
async def ask_user(question: str) -> str:
    """Ask the person a question and wait. Only for what you cannot find out or fairly assume."""
    return f"They answered: {interrupt(question)}"


def _build_graph(subagent: dict[str, Any], **options: Any) -> Any:
    policy = RuntimePolicy()
    model = ModelResolver(policy).resolve_model(os.environ.get("MODEL"))
    tools = [
        web_tool.model_copy(update={"coroutine": _bind_to_selector_loop(web_tool.coroutine)})
        for web_tool in subagent["tools"]
    ]
    retrier = ModelRetrier(policy.model_retries, None)
    return create_deep_agent(
        model,
        [*tools, ask_user],
        system_prompt="\n\n".join([prompts.SUBAGENT, subagent["system_prompt"], _REMOTE_FILES_PROMPT]),
        middleware=[ToolErrorRedactionMiddleware(), ModelCallMiddleware(model, retrier)],
        name=subagent["name"],
        **options,
    )


researcher = _build_graph(builtin_subagents.researcher, interrupt_on={"fetch_page": build_fetch_page_rule()})
coder = _build_graph(
    builtin_subagents.coder, backend=_SandboxedStateBackend(), interrupt_on={"execute": True}
)
