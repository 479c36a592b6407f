"""Prints Markdown tables to standard output, and progress to standard error."""

import os
import platform
import re
import statistics
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from time import perf_counter

import psutil

# The cells of one column, by row label.
type Column = dict[str, str]

_PACKAGES = ("sidethread", "deepagents", "langchain", "langgraph", "pgqueuer", "slack-bolt")


def log_progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_table(title: str, columns: Mapping[str, Column], note: str = "") -> None:
    labels = dict.fromkeys(name for column in columns.values() for name in column)
    rows = [[name, *(column.get(name, "") for column in columns.values())] for name in labels]
    lines = [
        _format_row(["", *columns]),
        _format_row(["---", *["---:"] * len(columns)]),
        *map(_format_row, rows),
    ]
    print(f"### {title}", "\n".join(lines), *filter(None, [note]), sep="\n\n", end="\n\n", flush=True)


def _format_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def compute_p95(samples: Sequence[float]) -> float:
    return statistics.quantiles(samples, n=20, method="inclusive")[-1] if len(samples) > 1 else samples[0]


def format_ms(seconds: float) -> str:
    precision = 0 if seconds >= 0.1 else 1 if seconds >= 0.001 else 2
    return f"{seconds * 1000:,.{precision}f}"


def format_median_p95(samples: Sequence[float]) -> str:
    """Format `samples` as median / p95, in milliseconds."""
    if not samples:
        return "none"
    return f"{format_ms(statistics.median(samples))} / {format_ms(compute_p95(samples))}"


def format_median_max(samples: Sequence[float]) -> str:
    """Format `samples` as median / maximum, in milliseconds."""
    return f"{format_ms(statistics.median(samples))} / {format_ms(max(samples))}"


def format_by_name(values_by_name: Mapping[str, float], factor: float) -> str:
    return ", ".join(f"{name} {value * factor:.1f}" for name, value in values_by_name.items())


def format_ratio(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 10 else 0}f}x"


def format_median_p95_ratios(samples: Sequence[float], reference_samples: Sequence[float]) -> str:
    """Format the ratio of the medians and the ratio of the p95s."""
    if not (samples and reference_samples):
        return "none"
    median_ratio = statistics.median(samples) / statistics.median(reference_samples)
    p95_ratio = compute_p95(samples) / compute_p95(reference_samples)
    return f"{format_ratio(median_ratio)} / {format_ratio(p95_ratio)}"


def print_machine_info() -> None:
    column = {
        "Processor": f"{_get_processor_name()}, {os.cpu_count()} cores",
        "Memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "A 4 kB write with fsync, ms (median / p95)": format_median_p95(_measure_fsyncs()),
        "Load average at the start": f"{os.getloadavg()[0]:.2f}",
        "System": f"{platform.system()} {platform.release()}",
        "Python": platform.python_version(),
        "Packages": ", ".join(f"{name} {version(name)}" for name in _PACKAGES),
    }
    print_table("Hardware and versions", {"This run": column})


def _get_processor_name() -> str:
    cpuinfo_path = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", cpuinfo_path.read_text()) if cpuinfo_path.exists() else None
    return match[1] if match else platform.machine()


def _measure_fsyncs() -> list[float]:
    """Measure in the temporary directory, which also contains the databases."""
    samples = []
    with tempfile.TemporaryFile(buffering=0) as file:
        for _ in range(50):
            started_at = perf_counter()
            file.write(bytes(4096))
            os.fsync(file.fileno())
            samples.append(perf_counter() - started_at)
    return samples
