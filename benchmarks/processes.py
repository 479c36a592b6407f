"""Starts and stops processes, and measures their CPU time and memory."""

import asyncio
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter

import psutil

from benchmarks.environment import USER_COUNT, BenchmarkEnvironment, run_cycles
from benchmarks.options import Options
from benchmarks.report import log_progress
from tests.support.processes import build_environment
from tests.support.servers import Postgres, Redis

PROJECTS_DIRECTORY = Path(__file__).parent / "projects"
BYTES_PER_MEGABYTE = 1_000_000


class ManagedProcess:
    """A subprocess that logs to a file, so that the benchmark spends no CPU time on reading its output."""

    def __init__(
        self, command: Sequence[str], directory: Path, settings: Mapping[str, str], prefix: Sequence[str] = ()
    ) -> None:
        self._command = command
        self.log_path = directory / f"{os.urandom(4).hex()}.log"
        with self.log_path.open("wb") as log:
            self._process = subprocess.Popen(
                [*prefix, *command],
                cwd=directory,
                env=build_environment(settings),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def pid(self) -> int:
        """The pid of the command itself, even if a profiler is its parent."""
        matching_pids = [
            process.pid
            for process in _list_process_tree(self._process.pid)
            if self._command[0] in process.cmdline()
        ]
        return matching_pids[-1] if matching_pids else self._process.pid

    @property
    def output(self) -> str:
        return self.log_path.read_text(errors="replace")

    async def wait_until_ready(self, is_ready: Callable[[], object], timeout: float = 120) -> None:
        deadline = perf_counter() + timeout
        while not is_ready():
            if self._process.poll() is not None or perf_counter() > deadline:
                raise RuntimeError(f"{self._command[0]} did not start:\n{self.output[-3000:]}")
            await asyncio.sleep(0.01)

    async def stop(self, timeout: float) -> None:
        """Send SIGTERM, then SIGKILL after `timeout` seconds. With a `timeout` of 0, send only SIGKILL."""
        if (traceback_index := self.output.find("Traceback")) >= 0:
            excerpt = self.output[max(traceback_index - 200, 0) :][:3000]
            log_progress(f"{self._command[0]} logged an error:\n{excerpt}")
        if timeout and self._process.poll() is None:
            os.kill(self.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                await asyncio.to_thread(self._process.wait, timeout)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


@dataclass
class System:
    """A benchmarked system. `pids` maps the name of each of its processes and servers to its pid."""

    name: str
    environment: BenchmarkEnvironment
    pids: dict[str, int] = field(default_factory=dict)

    def get_cpu_seconds_by_process(self) -> dict[str, float]:
        return {name: get_cpu_seconds(pid) for name, pid in self.pids.items()}

    @asynccontextmanager
    async def measure_cpu(self) -> AsyncIterator[dict[str, float]]:
        """Yield a dict that, on exit, is filled with each process's CPU seconds during the block."""
        before = self.get_cpu_seconds_by_process()
        cpu_by_process: dict[str, float] = {}
        yield cpu_by_process
        for name, seconds in self.get_cpu_seconds_by_process().items():
            cpu_by_process[name] = seconds - before[name]

    async def measure_cpu_utilization(self, seconds: float) -> dict[str, float]:
        """Return the fraction of a core that each process uses over `seconds` with no new requests."""
        async with self.measure_cpu() as cpu_by_process:
            await asyncio.sleep(seconds)
        return {name: cpu_time / seconds for name, cpu_time in cpu_by_process.items()}

    async def warm_up(self, options: Options) -> None:
        """Send one message per user and execute each kind of run, to fill caches and pools."""
        threads = [self.environment.create_thread() for _ in range(options.select_size(USER_COUNT, 2))]
        await asyncio.gather(*(thread.measure_reply() for thread in threads))
        concurrency = options.select_size(20, 2)
        await run_cycles(self.environment, concurrency, concurrency)
        await self.wait_until_idle()

    async def wait_until_idle(self, timeout: float = 30) -> None:
        """Return when CPU use is near zero, or after `timeout` seconds."""
        deadline = perf_counter() + timeout
        while perf_counter() < deadline:
            async with self.measure_cpu() as cpu_by_process:
                await asyncio.sleep(0.3)
            if sum(cpu_by_process.values()) < 0.035:
                return


def get_cpu_seconds(pid: int) -> float:
    """Return the CPU time of `pid`, including its running and exited children."""
    total = 0.0
    for process in _list_process_tree(pid):
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


def get_resident_megabytes(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / BYTES_PER_MEGABYTE


def get_server_pid(server: Postgres | Redis) -> int:
    assert server.process
    return int(server.process.pid)


def _list_process_tree(pid: int) -> list[psutil.Process]:
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]
