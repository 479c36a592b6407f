"""Measures real processes against a fake Slack and an instant model, and prints Markdown."""

import argparse
import gc
import shlex
import shutil
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

import uvloop

from benchmarks import report
from benchmarks.comparison import compare_systems
from benchmarks.cost.comparison import measure_cost
from benchmarks.cost.usage import MODELS
from benchmarks.features import measure_features
from benchmarks.interfaces.measurement import measure_interfaces
from benchmarks.options import SETUP_LABELS, SETUPS, SYSTEMS, Options
from benchmarks.scale import (
    busy_channel,
    checkout,
    history,
    large_files,
    large_workbook,
    recovery,
    schedules,
    startup,
    steps,
    tasks,
    turns,
    workers,
)
from benchmarks.soak import measure_memory_growth
from sidethread.process import raise_open_file_limit

type Benchmark = Callable[[Options], Coroutine[Any, Any, None]]


def _repeat_per_setup(title: str, measure: Callable[[str, Options], Awaitable[report.Column]]) -> Benchmark:
    """Return a benchmark that prints one table, with the result of `measure` for each setup as a column."""

    async def run_benchmark(options: Options) -> None:
        columns = {SETUP_LABELS[setup]: await measure(setup, options) for setup in options.setups}
        report.print_table(title, columns)

    return run_benchmark


PARTS: dict[str, Benchmark] = {
    "peers": compare_systems,
    "scale.ready": _repeat_per_setup("Time to ready", startup.measure_startup),
    "scale.recovery": _repeat_per_setup("Interruptions", recovery.measure_recovery),
    "scale.flight": _repeat_per_setup("Tasks in slow model calls", tasks.measure_running_tasks),
    "scale.waiting": _repeat_per_setup("Tasks waiting for approval", tasks.measure_waiting_tasks),
    "scale.finished": _repeat_per_setup("From few finished tasks to many", history.measure_finished_tasks),
    "scale.turns": _repeat_per_setup("A long conversation", turns.measure_long_conversation),
    "scale.steps": _repeat_per_setup("Steps in a long history", steps.measure_history_growth),
    "scale.files": _repeat_per_setup("Four large logs", large_files.measure_large_files),
    "scale.workbook": _repeat_per_setup("A large workbook", large_workbook.measure_large_workbook),
    "scale.channel": _repeat_per_setup("A week of a busy channel", busy_channel.measure_busy_channel),
    "scale.schedules": _repeat_per_setup("Schedules", schedules.measure_schedules),
    "scale.checkout": _repeat_per_setup("A command in a checkout", checkout.measure_checkout),
    "scale.workers": workers.compare_worker_counts,
    "features": measure_features,
    "interfaces": _repeat_per_setup("Triggers, OAuth and reports, ms (median / p95)", measure_interfaces),
    "cost": measure_cost,
    "soak": measure_memory_growth,
}


def _build_subset_parser(choices: Sequence[str]) -> Callable[[str], list[str]]:
    def parse_subset(value: str) -> list[str]:
        names = value.lower().replace(",", " ").split()
        if not names or set(names) - set(choices):
            raise argparse.ArgumentTypeError(f"{value!r} is not among {', '.join(choices)}")
        return names

    return parse_subset


def _resolve_executable(command: str) -> str:
    """Return an absolute path, because the command runs in a temporary directory."""
    path = shutil.which(command)
    if path is None:
        raise argparse.ArgumentTypeError(f"{command!r} is not an executable file")
    return str(Path(path).absolute())


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="part", help=f"{', '.join(PARTS)}, or scale; all by default"
    )
    parser.add_argument("--quick", action="store_true", help="small sizes, as a smoke test")
    for flag, choices, description in (
        ("--systems", SYSTEMS, "for peers"),
        ("--setups", SETUPS, "for Sidethread"),
        ("--models", tuple(MODELS), "for cost"),
    ):
        help_text = f"{description}: {','.join(choices)}"
        parser.add_argument(flag, type=_build_subset_parser(choices), default=choices, help=help_text)
    parser.add_argument(
        "--baseline",
        type=_resolve_executable,
        metavar="COMMAND",
        help="for peers: another version's `sidethread` executable, to compare with on each setup",
    )
    parser.add_argument("--rounds", type=int, help="the number of latency rounds in peers and features")
    parser.add_argument("--minutes", type=float, help="the duration of soak")
    parser.add_argument(
        "--prefix", type=shlex.split, default=(), help="a profiler's command, to put before `sidethread`"
    )
    return parser


def main() -> None:
    parser = _build_parser()
    arguments = vars(parser.parse_args())
    part_names = []
    for requested in arguments.pop("parts") or PARTS:
        if not (matches := [name for name in PARTS if requested in (name, name.partition(".")[0])]):
            parser.error(f"there is no part {requested!r}. There are: scale, {', '.join(PARTS)}")
        part_names += matches
    options = Options(**arguments)
    if options.baseline and ("peers" not in part_names or "sidethread" not in options.systems):
        parser.error("--baseline needs the part peers, with sidethread in --systems")
    raise_open_file_limit()  # the fake model also has one connection for each running task
    # FakeSlack retains every message, and a full collection here would count as the system's latency.
    gc.set_threshold(10_000, 10, 1_000_000)
    report.print_machine_info()
    for name in part_names:
        started_at = perf_counter()
        uvloop.run(PARTS[name](options))
        report.log_progress(f"{name} took {perf_counter() - started_at:.0f} s")


main()
