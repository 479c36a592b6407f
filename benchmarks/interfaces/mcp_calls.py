"""A task's call to an MCP server with its user's OAuth grant."""

from collections.abc import Callable
from itertools import pairwise
from time import perf_counter
from typing import Literal, NamedTuple

from benchmarks.environment import BenchmarkEnvironment, ThreadClient
from benchmarks.fake_model import BenchmarkTask, generate_text
from tests.support.fake_provider import Call
from tests.support.oauth.authorization_server import AuthorizationService
from tests.support.oauth.browser import Browser, wait_for_link

_RESULT_LENGTHS = (1_000, 100_000)
RESULT_PREFIX = "Build log:"
_TIMEOUT_SECONDS = 300


async def _read_log(length: int) -> str:
    """Return the start of the build log."""
    return f"{RESULT_PREFIX} {generate_text(length)}"


async def _search_tickets(
    query: str, labels: list[str], state: Literal["open", "closed"], assignee: str | None = None
) -> str:
    """Search the tickets."""
    return f"No {state} ticket of {assignee} matches {query} and {labels}."


# Each session lists all of them, and a hosted tracker has about this many.
TRACKER_TOOLS = {"read_log": _read_log} | {f"search_tickets_{index}": _search_tickets for index in range(40)}


class FinishedTask(NamedTuple):
    task: BenchmarkTask
    call_seconds: list[float]  # from the model's response to its next request


async def sign_in_user(environment: BenchmarkEnvironment, user_id: str) -> None:
    thread, task = ThreadClient(environment, user_id), BenchmarkTask(tool_call=_build_call(10))
    await thread.start_tasks(task)
    await Browser("account").sign_in(await wait_for_link(environment.slack, user_id))
    await thread.finish_task(task)


async def measure_mcp_calls(
    environment: BenchmarkEnvironment, authorization: AuthorizationService, user_id: str, round_count: int
) -> dict[str, list[float]]:
    samples = {}
    for length in _RESULT_LENGTHS:
        label, refresh_count = f"MCP result of {length:,} characters", len(authorization.refreshed_users)
        stored = await run_calling_task(environment, user_id, length, round_count)
        refreshed = await run_calling_task(
            environment, user_id, length, round_count, authorization.expire_access_tokens
        )
        if (actual_count := len(authorization.refreshed_users) - refresh_count) != round_count:
            raise RuntimeError(f"Expected {round_count} token refreshes, and got {actual_count}")
        samples[f"{label}: with a stored grant"] = stored.call_seconds
        samples[f"{label}: with a refresh after a 401"] = refreshed.call_seconds
    return samples


async def run_calling_task(
    environment: BenchmarkEnvironment,
    user_id: str,
    result_length: int,
    call_count: int,
    before_call: Callable[[], None] = lambda: None,
) -> FinishedTask:
    """The task makes one untimed call, and then `call_count` timed ones."""
    timestamps: list[float] = []
    outputs: list[str] = []

    def get_next_call(output: str) -> Call | None:
        timestamps.append(perf_counter())
        outputs.append(output)
        if len(outputs) > call_count:
            return None
        before_call()
        return _build_call(result_length)

    thread = ThreadClient(environment, user_id)
    task = BenchmarkTask(tool_call=_build_call(result_length), get_next_call=get_next_call)
    await thread.start_tasks(task)
    await task.tool_returned.wait(_TIMEOUT_SECONDS)
    await thread.finish_task(task)
    if failures := [output for output in outputs if RESULT_PREFIX not in output]:
        raise RuntimeError(f"An MCP call failed: {failures[0][:300]!r}")
    return FinishedTask(task, [end - start for start, end in pairwise(timestamps)])


def _build_call(result_length: int) -> Call:
    return Call("call_mcp_tool", {"name": "tracker_read_log", "arguments": {"length": result_length}})
