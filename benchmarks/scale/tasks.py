"""Many unfinished tasks: in slow model calls, and waiting for approval."""

import asyncio
import itertools
import re
from collections.abc import Sequence

import aiohttp

from benchmarks import report
from benchmarks.environment import BenchmarkEnvironment, measure_replies
from benchmarks.fake_model import BenchmarkTask
from benchmarks.options import Options
from benchmarks.report import Column
from benchmarks.sidethread_system import run_sidethread
from tests.support.fake_provider import Call
from tests.support.servers import find_free_port

_TASKS_PER_CONVERSATION = 25
_CLIENT_COUNT = 3
# The fake model sends nothing until a task is released, and starting all of them takes minutes.
_FLIGHT_SETTINGS = {"MODEL_IDLE_TIMEOUT_SECONDS": "3600"}


async def measure_running_tasks(setup: str, options: Options) -> Column:
    task_count, sample_count = options.select_size(10_000, 50), options.select_size(100, 5)
    async with run_sidethread(setup, options, _FLIGHT_SETTINGS) as system:
        idle_cpu = await system.measure_cpu_utilization(options.select_size(5, 1))
        idle_latencies = await measure_replies(system.environment, sample_count)
        idle_megabytes = system.resident_megabytes
        tasks = [BenchmarkTask() for _ in range(task_count)]
        await _start_in_batches(system.environment, tasks)
        await system.wait_until_idle()
        loaded_latencies = await measure_replies(system.environment, sample_count)
        loaded_cpu = await system.measure_cpu_utilization(options.select_size(5, 1))
        loaded_megabytes = system.resident_megabytes
        if cancelled_count := sum(task.cancelled.is_set() for task in tasks):
            raise RuntimeError(f"Expected every model call to be open, but {cancelled_count} were dropped")
        kilobytes_per_task = (loaded_megabytes - idle_megabytes) * 1000 / task_count
        return {
            "Idle: CPU, % of a core": report.format_by_name(idle_cpu, 100),
            "Idle: reply, ms (median / p95)": report.format_median_p95(idle_latencies),
            "Idle: memory, MB": f"{idle_megabytes:.0f}",
            f"{task_count:,} tasks: CPU, % of a core": report.format_by_name(loaded_cpu, 100),
            f"{task_count:,} tasks: reply, ms (median / p95)": report.format_median_p95(loaded_latencies),
            f"{task_count:,} tasks: reply against idle": report.format_median_p95_ratios(
                loaded_latencies, idle_latencies
            ),
            f"{task_count:,} tasks: memory, MB": f"{loaded_megabytes:.0f}",
            f"{task_count:,} tasks: memory per task, kB": f"{kilobytes_per_task:.0f}",
        }


async def measure_waiting_tasks(setup: str, options: Options) -> Column:
    """Start the tasks in two halves, because the first half's growth includes the memory to run them."""
    half_count, port = options.select_size(200, 20), find_free_port()
    async with run_sidethread(setup, options, {"PORT": str(port)}) as system:
        memory_samples = [system.resident_megabytes]
        for _ in range(2):
            tasks = [
                BenchmarkTask(tool_call=Call("deploy", {"notes": "Version 2."})) for _ in range(half_count)
            ]
            await _start_in_batches(system.environment, tasks)
            await system.wait_until_idle()
            memory_samples.append(system.resident_megabytes)
        metrics = await _fetch_metrics(port)
    kilobytes_per_task = (memory_samples[2] - memory_samples[1]) * 1000 / half_count
    return {
        "Tasks waiting": _parse_gauge(metrics, 'sidethread_tasks{status="waiting"}'),
        "Slots held": _parse_gauge(metrics, 'sidethread_runs_active{lane="tasks"}'),
        f"Memory with 0, {half_count} and {2 * half_count}, MB": ", ".join(
            f"{sample:.1f}" for sample in memory_samples
        ),
        "Growth per task in the second half, kB": f"{kilobytes_per_task:.1f}",
    }


async def _start_in_batches(environment: BenchmarkEnvironment, tasks: Sequence[BenchmarkTask]) -> None:
    batches = itertools.batched(tasks, _TASKS_PER_CONVERSATION, strict=False)

    async def run_client() -> None:
        for batch in batches:
            await environment.create_thread().start_tasks(*batch)

    await asyncio.gather(*(run_client() for _ in range(_CLIENT_COUNT)))


async def _fetch_metrics(port: int) -> str:
    async with aiohttp.request("GET", f"http://127.0.0.1:{port}/metrics", raise_for_status=True) as response:
        return await response.text()


def _parse_gauge(metrics: str, name: str) -> str:
    [value] = re.findall(rf"^{re.escape(name)} (.*)", metrics, re.MULTILINE)
    return f"{float(value):.0f}"
