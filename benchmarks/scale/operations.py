"""Measures a long operation: its duration, its memory, and its effect on another conversation's replies."""

import asyncio
from collections.abc import Coroutine, Sequence
from time import perf_counter
from typing import Any

from benchmarks import report
from benchmarks.report import Column
from benchmarks.sidethread_system import SidethreadSystem


async def measure_operation(
    system: SidethreadSystem, name: str, operation: Coroutine[Any, Any, None], reply_interval: float = 0
) -> Column:
    await system.wait_until_idle()
    initial_megabytes = peak_megabytes = system.resident_megabytes
    latencies: list[float] = []
    started_at = perf_counter()

    async def send_messages() -> None:
        while not (operation_task.done() and latencies):
            latencies.append(await system.environment.create_thread().measure_reply())
            await asyncio.sleep(reply_interval)

    async with asyncio.TaskGroup() as tasks:
        operation_task = tasks.create_task(operation)
        tasks.create_task(send_messages())
        while not operation_task.done():
            peak_megabytes = max(peak_megabytes, system.resident_megabytes)
            await asyncio.wait([operation_task], timeout=0.01)
        seconds = perf_counter() - started_at
    return {
        f"{name}: seconds, added MB": f"{seconds:.1f}, {peak_megabytes - initial_megabytes:.0f}",
        f"{name}: another reply, ms": format_latencies(latencies),
    }


def format_latencies(latencies: Sequence[float]) -> str:
    return f"{report.format_median_p95(latencies)} / {report.format_ms(max(latencies))}"
