import argparse
import asyncio
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos.run import SETUPS, run_chaos

_MAX_LISTED_VIOLATIONS = 40


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.chaos", description=sys.modules[__package__].__doc__
    )
    parser.add_argument("--setup", choices=SETUPS, help="only this one (default: both)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--tasks", type=_parse_positive_int, default=500, help="on each set-up (default: 500)"
    )
    parser.add_argument(
        "--faults", type=_parse_positive_int, default=50, help="kills and freezes on each (default: 50)"
    )
    parser.add_argument(
        "--lease-seconds",
        type=_parse_positive_int,
        default=8,
        help="also scales every fault's duration (default: 8)",
    )
    options = parser.parse_args()
    clean = [_run_and_print(setup, options) for setup in ([options.setup] if options.setup else SETUPS)]
    return 0 if all(clean) else 1


def _run_and_print(setup, options):
    print(f"{setup} set-up, seed {options.seed}", flush=True)
    directory, started_at = Path(tempfile.mkdtemp(prefix="sidethread-chaos-")), time.monotonic()
    report = asyncio.run(
        run_chaos(
            setup,
            directory,
            seed=options.seed,
            task_count=options.tasks,
            fault_count=options.faults,
            lease_seconds=options.lease_seconds,
        )
    )
    for title, counts in {
        "work": report.work_counts,
        "faults": report.fault_counts,
        "result": report.violation_counts,
    }.items():
        print(f"  {title}: " + ", ".join(f"{name} {count}" for name, count in counts.items()))
    for kind, description in report.violations[:_MAX_LISTED_VIOLATIONS]:
        print(f"    {kind}: {description}")
    print(f"  took {time.monotonic() - started_at:.0f} s", flush=True)
    if report.violations:
        print(f"  The logs are in {directory}")
    else:
        shutil.rmtree(directory)
    return not report.violations


def _parse_positive_int(text):
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("it must be a whole number above 0")
    return int(text)


if __name__ == "__main__":
    sys.exit(main())
