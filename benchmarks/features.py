"""The latency of the other user-facing operations, through Slack, with a small and a large input each."""

import asyncio
import random
import re
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from time import perf_counter
from typing import Any, NamedTuple

from benchmarks import report
from benchmarks.environment import BenchmarkEnvironment, ThreadClient, measure_replies
from benchmarks.fake_model import FIRST_TOKEN_SECONDS, BenchmarkTask, generate_text
from benchmarks.options import SETUP_LABELS, Options
from benchmarks.peer_systems import install_peer, run_langgraph_dev
from benchmarks.processes import System
from benchmarks.report import Column
from benchmarks.sidethread_system import prepare_sidethread
from sidethread.fake_slack import Message
from tests.support.fake_provider import Call

# Each `prepare_*` function does the untimed setup, and returns a coroutine that returns a latency in seconds.
type Measurement = Coroutine[Any, Any, float]


async def prepare_approval(environment: BenchmarkEnvironment, argument_length: int) -> Measurement:
    thread = environment.create_thread()
    task = BenchmarkTask(tool_call=Call("deploy", {"notes": generate_text(argument_length)}))
    await thread.start_tasks(task)
    request = await wait_for_approval_request(thread)

    async def measure_latency() -> float:
        clicked_at = await _approve_and_finish(thread, request, task)
        # A context update can follow the timestamp in the same tool message.
        tool_started_at = float(task.tool_output.partition("\n")[0])
        return tool_started_at - clicked_at

    return measure_latency()


async def prepare_cancellation(environment: BenchmarkEnvironment, task_count: int) -> Measurement:
    thread = environment.create_thread()
    tasks = [BenchmarkTask() for _ in range(task_count)]
    await thread.start_tasks(*tasks)

    async def measure_latency() -> float:
        requested_at = perf_counter()
        await environment.slack.run_slash_command(
            thread.user_id, environment.channel_id, "/tasks", "cancel all"
        )
        return max([await task.cancelled.wait() for task in tasks]) - requested_at

    return measure_latency()


async def prepare_result(
    environment: BenchmarkEnvironment, result_length: int, agent_name: str = "worker"
) -> Measurement:
    thread = environment.create_thread()
    task = BenchmarkTask(agent_name=agent_name, result_padding=generate_text(result_length))
    await thread.start_tasks(task)
    task_thread = ThreadClient(environment, thread.user_id, await _wait_for_task_card(environment, task))

    def is_result_complete() -> bool:
        posted_length = sum(
            len(reply.content) + sum(len(file.content) for file in reply.files)
            for reply in task_thread.replies
        )
        return posted_length >= 0.9 * result_length  # rendering drops some whitespace

    async def measure_latency() -> float:
        released_at = task.released.set()
        posted_at = await asyncio.gather(
            thread.wait_for_reply(f"Reported {task.number}."), environment.wait_until(is_result_complete)
        )
        return max(posted_at) - released_at

    return measure_latency()


async def prepare_upload(environment: BenchmarkEnvironment, size_bytes: int) -> Measurement:
    return environment.create_thread().measure_reply(files=_generate_files(size_bytes))


async def prepare_thread_history(environment: BenchmarkEnvironment, message_count: int) -> Measurement:
    thread = environment.create_thread()
    for _ in range(message_count):
        message = await environment.slack.post_message(
            next(environment.user_ids), environment.channel_id, generate_text(70), thread.root, deliver=False
        )
        thread.root = thread.root or message
    return thread.measure_reply()


async def prepare_remote_start(environment: BenchmarkEnvironment, instruction_length: int) -> Measurement:
    async def measure_latency() -> float:
        thread = environment.create_thread()
        task = BenchmarkTask(agent_name="remote", description_padding=generate_text(instruction_length))
        seconds = await thread.start_tasks(task)
        await thread.finish_task(task)
        return seconds

    return measure_latency()


async def prepare_remote_result(environment: BenchmarkEnvironment, result_length: int) -> Measurement:
    return await prepare_result(environment, result_length, "remote")


async def prepare_sandbox_command(environment: BenchmarkEnvironment, size_bytes: int) -> Measurement:
    thread = environment.create_thread()
    task = BenchmarkTask(agent_name="coder", tool_call=Call("execute", {"command": "wc -c data.bin"}))
    await thread.start_tasks(task, files=_generate_files(size_bytes))
    request = await wait_for_approval_request(thread)

    async def measure_latency() -> float:
        clicked_at = await _approve_and_finish(thread, request, task)
        expected = f"{size_bytes} data.bin"
        if expected not in task.tool_output:
            raise RuntimeError(f"Expected {expected!r} in the command's output: {task.tool_output!r}")
        return await task.tool_returned.wait() - clicked_at

    return measure_latency()


async def measure_first_words(environment: BenchmarkEnvironment) -> float:
    """Return the seconds from a message until the start of its streamed answer shows."""
    thread, number = environment.create_thread(), next(environment.model.numbers)
    sent_at = await thread.send_message(f"stream {number}")
    shown_at = await environment.wait_until(lambda: thread.replies)
    await thread.wait_for_reply(f"Streamed {number}.")
    return shown_at - sent_at


class Feature(NamedTuple):
    name: str
    unit: str
    prepare: Callable[[BenchmarkEnvironment, int], Awaitable[Measurement]]
    small_size: int
    large_size: int


