"""The cost of idle schedules, and a minute in which many are due."""

import asyncio
import math
import os
import random
import re
import time
from collections import Counter
from collections.abc import Sequence

from sqlalchemy import select

from agents.core.trigger_entities import Schedule
from agents.db.transaction import TIMER_HORIZON_SECONDS, convert_to_row
from agents.db.trigger_schema import firings, schedules
from benchmarks import report
from benchmarks.environment import BenchmarkEnvironment, measure_replies
from benchmarks.options import Options
from benchmarks.report import Column
from benchmarks.sidethread_system import SidethreadSystem, run_sidethread

_YEAR_SECONDS = 365 * 86_400
_TIMEOUT_SECONDS = 600


async def measure_schedules(setup: str, options: Options) -> Column:
    idle_count, due_count, window_seconds, idle_seconds = options.select_size(
        (10_000, 1_000, 60, TIMER_HORIZON_SECONDS / 3), (100, 10, 2, 0.5)
    )
    async with run_sidethread(setup, options) as system:
        environment = system.environment
        cpu_before = sum((await system.measure_cpu_utilization(idle_seconds)).values())
        _insert_schedules(
            system, "idle", [time.time() + _YEAR_SECONDS + index for index in range(idle_count)]
        )
        cpu_after = sum((await system.measure_cpu_utilization(idle_seconds)).values())

        # Rows that this process inserts get their jobs at a start, or at a worker's next look ahead.
        lead_seconds = options.select_size(TIMER_HORIZON_SECONDS / 3 + 2, 0)
        start_time = time.time() + lead_seconds
        due_times = [start_time + index * window_seconds / due_count for index in range(due_count)]
        channel_id = _insert_schedules(system, "due", due_times)
        quiet_latencies = await _measure_replies_until(environment, start_time - 1)
        if options.quick:
            await system.stop_all_processes()
            await system.start_process()
        await asyncio.sleep(start_time - time.time())
        busy_latencies = await _measure_replies_until(environment, start_time + window_seconds)
        load_average = os.getloadavg()[0]
        posts = environment.slack.channels[channel_id].by_ts
        waiting_count = due_count - len(posts)
        async with system.measure_cpu() as cpu_by_process:
            await environment.wait_until(lambda: len(posts) >= due_count, _TIMEOUT_SECONDS)
        total_seconds = time.time() - start_time
        await system.wait_until_idle()
        post_counts = Counter(re.findall(r"Replied (\d+)", " ".join(post.text for post in posts.values())))
        with system.create_engine().connect() as connection:
            rows = connection.execute(select(firings.c.id, firings.c.created_at)).all()
    delays = [row.created_at - float(row.id.rpartition(":")[2]) for row in rows]
    return {
        "Idle schedules": f"{idle_count:,}",
        "Idle CPU without and with them, % of a core": f"{cpu_before:.1%}, {cpu_after:.1%}",
        f"Due in {window_seconds} s": f"{due_count:,}",
        "Posted, and posted twice": f"{len(post_counts):,}, {post_counts.total() - len(post_counts)}",
        "Due to fired, ms (median / max)": report.format_median_max(delays),
        "First due to last posted, s": f"{total_seconds:.0f}",
        "CPU from a run's start to its post, ms": report.format_by_name(
            cpu_by_process, 1000 / max(waiting_count, 1)
        ),
        "Fired early": str(sum(delay < 0 for delay in delays)),
        "Reply before, ms (median / p95)": report.format_median_p95(quiet_latencies),
        "Reply meanwhile, against before": report.format_median_p95_ratios(busy_latencies, quiet_latencies),
        "Load average meanwhile": f"{load_average:.1f}",
    }


async def _measure_replies_until(environment: BenchmarkEnvironment, end_time: float) -> list[float]:
    """The delays are random, so that the replies keep no phase with the timers or the starts of runs."""
    generator = random.Random(0)
    latencies: list[float] = []
    while not latencies or time.time() < end_time:
        latencies += await measure_replies(environment, 1, delay_seconds=generator.uniform(0.1, 0.5))
    return latencies


def _insert_schedules(system: SidethreadSystem, name: str, due_times: Sequence[float]) -> str:
    """Return the id of the new channel that they post in."""
    environment = system.environment
    channel_id = environment.slack.add_channel(name)
    records = [
        Schedule(
            id=f"{name}{index}",
            channel_id=channel_id,
            conversation_id="deleted",
            owner_id=next(environment.user_ids),
            task=f"reply {next(environment.model.numbers)}",
            cron="0 9 29 2 *",
            timezone="Europe/Berlin",
            next_run_at=math.ceil(due_at),
            created_at=0,
        )
        for index, due_at in enumerate(due_times)
    ]
    with system.create_engine().begin() as connection:
        connection.execute(schedules.insert(), [convert_to_row(record) for record in records])
    return channel_id
