"""`sidethread audit`: exports every request for a person's decision, with its outcome."""

import asyncio
from argparse import Namespace
from collections.abc import AsyncIterator
from pathlib import Path

from agents.core.entities import InputRequest
from agents.db.audit import list_request_page
from agents.db.database import Database
from sidethread.commands.output import (
    format_decision,
    format_json,
    format_timestamp,
    print_text,
    serialize_request,
)
from sidethread.settings import Settings
from sidethread.storage import check_data_exists, open_storage


def main(arguments: Namespace) -> None:
    settings = Settings.load(Path.cwd())
    check_data_exists(settings)
    asyncio.run(_export_requests(settings, arguments))


async def _export_requests(settings: Settings, arguments: Namespace) -> None:
    async with open_storage(settings, is_service=False) as storage:
        requests = _iter_requests(storage.database, arguments.since)
        await (_print_json_array if arguments.json else _print_lines)(requests)


async def _iter_requests(database: Database, since: float) -> AsyncIterator[InputRequest]:
    previous = None
    while page := await database.read(list_request_page, since, previous):
        for request in page:
            yield request
        previous = page[-1]


async def _print_json_array(requests: AsyncIterator[InputRequest]) -> None:
    print("[", end="")
    separator = "\n"
    async for request in requests:
        print(separator + format_json(serialize_request(request)), end="")
        separator = ",\n"
    print("\n]")


async def _print_lines(requests: AsyncIterator[InputRequest]) -> None:
    is_empty = True
    async for request in requests:
        is_empty = False
        print_text(
            f"{format_timestamp(request.created_at)}  {request.thread_id}  "
            f"{request.kind} for {request.requester_id}, {format_decision(request)}"
        )
    if is_empty:
        print("No request is on record.")
