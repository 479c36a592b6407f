"""A command's overhead in a working copy of 20,000 files and 500 MB, and in one of 20 files."""

import asyncio
import json
import os
import shutil
import tempfile
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path
from time import perf_counter

from benchmarks import report
from benchmarks.fake_model import BenchmarkTask
from benchmarks.options import Options
from benchmarks.processes import PROJECTS_DIRECTORY
from benchmarks.report import Column
from benchmarks.sidethread_system import SidethreadSystem, prepare_sidethread
from tests.support.fake_provider import Call
from tests.support.git_host import GitHost

_FILE_BYTES = 25_000
_FILES_PER_DIRECTORY = 10
_SMALL_FILE_COUNT = 20
_TIMEOUT_SECONDS = 900
_COMMANDS = {
    "Changes nothing": "true",
    "Edits a file": "echo {index} >> 0/0.txt",
    "Creates a file": "echo new > 0/new-{index}.txt",
}


async def measure_checkout(setup: str, options: Options) -> Column:
    file_counts = {"small": _SMALL_FILE_COUNT, "large": options.select_size(20_000, 200)}
    async with AsyncExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sidethread-bench-")))
        repositories = []
        for name, file_count in file_counts.items():
            host = await stack.enter_async_context(GitHost(directory / name))
            await asyncio.to_thread(_commit_generated_files, host, file_count)
            repositories.append(host.build_definition(name=name))
        settings = {"BENCHMARK_REPOSITORIES": json.dumps(repositories)}
        system = await stack.enter_async_context(prepare_sidethread(setup, options, settings))
        shutil.copy(PROJECTS_DIRECTORY / "repository_agent.py", system.project_directory / "agent.py")
        await system.start_process()

        column = {}
        for name, file_count in file_counts.items():
            samples = await _time_tool_calls(system, name, options.select_size(20, 2))
            for label, seconds in samples.items():
                column[f"{file_count:,} files: {label}, ms (median / p95)"] = report.format_median_p95(
                    seconds
                )
            column[f"{file_count:,} files: load average afterwards"] = f"{os.getloadavg()[0]:.1f}"
    return column


async def _time_tool_calls(system: SidethreadSystem, name: str, round_count: int) -> dict[str, list[float]]:
    """Time each call from the model's response to its next request, so that saving the step is included."""
    calls = [("Checkout", Call("checkout_repository", {"name": name}))]
    for index in range(round_count):
        for label, command in _COMMANDS.items():
            calls.append((label, Call("execute", {"command": f"cd {name} && {command.format(index=index)}"})))
    timestamps: list[float] = []
    outputs: list[str] = []

    def get_next_call(output: str) -> Call | None:
        timestamps.append(perf_counter())
        outputs.append(output)
        return calls[len(outputs)][1] if len(outputs) < len(calls) else None

    task = BenchmarkTask(agent_name="coder", tool_call=calls[0][1], get_next_call=get_next_call)
    thread = system.environment.create_thread()
    await thread.start_tasks(task)
    started_at = await task.started.wait()
    await task.tool_returned.wait(_TIMEOUT_SECONDS)
    await thread.finish_task(task)
    if "is checked out" not in outputs[0] or {output.strip() for output in outputs[1:]} != {"[exit code 0]"}:
        raise RuntimeError(f"A tool call failed: {set(outputs)}")
    samples = defaultdict(list)
    for (label, _), start, end in zip(calls, [started_at, *timestamps], timestamps, strict=False):
        samples[label].append(end - start)
    return samples


def _commit_generated_files(host: GitHost, file_count: int) -> None:
    host.commit_files(
        {
            f"{index // _FILES_PER_DIRECTORY}/{index}.txt": f"{index:09}\n" * (_FILE_BYTES // 10)
            for index in range(file_count)
        }
    )
