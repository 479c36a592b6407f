"""Queries on `action_tokens`, which has each user's latest token in each conversation, encrypted."""

from sqlalchemy import bindparam, select

from agents.api import Transaction
from bot.db.schema import action_tokens

_HAS_KEY = (
    action_tokens.c.thread_id == bindparam("conversation_id"),
    action_tokens.c.user_id == bindparam("author_id"),
)
_SELECT = select(action_tokens.c.encrypted_token).where(*_HAS_KEY)
_UPDATE = action_tokens.update().where(*_HAS_KEY)


def save_action_token(transaction: Transaction, conversation_id: str, user_id: str, token: str) -> None:
    """`token` is encrypted. The caller holds the conversation's lock."""
    if not transaction.insert_row(
        action_tokens, thread_id=conversation_id, user_id=user_id, encrypted_token=token
    ):
        transaction.execute(
            _UPDATE, conversation_id=conversation_id, author_id=user_id, encrypted_token=token
        )


def find_action_token(transaction: Transaction, conversation_id: str, user_id: str) -> str | None:
    token: str | None = transaction.fetch_scalar(_SELECT, conversation_id=conversation_id, author_id=user_id)
    return token
