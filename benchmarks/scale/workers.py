"""`sidethread slack` with one worker and with two, and the load of a cycle on Postgres and Redis."""

from dataclasses import dataclass

import psycopg

from benchmarks import report
from benchmarks.environment import run_cycles
from benchmarks.options import Options
from benchmarks.processes import get_server_pid
from benchmarks.report import Column
from benchmarks.sidethread_system import SidethreadSystem, prepare_sidethread

_DEFAULT_MAX_CONNECTIONS = 100  # Postgres's max_connections
_STATEMENT_COUNTS_QUERY = """
    SELECT coalesce(sum(calls) FILTER (WHERE query ~* '^(commit|rollback)$'), 0),
           coalesce(sum(calls) FILTER (WHERE query !~* '^(begin|commit|rollback)$'), 0)
    FROM pg_stat_statements
"""
_CONNECTION_COUNT_QUERY = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"


@dataclass(frozen=True)
class CycleCost:
    """The mean resource use of one cycle."""

    throughput: float
    cpu_seconds: dict[str, float]
    operation_counts: dict[str, float]
    connection_count: int

    def format_column(self) -> Column:
        return {
            "Cycles a second": f"{self.throughput:.1f}",
            **{f"{name} per cycle": f"{count:.0f}" for name, count in self.operation_counts.items()},
            "Postgres connections": str(self.connection_count),
            **{
                f"CPU per cycle, ms: {name}": report.format_ms(cpu_time)
                for name, cpu_time in self.cpu_seconds.items()
            },
        }


async def compare_worker_counts(options: Options) -> None:
    if "postgres" not in options.setups:
        return
    async with prepare_sidethread("postgres", options) as system:
        _enable_statement_statistics(system)
        await system.start_process("slack")
        costs = []
        for number in (1, 2):
            await system.start_process("worker", f"worker {number}")
            await system.warm_up(options)
            costs.append(await _measure_cycle_cost(system, options))
    one_worker, two_workers = costs
    report.print_table(
        "One worker against two",
        {"One worker": one_worker.format_column(), "Two workers": two_workers.format_column()},
    )
    report.print_table(
        "An estimate of how many busy workers each part carries",
        {"Workers": _estimate_capacity(one_worker, two_workers)},
        "An estimate, not a measurement: a worker's CPU per cycle divided by that part's. It takes each "
        "worker to fill one core, and leaves out locks, disks, the network and Slack's rate limits.",
    )


async def _measure_cycle_cost(system: SidethreadSystem, options: Options) -> CycleCost:
    before = _get_operation_counts(system)
    async with system.measure_cpu() as cpu_time:
        load = await run_cycles(system.environment, *options.select_size((40, 120), (4, 16)))
        await system.wait_until_idle()
    if load.lost_count:
        raise RuntimeError(f"{load.lost_count} wake-ups were lost")
    operation_counts = {
        name: (count - before[name]) / load.cycle_count
        for name, count in _get_operation_counts(system).items()
    }
    cpu_seconds = {name: seconds / load.cycle_count for name, seconds in cpu_time.items()}
    connection_count = _execute_query(system, _CONNECTION_COUNT_QUERY)[0] - 1  # without the query's own
    return CycleCost(load.throughput, cpu_seconds, operation_counts, connection_count)


def _estimate_capacity(one_worker: CycleCost, two_workers: CycleCost) -> Column:
    worker_cpu_seconds = two_workers.cpu_seconds["worker 1"] + two_workers.cpu_seconds["worker 2"]
    labels = {"Postgres": "Each core of Postgres", "Redis": "One Redis", "slack": "One `sidethread slack`"}
    column = {
        label: f"{worker_cpu_seconds / two_workers.cpu_seconds[process_name]:.0f}"
        for process_name, label in labels.items()
        if two_workers.cpu_seconds[process_name]
    }
    connections_per_worker = max(two_workers.connection_count - one_worker.connection_count, 1)
    max_worker_count = 1 + (_DEFAULT_MAX_CONNECTIONS - one_worker.connection_count) // connections_per_worker
    return column | {f"Postgres's default of {_DEFAULT_MAX_CONNECTIONS} connections": str(max_worker_count)}


def _enable_statement_statistics(system: SidethreadSystem) -> None:
    assert system.postgres
    _execute_query(system, "ALTER SYSTEM SET shared_preload_libraries = pg_stat_statements")
    system.postgres.restart()
    system.pids["Postgres"] = get_server_pid(system.postgres)
    _execute_query(system, "CREATE EXTENSION pg_stat_statements")


def _get_operation_counts(system: SidethreadSystem) -> dict[str, int]:
    assert system.redis
    transactions, statements = _execute_query(system, _STATEMENT_COUNTS_QUERY)
    commands = system.redis.command("INFO")["total_commands_processed"]
    return {"Write transactions": transactions, "Statements": statements, "Redis commands": commands}


def _execute_query(system: SidethreadSystem, query: str) -> list[int]:
    with psycopg.connect(system.settings["DATABASE_URL"], autocommit=True) as connection:
        cursor = connection.execute(query)
        return [int(value) for value in cursor.fetchall()[0]] if cursor.description else []
