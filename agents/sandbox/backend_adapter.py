"""`Sandbox` implemented on any Deep Agents sandbox backend."""

import asyncio
import inspect
import itertools
import logging
import math
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agents.core.errors import UpstreamError, UserFacingError
from agents.sandbox.base import CommandResult, SandboxLimits, Workspace
from agents.sandbox.cancellation import run_shielded
from agents.sandbox.guest.backend_main import (
    EXIT_BUSY,
    PART_BYTES,
    STATE_DIRECTORY,
    get_part_path,
    get_program_path,
)
from agents.sandbox.guest_protocol import (
    GRACE_PERIOD_SECONDS,
    TRANSFER_TIMEOUT_SECONDS,
    build_guest_program,
    encode_request_header,
    receive_response,
)

if TYPE_CHECKING:
    from deepagents.backends.protocol import SandboxBackendProtocol

logger = logging.getLogger(__name__)

CALL_TIMEOUT_SECONDS = 120  # for each backend call other than the command itself
LEASE_POLL_INTERVAL_SECONDS = 0.5


class BackendSandbox:
    """Runs a command in a Deep Agents backend, which must be Linux with `python3` and an empty `/workspace`.

    Given a backend, commands run one at a time, and each one's files and processes are removed afterwards.
    Given a factory, each command gets a new backend. The factory may be sync or async, and returns either a
    backend, whose `aclose` or `close` is called afterwards, or a context manager that yields one.
    """

    def __init__(
        self,
        backend_or_factory: SandboxBackendProtocol | Callable[[], Any],
        limits: SandboxLimits | None = None,
    ) -> None:
        self._backend_or_factory = backend_or_factory
        self._limits = limits or SandboxLimits()
        self._lock = nullcontext() if callable(backend_or_factory) else asyncio.Lock()

    async def run(self, command: str, workspace: Workspace, timeout: float) -> CommandResult:
        header = await asyncio.to_thread(encode_request_header, command, workspace, timeout, self._limits)
        cleanup = AsyncExitStack()
        async with self._lock:
            try:
                session = _BackendSession(await run_shielded(self._open_backend(cleanup)))
                cleanup.push_async_callback(session.release_lease)
                await session.run_request(header, workspace.iter_contents(), timeout)
                async with asyncio.timeout(TRANSFER_TIMEOUT_SECONDS):
                    return await receive_response(session.iter_response(), workspace, self._limits)
            except UserFacingError:
                raise
            except Exception as error:
                # A provider's error message may contain its API key, so it goes only to the log.
                logger.exception("The sandbox backend failed")
                raise UpstreamError(
                    f"The sandbox failed with {type(error).__name__}; the log says more."
                ) from error
            finally:
                await run_shielded(_run_cleanup(cleanup))

    async def _open_backend(self, cleanup: AsyncExitStack) -> Any:
        if not callable(self._backend_or_factory):
            return self._backend_or_factory
        resource = await _call_sync_or_async(self._backend_or_factory)
        if isinstance(resource, AbstractAsyncContextManager):
            return await cleanup.enter_async_context(resource)
        if isinstance(resource, AbstractContextManager):
            backend = await _run_in_new_thread(resource.__enter__)
            cleanup.push_async_callback(_run_in_new_thread, partial(resource.__exit__, None, None, None))
            return backend
        if close := getattr(resource, "aclose", None) or getattr(resource, "close", None):
            cleanup.push_async_callback(_call_sync_or_async, close)
        return resource


