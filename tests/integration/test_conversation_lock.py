"""On Postgres, one statement locks a conversation and loads one of its threads."""

import asyncio
from dataclasses import replace

import pytest
from sqlalchemy import text

from agents.core.entities import Thread
from agents.core.policy import RuntimePolicy
from agents.db.database import create_postgres_engine
from agents.db.transaction import Transaction

CONVERSATION = Thread(
    id="C1:1", conversation_id="C1:1", channel_id="C1", requester_id="U1", created_at=0, updated_at=0
)
TASK = replace(CONVERSATION, id="abcdef")
SELECT_ADVISORY_LOCK_WAITERS = text(
    "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
)


@pytest.mark.parametrize("locked_id", [CONVERSATION.id, TASK.id])
async def test_thread_is_loaded_as_the_previous_lock_holder_left_it(
    postgres, postgres_template_url, locked_id
):
    engine = create_postgres_engine(postgres.create_database(postgres_template_url))

    def load_task():
        with engine.begin() as connection:
            return Transaction(connection, RuntimePolicy(), is_write=True).get_thread(TASK.id)

    with engine.begin() as connection:
        for thread in (CONVERSATION, TASK):
            Transaction(connection, RuntimePolicy(), is_write=True).insert_thread(thread)
    with engine.begin() as connection:
        holder = Transaction(connection, RuntimePolicy(), is_write=True)
        holder.get_thread(locked_id)
        waiter = asyncio.create_task(asyncio.to_thread(load_task))
        while not holder.fetch_all(SELECT_ADVISORY_LOCK_WAITERS):
            assert not waiter.done(), "The task was loaded without the lock of its conversation"
            await asyncio.sleep(0.01)
        holder.get_thread(TASK.id).description = "Changed."
        holder.flush_threads()

    assert (await waiter).description == "Changed."
