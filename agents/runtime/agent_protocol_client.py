"""HTTP calls to an Agent Protocol server, with their retries and error mapping."""

import asyncio
import re
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from json import JSONDecodeError
from typing import Any

import httpx
from langgraph_sdk.client import LangGraphClient
from langgraph_sdk.schema import StreamPart

from agents.core.errors import UpstreamError
from agents.core.retry import FailedAttempt, call_with_retry
from agents.runtime.run import Run

ACTIVE_RUN_STATUSES = ("pending", "running")
FIRST_CONTACT_TIMEOUT_SECONDS = 10.0
OUTAGE_TIMEOUT_SECONDS = 300.0  # once the task's remote thread exists
STREAM_IDLE_TIMEOUT_SECONDS = 30.0
_RUN_KEY_LABEL = "sidethread_run"  # stored on remote servers


class AgentProtocolClient:
    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self._url = httpx.URL(url)
        self._host = self._url.netloc.decode()
        # Not through the SDK's `get_client`, which adds LANGSMITH_API_KEY whoever owns the server.
        self._headers = {name: value.strip() for name, value in headers.items()}
        self._ssl_context = httpx.create_ssl_context()

    @asynccontextmanager
    async def open_thread(self, run: Run, graph_id: str) -> AsyncIterator[RemoteThread]:
        async with self._open_connection() as client:
            yield RemoteThread(client, self._host, graph_id, run)

    async def check_graph(self, graph_id: str) -> None:
        """Raise `UpstreamError` unless the server responds and has the graph or assistant `graph_id`."""
        async with self._open_connection() as client:
            try:
                if re.fullmatch(r"[0-9a-f-]{36}", graph_id):
                    await client.assistants.get(graph_id)
                elif not await client.assistants.search(graph_id=graph_id, limit=1):
                    raise UpstreamError(f"The server at {self._host} has no graph named {graph_id}.")
            except (httpx.HTTPError, JSONDecodeError) as error:
                is_verified = graph_id in str(error)  # only an Agent Protocol server would name it in a 404
                raise _convert_error(error, self._host, graph_id, is_server_verified=is_verified) from None

    @asynccontextmanager
    async def _open_connection(self) -> AsyncIterator[LangGraphClient]:
        """Use a separate pool: streams would exhaust a shared one, which also slows as it grows."""
        async with httpx.AsyncClient(
            base_url=self._url,
            headers=self._headers,
            transport=httpx.AsyncHTTPTransport(verify=self._ssl_context),
            timeout=httpx.Timeout(60, connect=10),
            event_hooks={"response": [_reject_redirect]},
        ) as http_client:
            yield LangGraphClient(http_client)