class _BackendSession:
    """One command's use of a backend. `guest.backend_main` implements the guest side."""

    def __init__(self, backend: SandboxBackendProtocol) -> None:
        self._backend = backend
        self._session_id = uuid.uuid4().hex
        self._is_guest_installed = False

    async def run_request(self, header: bytes, contents: AsyncIterator[bytes], timeout: float) -> None:
        """Acquire the backend's lease, upload the request and run it."""
        # A cancelled backend call could still take effect after cleanup, so only the command is cancellable.
        await run_shielded(self._install_guest())
        await self._acquire_lease(timeout + GRACE_PERIOD_SECONDS + 2 * TRANSFER_TIMEOUT_SECONDS)
        async with asyncio.timeout(TRANSFER_TIMEOUT_SECONDS):
            await self._upload_request(header, contents)
        await self._run_guest("run", timeout=timeout + GRACE_PERIOD_SECONDS)

    async def iter_response(self) -> AsyncIterator[bytes]:
        """Download each part when it is needed. The response's header says where it ends."""
        for index in itertools.count():
            path = get_part_path(self._session_id, "response", index)
            [download] = await self._call_backend("download_files", [str(path)])
            if download.content is None:
                raise UpstreamError(f"The sandbox did not hand back the command's result: {download.error}")
            yield bytes(download.content)

    async def release_lease(self) -> None:
        if self._is_guest_installed:
            await self._run_guest("release")

    async def _upload_request(self, header: bytes, contents: AsyncIterator[bytes]) -> None:
        paths = (get_part_path(self._session_id, "request", index) for index in itertools.count())
        part = bytearray(header)
        async for piece in contents:
            if len(part) >= PART_BYTES:
                await run_shielded(self._upload_file(next(paths), bytes(part)))
                part.clear()
            part += piece
        await run_shielded(self._upload_file(next(paths), bytes(part)))

    async def _install_guest(self) -> None:
        await self._execute_command(f"mkdir -p {STATE_DIRECTORY}", CALL_TIMEOUT_SECONDS)
        program = await asyncio.to_thread(build_guest_program, "backend_main")
        await self._upload_file(get_program_path(self._session_id), program)
        self._is_guest_installed = True

    async def _acquire_lease(self, lease_seconds: float) -> None:
        # The holder may be another process, so there is no event to wait on.
        while await run_shielded(self._run_guest("acquire", lease_seconds)) == EXIT_BUSY:  # noqa: ASYNC110
            await asyncio.sleep(LEASE_POLL_INTERVAL_SECONDS)

    async def _run_guest(
        self, subcommand: str, *arguments: float, timeout: float = CALL_TIMEOUT_SECONDS
    ) -> int:
        argv = ["python3", "-I", get_program_path(self._session_id), subcommand, self._session_id, *arguments]
        return await self._execute_command(" ".join(map(str, argv)), timeout)

    async def _execute_command(self, command: str, timeout: float) -> int:
        """Return 0, or `EXIT_BUSY` if another session holds the lease. Any other exit code raises."""
        from deepagents.backends.protocol import execute_accepts_timeout

        options = {"timeout": math.ceil(timeout)} if execute_accepts_timeout(type(self._backend)) else {}
        response = await self._call_backend("execute", command, call_timeout=timeout, **options)
        if response.exit_code not in (0, EXIT_BUSY):
            raise UpstreamError(
                f"The sandbox failed with exit code {response.exit_code}: {response.output[-500:]}"
            )
        return int(response.exit_code)

    async def _upload_file(self, path: Path, content: bytes) -> None:
        [response] = await self._call_backend("upload_files", [(str(path), content)])
        if response.error:
            raise UpstreamError(f"The sandbox did not take the files: {response.error}")

    async def _call_backend(
        self,
        method_name: str,
        argument: object,
        *,
        call_timeout: float = CALL_TIMEOUT_SECONDS,
        **options: int,
    ) -> Any:
        """Call the async variant of `method_name` if the backend overrides it, and otherwise the sync one."""
        from deepagents.backends.protocol import SandboxBackendProtocol

        async_name = f"a{method_name}"
        is_inherited = getattr(type(self._backend), async_name) is getattr(SandboxBackendProtocol, async_name)
        method = getattr(self._backend, method_name if is_inherited else async_name)
        async with asyncio.timeout(call_timeout):
            return await _call_sync_or_async(partial(method, argument, **options))


async def _run_cleanup(cleanup: AsyncExitStack) -> None:
    try:
        await cleanup.aclose()
    except Exception:
        # The command's result is still valid. An unreleased lease blocks other sessions until it expires.
        logger.exception("Could not clean up after a command in the sandbox backend")


async def _call_sync_or_async(function: Callable[[], Any]) -> Any:
    result = function() if inspect.iscoroutinefunction(function) else await _run_in_new_thread(function)
    return await result if inspect.isawaitable(result) else result


def _run_in_new_thread[T](function: Callable[[], T]) -> Awaitable[T]:
    """Avoid the default executor: long commands would exhaust it and block the calls that stop them."""
    executor = ThreadPoolExecutor(1, "sandbox")
    try:
        return asyncio.wrap_future(executor.submit(function))
    finally:
        executor.shutdown(wait=False)
