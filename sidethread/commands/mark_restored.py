"""`sidethread mark-restored`: declares a restore that the next start could not detect."""

import asyncio
from argparse import Namespace
from pathlib import Path

from agents.db.identity import store_fingerprint
from sidethread.settings import Settings
from sidethread.storage import check_data_exists, open_storage


def main(_: Namespace) -> None:
    settings = Settings.load(Path.cwd())
    check_data_exists(settings)
    asyncio.run(_invalidate_fingerprint(settings))
    print("After the next start, calls that need approval wait for a new decision, and schedules are paused.")


async def _invalidate_fingerprint(settings: Settings) -> None:
    # As a service, because an older database has no table for the fingerprint until it is upgraded.
    async with open_storage(settings, is_service=True) as storage:
        await storage.database.write(store_fingerprint, "restored")  # matches no location
