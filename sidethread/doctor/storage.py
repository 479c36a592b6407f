"""The database and Redis."""

import os
from collections.abc import AsyncIterator
from pathlib import Path

from agents.cluster.redis_pubsub import check_redis
from agents.core.errors import ConfigurationError
from sidethread.doctor.check_result import CheckResult, run_check
from sidethread.settings import Settings
from sidethread.storage import DATABASE_FILE, SchemaOutdatedError, check_schema, open_engine


async def check_storage(settings: Settings) -> AsyncIterator[CheckResult]:
    yield await run_check("Database", _check_database(settings))
    yield await run_check("Redis", _check_redis(settings))


async def _check_database(settings: Settings) -> str:
    name = "Postgres"
    if not settings.database_url:
        name = f"SQLite in {settings.data_dir}"
        _check_writable(settings.data_dir.absolute())
        if not (settings.data_dir / DATABASE_FILE).exists():
            return f"{name}. The first start creates it."
    try:
        await check_schema(open_engine(settings), should_upgrade=False)
    except SchemaOutdatedError:
        return f"{name} answers. The next start sets up its tables."
    return f"{name} answers, and its tables are up to date."


def _check_writable(directory: Path) -> None:
    nearest = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise ConfigurationError(
            f"{nearest} is not a folder that this user can write to. Change it, or DATA_DIR."
        )


async def _check_redis(settings: Settings) -> str:
    if settings.pubsub_url:
        await check_redis(settings.pubsub_url)
    return "It answers." if settings.redis_url else "REDIS_URL is not set, and one process needs none."
