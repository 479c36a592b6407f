"""Queries on `input_requests`."""

from dataclasses import replace
from typing import Any

from sqlalchemy import Select, bindparam, func, or_, select, text

from agents.core.entities import InputRequest, Thread
from agents.core.errors import NotFoundError
from agents.db.schema import input_requests, threads
from agents.db.transaction import Transaction, convert_to_row

_IS_OPEN = text("status = 'open'")
_HAS_APPROVERS = input_requests.c.approvers != []
_HAS_ID = input_requests.c.id == bindparam("request_id")
_IN_CONVERSATION = input_requests.c.conversation_id == bindparam("owner_id")
_SELECT_IN_ORDER = select(input_requests).order_by(input_requests.c.number)
_SELECT_BY_ID = select(input_requests).where(_HAS_ID)
_SELECT_BY_THREAD = _SELECT_IN_ORDER.where(input_requests.c.thread_id == bindparam("owner_id"))
_SELECT_BY_CONVERSATION = _SELECT_IN_ORDER.where(_IN_CONVERSATION)
_SELECT_OPEN_BY_THREAD = _SELECT_BY_THREAD.where(_IS_OPEN)
_SELECT_OPEN = select(input_requests).where(_IS_OPEN).order_by(input_requests.c.next_timer_at)
_SELECT_UNRESUMED = _SELECT_BY_THREAD.where(input_requests.c.interrupt_id != "")
_SELECT_BY_REPLY = _SELECT_IN_ORDER.join(threads).where(
    input_requests.c.reply_message_id == bindparam("message_id"),
    threads.c.channel_id == bindparam("channel_id"),
)
_SELECT_LAST_NUMBER = select(func.max(input_requests.c.number)).where(_IN_CONVERSATION)
_UPDATE = input_requests.update().where(_HAS_ID)
_TIMER_BATCH_SIZE = 100


def find_request(transaction: Transaction, request_id: str) -> InputRequest | None:
    return next(iter(_load_requests(transaction, _SELECT_BY_ID, request_id=request_id)), None)


def get_request(transaction: Transaction, request_id: str) -> InputRequest:
    if (request := find_request(transaction, request_id)) is None:
        raise NotFoundError("That request no longer exists.")
    return request


def list_thread_requests(transaction: Transaction, thread_id: str) -> list[InputRequest]:
    return _load_requests(transaction, _SELECT_BY_THREAD, owner_id=thread_id)


def list_open_requests(transaction: Transaction, thread: Thread) -> list[InputRequest]:
    return _load_requests(transaction, _SELECT_OPEN_BY_THREAD, owner_id=thread.id)


def list_requests_open_at(transaction: Transaction, thread: Thread, timestamp: float) -> list[InputRequest]:
    """Return those shown in `thread` that are open, or were decided after `timestamp`."""
    statement = _SELECT_BY_THREAD if thread.is_task else _SELECT_BY_CONVERSATION
    was_open = or_(input_requests.c.decided_at.is_(None), input_requests.c.decided_at > timestamp)
    return _load_requests(transaction, statement.where(was_open), owner_id=thread.id)


def list_all_open_requests(
    transaction: Transaction, requester_id: str | None, limit: int
) -> list[InputRequest]:
    """Those of `requester_id` and those that name their approvers or, with None, all."""
    statement = _SELECT_OPEN.limit(limit)
    if requester_id is not None:
        statement = statement.where(or_(input_requests.c.requester_id == requester_id, _HAS_APPROVERS))
    return _load_requests(transaction, statement)


def list_open_requests_with_approvers(transaction: Transaction) -> list[InputRequest]:
    return _load_requests(transaction, _SELECT_OPEN.where(_HAS_APPROVERS))


def list_requests_with_expired_timer(transaction: Transaction) -> list[InputRequest]:
    statement = _SELECT_OPEN.where(input_requests.c.next_timer_at <= transaction.now)
    return _load_requests(transaction, statement.limit(_TIMER_BATCH_SIZE))


def list_unresumed_requests(transaction: Transaction, thread: Thread) -> list[InputRequest]:
    """Return those whose LangGraph interrupt has not been resumed."""
    return _load_requests(transaction, _SELECT_UNRESUMED, owner_id=thread.id)


def list_requests_by_reply(transaction: Transaction, channel_id: str, message_id: str) -> list[InputRequest]:
    """Return those whose answer or rejection reason is the message `message_id`."""
    return _load_requests(transaction, _SELECT_BY_REPLY, channel_id=channel_id, message_id=message_id)


def get_next_request_number(transaction: Transaction, conversation_id: str) -> int:
    return (transaction.fetch_scalar(_SELECT_LAST_NUMBER, owner_id=conversation_id) or 0) + 1


def insert_request(transaction: Transaction, request: InputRequest) -> None:
    transaction.insert_row(input_requests, **convert_to_row(request))


def update_request(transaction: Transaction, request: InputRequest, **values: Any) -> InputRequest:
    transaction.execute(_UPDATE, request_id=request.id, **values)
    return replace(request, **values)


def _load_requests(
    transaction: Transaction, statement: Select[Any], **parameters: object
) -> list[InputRequest]:
    return [InputRequest(**row._asdict()) for row in transaction.fetch_all(statement, **parameters)]
