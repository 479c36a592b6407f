"""`sidethread erase`: removes what is stored of one person, after a preview."""

import asyncio
import re
import sys
from argparse import Namespace
from pathlib import Path

from agents.core.errors import UserFacingError
from agents.db.vacuum import has_unerased_pages
from sidethread.erasure import ROW_LABELS_BY_TABLE, ErasurePlan, execute_erasure, plan_erasure
from sidethread.settings import Settings
from sidethread.storage import check_data_exists, open_storage


def main(arguments: Namespace) -> None:
    user_id = _parse_user_id(arguments.user)
    settings = Settings.load(Path.cwd())
    check_data_exists(settings)
    plan = asyncio.run(_load_plan(settings, user_id))
    print(_format_preview(plan), flush=True)
    if not arguments.yes:
        plan = _confirm_plan(settings, plan)
    asyncio.run(_erase_user(settings, plan))
    print(f"Erased {user_id}. Slack, logs, traces and backups keep their own copies.")


def _parse_user_id(text: str) -> str:
    # With a digit, so that a name such as WILHELMINA is not searched for.
    if match := re.fullmatch(r"<?@?((?=\w*\d)[UW][A-Z0-9]{8,})>?", text.strip().upper()):
        return match[1]
    raise UserFacingError(f"--user takes a Slack member id, such as U012AB3CD, and not {text!r}.")


def _confirm_plan(settings: Settings, plan: ErasurePlan) -> ErasurePlan:
    """Return the current plan, because the bot may store more while the prompt is open."""
    while _ask_for_confirmation():
        confirmed_plan, plan = plan, asyncio.run(_load_plan(settings, plan.user_id))
        if confirmed_plan.includes_plan(plan):
            return plan
        print(f"More has been stored since that preview.\n{_format_preview(plan)}", flush=True)
    raise UserFacingError("Nothing was erased. To erase without being asked, add --yes.")


async def _load_plan(settings: Settings, user_id: str) -> ErasurePlan:
    async with open_storage(settings, is_service=False) as storage:
        return await plan_erasure(storage.database, user_id)


async def _erase_user(settings: Settings, plan: ErasurePlan) -> None:
    async with open_storage(settings, is_service=False) as storage:
        await execute_erasure(storage.database, plan)
        if await storage.database.read(has_unerased_pages):
            raise UserFacingError(
                "The rows are deleted, but the SQLite file may still hold copies. Free twice its size on "
                "the disk, stop any backup and the bot, and run this again."
            )


def _format_preview(plan: ErasurePlan) -> str:
    contents = plan.conversations.values()
    counts = {
        "conversations, with everyone's messages and steps in them": len(contents),
        "of these, conversations that other people took part in": sum(c.has_other_users for c in contents),
        "tasks": sum(content.task_count for content in contents),
        "unfinished conversations and tasks, which are stopped": sum(c.unfinished_count for c in contents),
        "files": sum(content.file_count for content in contents),
        **{ROW_LABELS_BY_TABLE[name]: len(keys) for name, keys in plan.row_keys_by_table.items()},
    }
    lines = [f"  {label}: {count:,}" for label, count in counts.items() if count]
    lines += [
        f"  schedule {schedule_id} is deleted, although {owner_id} owns it"
        for schedule_id, owner_id in sorted(plan.other_owners_by_schedule.items())
    ]
    heading = "This removes what comes from or names" if lines else "No message, file, note or schedule names"
    footer = (
        "Where other people's work lists them as an approver, their id is replaced. A schedule's last "
        "report is cleared if it may repeat them. Everyone's unused sign-in links expire."
    )
    return "\n".join([f"{heading} {plan.user_id}{':' if lines else '.'}", *lines, footer])


def _ask_for_confirmation() -> bool:
    if not sys.stdin.isatty():
        return False
    try:
        return input("This cannot be undone. Erase? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
