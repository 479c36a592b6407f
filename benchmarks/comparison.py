"""The same five measurements of each system, interleaved so that the machine's drift affects all equally."""

import asyncio
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import AsyncExitStack

from benchmarks import peer_systems, report
from benchmarks.environment import LoadResult, ThreadClient, run_cycles
from benchmarks.fake_model import BenchmarkTask
from benchmarks.options import SETUP_LABELS, Options
from benchmarks.processes import System
from benchmarks.report import Column, log_progress
from benchmarks.sidethread_system import run_sidethread

REPLY_LABEL = "Slack message to reply posted"
START_LABEL = "Slack message to the subagent's first model call"
WAKE_LABEL = "Subagent's last answer to report posted"
BUSY_REPLY_LABEL = "Reply in a conversation with 10 running tasks"
THROUGHPUT_LABEL = "Delegate-to-report cycles a second"

CONCURRENCY = 40
RUNNING_TASK_COUNT = 10
# The busy conversation is replaced after this many replies, to keep its history short in every system.
MAX_BUSY_REPLY_COUNT = 10
REPORT_TIMEOUT_SECONDS = 5
SETTLE_SECONDS = 0.05  # for the previous step's writes to finish


class ComparedSystem:
    """Collects the samples of one system."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.latencies: dict[str, list[float]] = {
            label: [] for label in (REPLY_LABEL, START_LABEL, WAKE_LABEL, BUSY_REPLY_LABEL)
        }
        self._load_results: list[LoadResult] = []
        self._cpu_seconds: dict[str, float] = defaultdict(float)
        self._slack_call_counts = Counter[str]()  # by method
        self._lost_count = 0
        self._busy_thread: ThreadClient
        self._running_tasks: list[BenchmarkTask] = []

    @property
    def throughput(self) -> float:
        return statistics.median(result.throughput for result in self._load_results)

    async def sample_latencies(self) -> None:
        """Add one sample to each latency."""
        environment = self.system.environment
        if len(self.latencies[BUSY_REPLY_LABEL]) % MAX_BUSY_REPLY_COUNT == 0:
            await self._replace_busy_thread()
        await asyncio.sleep(SETTLE_SECONDS)
        self.latencies[REPLY_LABEL].append(await environment.create_thread().measure_reply())
        await asyncio.sleep(SETTLE_SECONDS)
        thread, task = environment.create_thread(), BenchmarkTask()
        self.latencies[START_LABEL].append(await thread.start_tasks(task))
        await asyncio.sleep(SETTLE_SECONDS)
        try:
            self.latencies[WAKE_LABEL].append(await thread.finish_task(task, REPORT_TIMEOUT_SECONDS))
        except TimeoutError:
            self._lost_count += 1
        await asyncio.sleep(SETTLE_SECONDS)
        self.latencies[BUSY_REPLY_LABEL].append(await self._busy_thread.measure_reply())

    async def finish_running_tasks(self) -> None:
        while self._running_tasks:
            self._running_tasks.pop().released.set()
        await self.system.wait_until_idle()

    async def sample_throughput(self, concurrency: int, cycle_count: int) -> None:
        slack_calls = self.system.environment.slack.calls
        first_call_index = len(slack_calls)
        async with self.system.measure_cpu() as cpu_seconds:
            self._load_results.append(await run_cycles(self.system.environment, concurrency, cycle_count))
            await self.system.wait_until_idle()  # include the CPU time of deferred work
        for name, seconds in cpu_seconds.items():
            self._cpu_seconds[name] += seconds
        self._slack_call_counts.update(call.method for call in slack_calls[first_call_index:])

    async def _replace_busy_thread(self) -> None:
        await self.finish_running_tasks()
        self._busy_thread = self.system.environment.create_thread()
        self._running_tasks = [BenchmarkTask() for _ in range(RUNNING_TASK_COUNT)]
        await self._busy_thread.start_tasks(*self._running_tasks)
        await self.system.wait_until_idle()

    def format_column(self) -> Column:
        cycle_count = sum(result.cycle_count for result in self._load_results)
        lost_cycle_count = sum(result.lost_count for result in self._load_results)
        throughputs = [result.throughput for result in self._load_results]
        sample_count = len(self.latencies[REPLY_LABEL])
        wake_count = sample_count + cycle_count + lost_cycle_count
        return {
            **{f"{label}, ms": report.format_median_p95(values) for label, values in self.latencies.items()},
            THROUGHPUT_LABEL: f"{self.throughput:.1f} ({min(throughputs):.1f} to {max(throughputs):.1f})",
            "CPU per cycle, ms": report.format_ms(sum(self._cpu_seconds.values()) / cycle_count),
            "CPU per cycle by process, ms": report.format_by_name(self._cpu_seconds, 1000 / cycle_count),
            "Slack calls per cycle": f"{self._slack_call_counts.total() / cycle_count:.1f}",
            "Slack calls per cycle by method": report.format_by_name(
                dict(self._slack_call_counts.most_common()), 1 / cycle_count
            ),
            "Wakes lost": f"{self._lost_count + lost_cycle_count} of {wake_count}",
            "Samples of each latency": str(sample_count),
        }


async def compare_systems(options: Options) -> None:
    concurrency = options.select_size(CONCURRENCY, 4)
    bin_directories = {
        peer: peer_systems.install_peer(peer) for peer in options.systems if peer != "sidethread"
    }
    current: dict[str, ComparedSystem] = {}  # by setup
    baselines: dict[str, ComparedSystem] = {}  # by setup
    peers: list[ComparedSystem] = []
    async with AsyncExitStack() as stack:
        system: System
        for setup in options.setups if "sidethread" in options.systems else ():
            system = await stack.enter_async_context(run_sidethread(setup, options))
            current[setup] = ComparedSystem(system)
            if options.baseline:
                system = await stack.enter_async_context(run_sidethread(setup, options, is_baseline=True))
                baselines[setup] = ComparedSystem(system)
        for peer, bin_directory in bin_directories.items():
            system = await stack.enter_async_context(peer_systems.run_peer(peer, bin_directory))
            await system.warm_up(options)
            peers.append(ComparedSystem(system))
        all_systems = [*current.values(), *baselines.values(), *peers]
        await _collect_samples(all_systems, concurrency, options)
    report.print_table(
        "Beside the alternatives",
        {compared.system.name: compared.format_column() for compared in all_systems},
        f"Latencies are median / p95. Cycles run in {concurrency} conversations at once: the median round, "
        "then the slowest and the fastest.",
    )
    if current and peers:
        pins = [pin.replace("==", " ") for peer in bin_directories for pin in peer_systems.PACKAGES[peer]]
        report.print_table(
            "How many times better Sidethread is",
            {
                f"{sidethread.system.name} against {peer.system.name}": _format_speedups(sidethread, peer)
                for peer in peers
                for sidethread in current.values()
            },
            f"Median / p95. The peers run {', '.join(pins)}.",
        )
    if baselines:
        report.print_table(
            "Ratios of current to baseline",
            {SETUP_LABELS[setup]: _format_ratios(current[setup], baselines[setup]) for setup in baselines},
            "Latencies are median / p95, and above 1x the current version is slower. For cycles a second, "
            f"above 1x it is faster. The baseline is `{options.baseline}`.",
        )


async def _collect_samples(systems: Sequence[ComparedSystem], concurrency: int, options: Options) -> None:
    log_progress("Measuring latencies")
    for _ in range(options.rounds or options.select_size(20, 1)):
        for compared in systems:
            for _ in range(3):
                await compared.sample_latencies()
    for compared in systems:
        await compared.finish_running_tasks()
    log_progress(f"Measuring throughput in {concurrency} conversations")
    for _ in range(options.select_size(3, 1)):
        for compared in systems:
            await compared.sample_throughput(concurrency, 2 * concurrency)


def _format_ratios(numerator: ComparedSystem, denominator: ComparedSystem) -> Column:
    column = {
        label: report.format_median_p95_ratios(samples, denominator.latencies[label])
        for label, samples in numerator.latencies.items()
    }
    return column | {THROUGHPUT_LABEL: report.format_ratio(numerator.throughput / denominator.throughput)}


def _format_speedups(sidethread: ComparedSystem, peer: ComparedSystem) -> Column:
    """Orient each ratio so that above 1 `sidethread` is better: lower latency, higher throughput."""
    throughput_ratio = report.format_ratio(sidethread.throughput / peer.throughput)
    return _format_ratios(peer, sidethread) | {THROUGHPUT_LABEL: throughput_ratio}
