"""Decides what is stored of one person, in the agents' tables and the bot's, and removes it.

A conversation is deleted whole, because its answers, summaries, files and tasks can repeat any message in it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import bot.db.schema  # noqa: F401
from agents.db import erasure as queries
from agents.db import step_schema, trigger_schema  # noqa: F401
from agents.db.database import Database
from agents.db.erasure import ConversationCounts, SearchTerm
from agents.db.oauth import delete_grant, list_connections
from agents.db.oauth_schema import oauth_sign_ins
from agents.db.schema import blob_chunks, checkpoints, metadata
from agents.db.threads import delete_conversation, list_unfinished_tasks
from agents.db.transaction import Transaction
from agents.db.vacuum import request_vacuum
from agents.oauth.token_requests import revoke_tokens
from agents.services.blobs import delete_expired_blobs
from agents.services.completion import terminate_thread
from agents.services.firings import cancel_pending_firings

ERASED_USER_ID = "erased"

# A table whose rows belong to a thread needs no entry here: its conversation is deleted. Every other table
# must be in one of the next two collections, which a test checks.

# Each row that contains the person's id is deleted. The value is its label in the preview.
ROW_LABELS_BY_TABLE = {
    "memories": "notes",
    "schedules": "schedules",
    "inbound_events": "unprocessed messages",
    "trigger_events": "unprocessed trigger events",
    "oauth_grants": "connected accounts",
    "home_visits": "App Home visits",
    "one_time_notices": "records of notices",
}
UNSEARCHED_TABLES = {
    "blobs": "deleted once no conversation owns them, with their conversions",
    "blob_chunks": "searched through their blob's conversation",
    "allow_lists": "a copy of the operator's settings",
    "event_triggers": "a copy of the project's definitions",
    "oauth_sign_ins": "emptied, because each row names its person only in ciphertext",
    "oauth_clients": "no person's text or id",
    "daily_costs": "no person's text or id",
    "database_identity": "no person's text or id",
    "history_calls": "no person's text or id",
}
# These columns name a person in somebody else's work, so the id is replaced and the row stays.
REFERENCE_COLUMNS_BY_TABLE = {
    "threads": ("auto_approved_tools",),
    "input_requests": ("decided_by", "approvers", "group_member_ids"),
    "outbox_events": ("subject_id",),
    "schedules": ("exposure", "last_report"),
}


@dataclass(frozen=True, slots=True)
class ErasurePlan:
    user_id: str
    conversations: Mapping[str, ConversationCounts]  # by id
    row_keys_by_table: Mapping[str, set[tuple[Any, ...]]]
    other_owners_by_schedule: Mapping[str, str]  # the deleted schedules that other people own

    def includes_plan(self, other: ErasurePlan) -> bool:
        return other.conversations.keys() <= self.conversations.keys() and all(
            keys <= self.row_keys_by_table[name] for name, keys in other.row_keys_by_table.items()
        )


async def plan_erasure(database: Database, user_id: str) -> ErasurePlan:
    """This scans every table, in one transaction for each."""
    term = SearchTerm(user_id)
    conversation_ids: set[str] = set()
    for table in metadata.sorted_tables:
        if table is blob_chunks or queries.find_thread_column(table) is not None:
            ignored_names = REFERENCE_COLUMNS_BY_TABLE.get(table.name, ())
            conversation_ids |= await database.read(
                queries.find_conversation_ids, table, [term], ignored_names
            )
    memory_texts = await database.read(queries.list_memory_texts, term)
    for memory_id, text in memory_texts.items():
        # A history holds this line for each note that it was given, with any tag in it escaped.
        line = SearchTerm(f"- [{memory_id}] {text.partition('<')[0]}")
        conversation_ids |= await database.read(queries.find_conversation_ids, checkpoints, [line])
    conversations = {
        conversation_id: await database.read(queries.count_conversation_contents, conversation_id, user_id)
        for conversation_id in sorted(conversation_ids)
    }
    row_keys_by_table = {
        name: await database.read(
            queries.find_row_keys, metadata.tables[name], term, REFERENCE_COLUMNS_BY_TABLE.get(name, ())
        )
        for name in ROW_LABELS_BY_TABLE
    }
    schedule_ids = [schedule_id for (schedule_id,) in row_keys_by_table["schedules"]]
    other_owners = await database.read(queries.list_other_schedule_owners, schedule_ids, user_id)
    return ErasurePlan(user_id, conversations, row_keys_by_table, other_owners)


async def execute_erasure(database: Database, plan: ErasurePlan) -> None:
    """After an interruption, a new plan finds the remainder."""
    for conversation_id in plan.conversations:  # before the notes, by which some of them are found
        await database.write(_delete_conversation, conversation_id)
    await _revoke_grants(database, plan.user_id)
    await database.write(queries.delete_all_rows, oauth_sign_ins)
    for name, keys in plan.row_keys_by_table.items():
        await database.write(queries.delete_rows, metadata.tables[name], keys)
    term = SearchTerm(plan.user_id)
    await database.write(queries.clear_schedule_reports, term)
    for name, column_names in REFERENCE_COLUMNS_BY_TABLE.items():
        for column_name in column_names:
            await database.write(
                queries.replace_term, metadata.tables[name], column_name, term, ERASED_USER_ID
            )
    await delete_expired_blobs(database, grace_seconds=0)
    await database.write(request_vacuum)
    await database.vacuum()


async def _revoke_grants(database: Database, user_id: str) -> None:
    if not database.policy.encryption_key:  # the rows are still deleted, with the others
        return
    for connection in await database.read(list_connections, user_id):
        if grant := await database.write(delete_grant, connection.server_name, user_id):
            await revoke_tokens(grant)


def _delete_conversation(transaction: Transaction, conversation_id: str) -> None:
    """Its work is cancelled first, which stops its runs and ends a schedule's firing."""
    if transaction.find_thread(conversation_id) is None:
        return
    task_ids = [task.id for task in list_unfinished_tasks(transaction, "conversation_id", conversation_id)]
    for thread_id in [*reversed(task_ids), conversation_id]:
        if not (thread := transaction.get_thread(thread_id)).is_finished:
            terminate_thread(transaction, thread, user_id="", notify_parent=False)
    cancel_pending_firings(transaction, conversation_id)
    delete_conversation(transaction, conversation_id)
