"""Finds, deletes and rewrites the rows of any table that contain a given text."""

import re
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

from sqlalchemy import (
    Column,
    ColumnElement,
    FromClause,
    LargeBinary,
    Table,
    Text,
    TypeDecorator,
    func,
    or_,
    select,
    type_coerce,
)

from agents.db.schema import blob_chunks, blobs, files, memories, threads
from agents.db.transaction import Transaction
from agents.db.trigger_schema import schedules


class SearchTerm(NamedTuple):
    """A text that counts only where no capital or digit follows, so an id never matches a longer one."""

    text: str

    def is_in(self, values: Sequence[str | bytes | None]) -> bool:
        pattern = re.compile(re.escape(self.text.encode()) + b"(?![A-Z0-9])")
        return any(
            value and pattern.search(value.encode() if isinstance(value, str) else value) for value in values
        )


class ConversationCounts(NamedTuple):
    task_count: int
    unfinished_count: int
    file_count: int
    has_other_users: bool


def find_thread_column(table: Table) -> Column[Any] | None:
    """Return the column through which the rows of `table` are deleted with their conversation."""
    if table is threads:
        return threads.c.id
    keys = (key for key in table.foreign_keys if key.references(threads) and key.ondelete == "CASCADE")
    return next((key.parent for key in keys), None)


def find_conversation_ids(
    transaction: Transaction, table: Table, terms: Sequence[SearchTerm], ignored_names: Collection[str] = ()
) -> set[str]:
    """Return the conversations that own a row of `table` with one of `terms` outside `ignored_names`."""
    source: FromClause = table
    if table is blob_chunks:
        source = blob_chunks.join(blobs).join(threads)
    elif table is not threads:
        source = table.join(threads)
    columns = _list_searchable_columns(table, ignored_names)
    matches = _find_matches(transaction, source, [threads.c.conversation_id], columns, terms)
    return {conversation_id for (conversation_id,) in matches}


def find_row_keys(
    transaction: Transaction, table: Table, term: SearchTerm, ignored_names: Collection[str] = ()
) -> set[tuple[Any, ...]]:
    """Return the primary key of each row that has `term` outside the columns `ignored_names`."""
    columns = _list_searchable_columns(table, ignored_names)
    return _find_matches(transaction, table, list(table.primary_key), columns, [term])


def delete_rows(transaction: Transaction, table: Table, keys: Collection[tuple[Any, ...]]) -> None:
    for key in keys:
        transaction.execute(table.delete().where(*_match_key(table, key)))


def delete_all_rows(transaction: Transaction, table: Table) -> None:
    transaction.execute(table.delete())


def replace_term(
    transaction: Transaction, table: Table, column_name: str, term: SearchTerm, text: str
) -> None:
    column = type_coerce(table.c[column_name], Text)
    for key in _find_matches(transaction, table, list(table.primary_key), [column], [term]):
        new_values = {column_name: func.replace(column, term.text, text)}
        transaction.execute(table.update().where(*_match_key(table, key)).values(new_values))


def list_memory_texts(transaction: Transaction, term: SearchTerm) -> dict[int, str]:
    """Return the memories that `term` is the author or a part of, by id."""
    memory_ids = [memory_id for (memory_id,) in find_row_keys(transaction, memories, term)]
    statement = select(memories.c.id, memories.c.text).where(memories.c.id.in_(memory_ids))
    return dict(transaction.fetch_all(statement))


def clear_schedule_reports(transaction: Transaction, term: SearchTerm) -> None:
    """Clear each `last_report` that contains `term`, or whose model read messages by `term`."""
    columns: list[ColumnElement[Any]] = [
        type_coerce(schedules.c[name], Text) for name in ("last_report", "exposure")
    ]
    for key in _find_matches(transaction, schedules, list(schedules.primary_key), columns, [term]):
        transaction.execute(schedules.update().where(*_match_key(schedules, key)).values(last_report=""))


def list_other_schedule_owners(
    transaction: Transaction, ids: Collection[str], user_id: str
) -> dict[str, str]:
    """Return the owner of each schedule in `ids` that `user_id` does not own."""
    columns = schedules.c
    statement = select(columns.id, columns.owner_id).where(columns.id.in_(ids), columns.owner_id != user_id)
    return dict(transaction.fetch_all(statement))


def count_conversation_contents(
    transaction: Transaction, conversation_id: str, user_id: str
) -> ConversationCounts:
    thread_count, ended_count = transaction.fetch_one(
        select(func.count(), func.count(threads.c.ended_at)).where(
            threads.c.conversation_id == conversation_id
        )
    )
    file_count = transaction.fetch_scalar(
        select(func.count()).where(files.c.conversation_id == conversation_id)
    )
    statement = select(threads.c.requester_id, threads.c.exposure).where(
        threads.c.conversation_id == conversation_id
    )
    has_other_users = any(
        {row.requester_id, *row.exposure.author_ids} - {"", user_id}
        for row in transaction.fetch_all(statement)
    )
    return ConversationCounts(
        max(thread_count - 1, 0), thread_count - ended_count, file_count, has_other_users
    )


def _list_searchable_columns(table: Table, ignored_names: Collection[str]) -> list[ColumnElement[Any]]:
    """Return the text and binary columns, with JSON as its stored text."""
    columns: list[ColumnElement[Any]] = []
    for column in table.columns:
        stored_type = column.type.impl_instance if isinstance(column.type, TypeDecorator) else column.type
        if column.name not in ignored_names and isinstance(stored_type, Text | LargeBinary):
            columns.append(type_coerce(column, stored_type))
    return columns


def _find_matches(
    transaction: Transaction,
    source: FromClause,
    key_columns: Sequence[ColumnElement[Any]],
    columns: Sequence[ColumnElement[Any]],
    terms: Sequence[SearchTerm],
) -> set[tuple[Any, ...]]:
    # Not LIKE, which on SQLite stops at a NUL byte.
    is_sqlite = transaction.connection.dialect.name == "sqlite"
    find_position = func.instr if is_sqlite else func.pg_catalog.position
    conditions = [
        find_position(column, term.text.encode() if isinstance(column.type, LargeBinary) else term.text) > 0
        for column in columns
        for term in terms
    ]
    labelled_columns = [column.label(None) for column in [*key_columns, *columns]]
    statement = select(*labelled_columns).select_from(source).where(or_(*conditions))
    key_length = len(key_columns)
    connection = transaction.connection
    driver_connection: Any = connection.connection.driver_connection
    with (
        # A Postgres read runs in autocommit mode, where a server-side cursor is refused.
        driver_connection.transaction() if connection.dialect.name == "postgresql" else nullcontext(),
        connection.execute(statement.execution_options(yield_per=100)) as rows,
    ):
        return {
            tuple(row[:key_length]) for row in rows if any(term.is_in(row[key_length:]) for term in terms)
        }


def _match_key(table: Table, key: tuple[Any, ...]) -> list[ColumnElement[bool]]:
    return [column == value for column, value in zip(table.primary_key, key, strict=True)]
