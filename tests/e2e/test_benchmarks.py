"""Smoke tests of the benchmarks against the real command. They assert no timings."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import COMMAND


def run_benchmarks(*arguments):
    command = [sys.executable, "-m", "benchmarks", *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


def test_peers_benchmark_prints_all_five_measurements():
    process = run_benchmarks("peers", "--quick", "--systems=sidethread", "--setups=sqlite")

    assert process.returncode == 0, process.stderr
    assert "Traceback" not in process.stderr
    assert (
        len(re.findall(r"(?:posted|model call|running tasks), ms \| [\d.,]+ / [\d.,]+ \|", process.stdout))
        == 4
    )
    assert re.search(r"cycles a second \| \d", process.stdout)


def test_interfaces_benchmark_times_each_feature():
    process = run_benchmarks("interfaces", "--quick", "--setups=sqlite")

    assert process.returncode == 0, process.stderr
    assert "Traceback" not in process.stderr
    features = re.findall(r"^\| (\S+) .* \| [\d.,]+ / [\d.,]+ \|$", process.stdout, re.MULTILINE)
    assert {"Schedule", "Webhook", "MCP", "Steps", "`/tasks", "`sidethread"} <= set(features)


def test_baseline_executable_is_run_and_compared(tmp_path):
    call_log = tmp_path / "calls.log"
    baseline = tmp_path / "sidethread"
    baseline.write_text(f'#!/bin/sh\necho "$@" >> "{call_log}"\nexec "{COMMAND}" "$@"\n')
    baseline.chmod(0o755)

    process = run_benchmarks(
        "peers", "--quick", "--systems=sidethread", "--setups=sqlite", f"--baseline={baseline}"
    )

    assert process.returncode == 0, process.stderr
    assert call_log.read_text() == "run\n"
    assert "| Sidethread, SQLite | Baseline, SQLite |" in process.stdout
    ratio_table = process.stdout.partition("### Ratios of current to baseline")[2]
    assert len(re.findall(r"\| [\d.]+x / [\d.]+x \|", ratio_table)) == 4
    assert re.search(r"cycles a second \| [\d.]+x \|", ratio_table)


@pytest.mark.parametrize("model", ["claude-sonnet-5-5", "gpt-5.5"])
def test_cost_benchmark_bills_the_requests_of_both_systems(model):
    process = run_benchmarks("cost", "--quick", f"--models={model}")

    assert process.returncode == 0, process.stderr
    assert "Traceback" not in process.stderr
    # Each workload has two turns of one request. A task takes four orchestrator and five subagent requests.
    assert "| Requests | 11 | 11 | 11 | 11 |" in process.stdout
    assert "| Requests | 20 | 20 | 20 | 20 |" in process.stdout
    assert len(re.findall(r"\| Read (?:\| [1-9][\d,]+ ){4}\|", process.stdout)) == 2
    assert re.search(r"nothing expires \| [\d.]+x \(target 1x: (met|missed)\)", process.stdout)