FEATURES = [
    Feature("Approve to the tool's start", "characters of arguments", prepare_approval, 20, 100_000),
    Feature("`/tasks cancel all` to the last model call dropped", "running", prepare_cancellation, 1, 25),
    Feature("Last answer to the report and the whole result", "characters", prepare_result, 1000, 1_000_000),
    Feature("Upload to reply", "bytes", prepare_upload, 1000, 50_000_000),
    Feature("First mention in a thread to reply", "messages", prepare_thread_history, 10, 1000),
    Feature(
        "Message to a remote task's first model call",
        "characters of brief",
        prepare_remote_start,
        20,
        100_000,
    ),
    Feature(
        "Remote answer to the report and the whole result",
        "characters",
        prepare_remote_result,
        1000,
        1_000_000,
    ),
    Feature(
        "Approve to a sandbox command's output", "bytes of files", prepare_sandbox_command, 1000, 50_000_000
    ),
]


async def measure_features(options: Options) -> None:
    bin_directory = install_peer("langgraph")
    columns: dict[str, Column] = {}
    for setup in options.setups:
        async with AsyncExitStack() as stack:
            system = await stack.enter_async_context(prepare_sidethread(setup, options))
            server = run_langgraph_dev(bin_directory, system.environment.settings)
            system.settings["REMOTE_URL"], _ = await stack.enter_async_context(server)
            await system.start_process()
            await system.warm_up(options)
            feature_column, concurrent_column = await _measure_all_features(system, options)
            columns[SETUP_LABELS[setup]] = feature_column
            columns[f"{SETUP_LABELS[setup]}: another reply meanwhile"] = concurrent_column
    report.print_table(
        "Features",
        columns,
        "In ms: median / p95, and for another conversation's replies median / slowest. Remote tasks run on "
        "`langgraph dev` 0.20.",
    )


async def _measure_all_features(system: System, options: Options) -> tuple[Column, Column]:
    """Return each feature's latency, and the latency of concurrent replies in other conversations."""
    round_count = options.rounds or options.select_size(5, 1)
    idle_latencies = await measure_replies(system.environment, 4 * round_count)
    feature_column = {"Nothing else going on": ""}
    concurrent_column = {"Nothing else going on": report.format_median_max(idle_latencies)}
    first_word_latencies = [await measure_first_words(system.environment) for _ in range(round_count)]
    label = f"Message to the first words, with {FIRST_TOKEN_SECONDS * 1000:.0f} ms to the first token"
    feature_column[label] = report.format_median_p95(first_word_latencies)
    for feature in FEATURES:
        report.log_progress(feature.name)
        await _measure_feature(system, feature, feature.small_size)  # warm-up
        quick_size = max(feature.large_size // 10, feature.small_size + 1)
        large_size = options.select_size(feature.large_size, quick_size)
        for size in (feature.small_size, large_size):
            label = f"{feature.name}, {size:,} {feature.unit}"
            latencies = [await _measure_feature(system, feature, size) for _ in range(round_count)]
            feature_column[label] = report.format_median_p95(latencies)
        concurrent_latencies = []
        for _ in range(min(round_count, 2)):
            measurement = await _prepare_feature(system, feature, large_size)
            concurrent_latencies += await _measure_concurrent_replies(system.environment, measurement)
        concurrent_column[label] = report.format_median_max(concurrent_latencies)
    return feature_column, concurrent_column


async def _prepare_feature(system: System, feature: Feature, size: int) -> Measurement:
    measurement = await feature.prepare(system.environment, size)
    await system.wait_until_idle()
    return measurement


async def _measure_feature(system: System, feature: Feature, size: int) -> float:
    measurement = await _prepare_feature(system, feature, size)
    return await measurement


async def _measure_concurrent_replies(
    environment: BenchmarkEnvironment, measurement: Measurement
) -> list[float]:
    """Send messages with no delay while `measurement` runs, so that any stall delays one of the replies."""
    measurement_task = asyncio.create_task(measurement)
    latencies = []
    while not measurement_task.done():
        latencies.append(await environment.create_thread().measure_reply())
    await measurement_task
    return latencies


async def wait_for_approval_request(thread: ThreadClient) -> Message:
    def find_requests() -> list[Message]:
        return [reply for reply in thread.replies if "Approve" in reply.buttons]

    await thread.environment.wait_until(find_requests)
    return find_requests()[0]


async def _approve_and_finish(thread: ThreadClient, request: Message, task: BenchmarkTask) -> float:
    """Approve `request`, wait for the report of `task`, and return the time of the click."""
    clicked_at = perf_counter()
    await thread.environment.slack.click_button(thread.user_id, request, "Approve")
    await thread.finish_task(task)
    return clicked_at


async def _wait_for_task_card(environment: BenchmarkEnvironment, task: BenchmarkTask) -> Message:
    def find_cards() -> list[Message]:
        latest = environment.slack.channels[environment.channel_id].top_level_messages[-5:]
        return [message for message in latest if re.search(rf"\bwork {task.number}\b", message.content)]

    await environment.wait_until(find_cards)
    return find_cards()[0]


def _generate_files(size_bytes: int) -> list[tuple[str, bytes]]:
    return [("data.bin", random.Random(0).randbytes(size_bytes))]  # random, so no database can compress it
