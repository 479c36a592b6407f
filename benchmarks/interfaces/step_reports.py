"""The Steps view, `/tasks usage` and `sidethread usage`."""

import asyncio
import re
import time
from time import perf_counter
from typing import Any

from sqlalchemy import Integer, Text, case, cast, func, literal, select, text

from agents.db.database import begin_transaction
from agents.db.step_schema import steps
from benchmarks.environment import USER_COUNT
from benchmarks.interfaces.mcp_calls import RESULT_PREFIX, run_calling_task
from benchmarks.sidethread_system import SidethreadSystem
from bot.views.steps import USAGE_DAY_COUNT
from tests.support.processes import run_sidethread

_RESULT_LENGTH = 2_000
_MAX_COMMAND_ROUND_COUNT = 3


async def measure_steps_view(
    system: SidethreadSystem, user_id: str, call_count: int, round_count: int
) -> dict[str, list[float]]:
    environment, slack = system.environment, system.environment.slack
    task, _ = await run_calling_task(environment, user_id, _RESULT_LENGTH, call_count - 1)
    await system.wait_until_idle()
    posts = slack.channels[environment.channel_id].top_level_messages
    card = next(post for post in reversed(posts) if re.search(rf"\bwork {task.number}\b", post.content))
    latencies = []
    for _ in range(round_count):
        clicked_at = perf_counter()
        await slack.click_button(user_id, card, "Steps")
        latencies.append(await environment.wait_until(lambda: user_id in slack.modals) - clicked_at)
        if RESULT_PREFIX not in slack.modals.pop(user_id).content:
            raise RuntimeError("The Steps view shows no tool result")
    return {f"Steps of a task with {call_count} tool calls: click to view": latencies}


async def measure_usage(
    system: SidethreadSystem, user_id: str, row_count: int, round_count: int
) -> dict[str, list[float]]:
    await asyncio.to_thread(_add_model_steps, system, user_id, row_count)
    await system.wait_until_idle()
    environment = system.environment
    slash_latencies, command_latencies = [], []
    for _ in range(round_count):
        started_at = perf_counter()
        response = await environment.slack.run_slash_command(
            user_id, environment.channel_id, "/tasks", "usage"
        )
        slash_latencies.append(perf_counter() - started_at)
        if "model calls" not in response.content:
            raise RuntimeError(f"/tasks usage answered {response.content!r}")
    for _ in range(min(round_count, _MAX_COMMAND_ROUND_COUNT)):
        started_at = perf_counter()
        _, output = await run_sidethread("usage", directory=system.project_directory, **system.settings)
        command_latencies.append(perf_counter() - started_at)
        if not re.search(rf"total +{row_count:,} ", output):
            raise RuntimeError(f"Expected a total of {row_count:,} model calls: {output[-300:]!r}")
    return {
        f"`/tasks usage`, {row_count:,} model calls of {USER_COUNT} people": slash_latencies,
        f"`sidethread usage`, {row_count:,} model calls": command_latencies,
    }


def _add_model_steps(system: SidethreadSystem, user_id: str, target_count: int) -> None:
    """Copy one model step, across people and days, until there are `target_count`."""
    is_model_step = steps.c.kind == "model"
    with system.create_engine().connect() as connection:
        begin_transaction(connection, is_write=True)
        copy_count = target_count - connection.execute(select(func.count()).where(is_model_step)).scalar_one()
        original = connection.execute(select(steps).where(is_model_step).limit(1)).one()
        series = select(literal(1, Integer).label("number")).cte(recursive=True)
        series = series.union_all(select(series.c.number + 1).where(series.c.number < copy_count))
        user_index = series.c.number % USER_COUNT
        values: dict[str, Any] = {name: literal(value) for name, value in original._asdict().items()}
        values |= {
            "user_id": case((user_index == 0, user_id), else_=literal("U").concat(cast(user_index, Text))),
            "started_at": time.time() - series.c.number * ((USAGE_DAY_COUNT - 1) * 86_400 / copy_count),
        }
        del values["seq"]
        connection.execute(steps.insert().from_select([*values], select(*values.values())))
        connection.commit()
        if connection.dialect.name == "postgresql":  # as autovacuum would have by now
            connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.execute(text("VACUUM ANALYZE steps"))
