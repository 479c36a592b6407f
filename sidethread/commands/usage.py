"""`sidethread usage`: totals model calls, tokens and cost."""

import asyncio
from argparse import Namespace
from pathlib import Path

from agents.core.steps import UsageGrouping, UsageTotal
from agents.db.steps import sum_usage
from sidethread.commands.output import format_json, print_text
from sidethread.settings import Settings
from sidethread.storage import check_data_exists, open_storage


def main(arguments: Namespace) -> None:
    settings = Settings.load(Path.cwd())
    check_data_exists(settings)
    totals = asyncio.run(_load_totals(settings, arguments.by, arguments.since))
    if arguments.json:
        names = [arguments.by, *UsageTotal._fields[1:]]
        print(format_json([dict(zip(names, total, strict=True)) for total in totals]))
    else:
        print_text(_format_table(arguments.by, totals) if totals else "No model call is on record.")


async def _load_totals(settings: Settings, grouping: UsageGrouping, since: float) -> list[UsageTotal]:
    async with open_storage(settings, is_service=False) as storage:
        return await storage.database.read(sum_usage, grouping, since)


def _format_table(grouping: UsageGrouping, totals: list[UsageTotal]) -> str:
    _, *columns = zip(*totals, strict=True)
    rows: list[tuple[str, ...]] = [(grouping, "model calls", "input tokens", "output tokens", "dollars")]
    for key, call_count, input_count, output_count, cost in [*totals, ("total", *map(sum, columns))]:
        rows.append(
            (f"{key or '-'}", f"{call_count:,}", f"{input_count:,}", f"{output_count:,}", f"{cost:,.4f}")
        )
    width = max(len(row[0]) for row in rows)
    return "\n".join(key.ljust(width) + "".join(cell.rjust(16) for cell in cells) for key, *cells in rows)
