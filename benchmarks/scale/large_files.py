"""The file tools on four 95 MB logs: their memory, and their effect on another conversation's replies."""

from benchmarks.environment import ThreadClient, measure_replies
from benchmarks.fake_model import BenchmarkTask
from benchmarks.features import wait_for_approval_request
from benchmarks.options import Options
from benchmarks.report import Column
from benchmarks.scale.operations import format_latencies, measure_operation
from benchmarks.sidethread_system import run_sidethread
from tests.support.fake_provider import Call

_LOG_COUNT = 4
_LINE_BYTES = 100
_LAST_LINE = "FATAL connection refused"
_TIMEOUT_SECONDS = 600


async def measure_large_files(setup: str, options: Options) -> Column:
    line_count = options.select_size(950_000, 20_000)
    log = _generate_log(line_count)
    path = "/workspace/0.log"
    grep = Call("grep", {"pattern": _LAST_LINE, "output_mode": "content"})
    edit = Call("edit_file", {"file_path": path, "old_string": _LAST_LINE, "new_string": "edited"})
    operations = {
        "Three greps at once": ([grep] * 3, f"3.log:\n  {line_count + 1}: {_LAST_LINE}"),
        "Ten lines read": ([Call("read_file", {"file_path": path, "offset": line_count - 9})], _LAST_LINE),
        "One edit": ([edit], "replaced"),
        "A command that copies one": (
            [Call("execute", {"command": "cp 0.log copy; tail -1 copy"})],
            "edited",
        ),
    }
    async with run_sidethread(setup, options) as system:
        thread = system.environment.create_thread()
        column = {
            "Idle: a reply, ms (median / p95 / slowest)": format_latencies(
                await measure_replies(system.environment, 200, 0)
            )
        }
        files = [(f"{index}.log", log) for index in range(_LOG_COUNT)]
        column |= await measure_operation(system, "Upload", upload_files(thread, files))
        for name, (calls, expected_output) in operations.items():
            column |= await measure_operation(system, name, call_tools(thread, calls, expected_output))
    return column


async def upload_files(thread: ThreadClient, files: list[tuple[str, bytes]]) -> None:
    number = next(thread.environment.model.numbers)
    await thread.send_message(f"reply {number}", files=files)
    await thread.wait_for_reply(f"Replied {number}.", _TIMEOUT_SECONDS)


async def call_tools(thread: ThreadClient, calls: list[Call], expected_output: str) -> None:
    """Make each call in a task of its own."""
    tasks = [BenchmarkTask(agent_name="coder", tool_call=call) for call in calls]
    await thread.start_tasks(*tasks)
    if calls[0].name in ("execute", "edit_file"):
        request = await wait_for_approval_request(thread)
        await thread.environment.slack.click_button(thread.user_id, request, "Approve")
    for task in tasks:
        await task.tool_returned.wait(_TIMEOUT_SECONDS)
        if expected_output not in task.tool_output:
            raise RuntimeError(f"Expected {expected_output!r} in the tool's output: {task.tool_output!r}")
    for task in tasks:
        await thread.finish_task(task)


def _generate_log(line_count: int) -> bytes:
    lines = (
        f"INFO request {index * 2654435761 % 2**32:08x} served /orders/{index} in {index % 977} ms".ljust(
            _LINE_BYTES - 1, "."
        )
        for index in range(line_count)
    )
    return "\n".join([*lines, _LAST_LINE]).encode()