class RemoteThread:
    """One task's thread on the server."""

    def __init__(self, client: LangGraphClient, host: str, graph_id: str, run: Run) -> None:
        self._client = client
        self._host = host
        self._graph_id = graph_id
        self._run = run
        self._id = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{run.thread.id} {run.thread.created_at}"))
        self._exists = run.thread.remote_run_state is not None

    async def create_if_missing(self) -> None:
        metadata = {"task_id": self._run.thread.id}
        await self.call_with_retry(
            lambda: self._client.threads.create(thread_id=self._id, metadata=metadata, if_exists="do_nothing")
        )
        self._exists = True

    async def fetch_state(self) -> Any:
        return await self.call_with_retry(lambda: self._client.threads.get_state(self._id))

    async def list_recent_runs(self) -> list[Any]:
        return await self.call_with_retry(lambda: self._client.runs.list(self._id))

    async def fetch_run(self, run_id: str) -> Any:
        return await self.call_with_retry(lambda: self._client.runs.get(self._id, run_id))

    async def start_run(self, key: str, payload: Mapping[str, Any]) -> str:
        """Return the run's id. This is not retried, because a request that failed may have started a run."""
        label = {_RUN_KEY_LABEL: key}
        server_run = await self._client.runs.create(
            self._id,
            self._graph_id,
            metadata=label,
            config={"configurable": label},  # Aegra does not list a run's metadata
            stream_mode=["updates", "custom"],
            stream_subgraphs=True,
            stream_resumable=True,
            durability="sync",
            multitask_strategy="reject",  # where supported, rejects a request that was delayed in transit
            **payload,
        )
        return str(server_run["run_id"])

    async def cancel_run(self, run_id: str) -> None:
        async def send_cancel() -> None:
            try:
                await self._client.runs.cancel(self._id, run_id, wait=True)
            except httpx.HTTPStatusError as error:
                if error.response.status_code not in (404, 409):  # the run has already ended
                    raise

        await self.call_with_retry(send_cancel)

    async def stream_events(self, run_id: str, last_event_id: str) -> AsyncGenerator[StreamPart]:
        """Yield events until the run ends, or its stream fails or times out."""
        events: Any = self._client.runs.join_stream(self._id, run_id, last_event_id=last_event_id)
        with suppress(httpx.HTTPError, TimeoutError, StopAsyncIteration):
            async with aclosing(events):
                while True:
                    async with asyncio.timeout(STREAM_IDLE_TIMEOUT_SECONDS):
                        event = await anext(events)
                    yield event

    async def call_with_retry[T](self, operation: Callable[[], Awaitable[T]]) -> T:
        """Retry transient HTTP failures until the timeout. Raise `UpstreamError` for all other ones."""
        timeout = OUTAGE_TIMEOUT_SECONDS if self._exists else FIRST_CONTACT_TIMEOUT_SECONDS
        has_retried = False

        def report_outage(_: FailedAttempt) -> None:
            nonlocal has_retried
            has_retried = True
            self._run.progress_reporter.report_line(f"Waiting for the server at {self._host}")

        try:
            result = await call_with_retry(
                operation,
                is_retryable=_is_retryable,
                initial_delay=0.5,
                max_delay=5,
                should_stop=lambda attempt: attempt.elapsed_seconds >= timeout,
                on_retry=report_outage,
            )
        except (httpx.HTTPError, JSONDecodeError) as error:
            raise _convert_error(error, self._host, self._graph_id, is_server_verified=self._exists) from None
        if has_retried:
            self._run.progress_reporter.report_line("")
        return result


def get_run_key(server_run: Mapping[str, Any]) -> object:
    """Return the `key` that `start_run` was given."""
    metadata = server_run.get("metadata") or {}
    configurable = (server_run.get("config") or {}).get("configurable") or {}
    return {**metadata, **configurable}.get(_RUN_KEY_LABEL)


def _convert_error(error: Exception, host: str, graph_id: str, *, is_server_verified: bool) -> UpstreamError:
    """Never quote the server or the HTTP library, which might echo the request's headers."""
    status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else 200
    error_text = str(error).lower()
    if isinstance(error, httpx.HTTPError) and not isinstance(error, httpx.HTTPStatusError):
        cause = f"cannot be reached ({type(error).__name__})."
    elif status in (401, 403):
        cause = f"refused the request ({status}). Check the API key in the subagent's headers."
    elif status < 400 or (status in (404, 405) and not is_server_verified):
        cause = f"does not answer as an Agent Protocol server ({status}). Check the subagent's url."
    elif status in (400, 404, 422) and ("assistant" in error_text or "graph" in error_text):
        cause = f"has no graph named {graph_id}."
    elif status == 404:
        cause = "no longer has this task's thread. Start a new task."
    else:
        cause = f"answered with status {status}."
    return UpstreamError(f"The server at {host} {cause}")


def _is_retryable(error: Exception) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code in (408, 409, 429) or error.response.is_server_error
    return isinstance(error, httpx.TransportError)


async def _reject_redirect(response: httpx.Response) -> None:
    """Following it would send the headers to another host, and the SDK treats it as an empty response."""
    if response.is_redirect:
        response.raise_for_status()
