"""A task reads a week of a busy channel, page by page, while Slack's rate limits apply to the reads."""

import re
import time

from benchmarks.environment import BenchmarkEnvironment, measure_replies
from benchmarks.fake_model import BenchmarkTask, generate_text
from benchmarks.options import Options
from benchmarks.report import Column
from benchmarks.scale.operations import format_latencies, measure_operation
from benchmarks.sidethread_system import run_sidethread
from sidethread.fake_slack import Message
from tests.support.fake_provider import Call

_WEEK_SECONDS = 7 * 86_400
_AUTHOR_COUNT = 300
_TIMEOUT_SECONDS = 900
# With the default budgets, the larger read would pause to ask whether to continue.
_SETTINGS = {"CONTEXT_WINDOW_TOKENS": "128000", "MAX_MODEL_CALLS": "1000", "MAX_TOKENS": "100000000"}
_READ_METHODS = ("conversations.history", "conversations.members", "users.list")


async def measure_busy_channel(setup: str, options: Options) -> Column:
    async with run_sidethread(setup, options, _SETTINGS) as system:
        environment = system.environment
        environment.slack.rate_limits, environment.slack.rate_limited_methods = True, _READ_METHODS
        column = {
            "Idle: a reply, ms (median / p95 / slowest)": format_latencies(
                await measure_replies(environment, 100)
            )
        }
        author_ids = [environment.slack.add_user(f"Author {index}") for index in range(_AUTHOR_COUNT)]
        for message_count in options.select_size((5_000, 50_000), (600,)):
            name, first_call_index = f"{message_count:,} messages", len(environment.slack.calls)
            channel_id = _create_channel(environment, author_ids, message_count)
            reading = _read_all_pages(environment, channel_id, message_count)
            column |= await measure_operation(system, name, reading, reply_interval=0.05)
            calls = [
                call for call in environment.slack.calls[first_call_index:] if call.method in _READ_METHODS
            ]
            limited_count = sum(call.error == "ratelimited" for call in calls)
            column[f"{name}: Slack calls, rate limited"] = f"{len(calls)}, {limited_count}"
    return column


def _create_channel(environment: BenchmarkEnvironment, author_ids: list[str], message_count: int) -> str:
    slack, text = environment.slack, generate_text(100)
    channel_id = slack.add_channel(f"incidents-{message_count}")
    started_at = time.time() - _WEEK_SECONDS
    for index in range(message_count):
        ts = f"{started_at + index * _WEEK_SECONDS / message_count:.6f}"
        slack.restore_message(
            Message(channel_id, ts, author_ids[index % _AUTHOR_COUNT], f"event={index} {text}")
        )
    return channel_id


async def _read_all_pages(environment: BenchmarkEnvironment, channel_id: str, message_count: int) -> None:
    read_indexes: list[int] = []

    def request_next_page(output: str) -> Call | None:
        read_indexes.extend(map(int, re.findall(r"event=(\d+)", output)))
        match = re.search(r'latest="(.+?)"', output)
        return Call("read_channel", {"channel": channel_id, "latest": match[1]}) if match else None

    task = BenchmarkTask(
        tool_call=Call("read_channel", {"channel": channel_id}), get_next_call=request_next_page
    )
    thread = environment.create_thread()
    await thread.start_tasks(task)
    await task.tool_returned.wait(_TIMEOUT_SECONDS)
    if sorted(read_indexes) != list(range(message_count)):
        raise RuntimeError(
            f"Read {len(read_indexes)} of {message_count} messages: {task.tool_output[:300]!r}"
        )
    await thread.finish_task(task)
