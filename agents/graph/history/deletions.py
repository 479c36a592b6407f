"""Erases from a history the messages that people have deleted."""

import operator
import re
from collections.abc import Sequence

from langchain_core.messages import AnyMessage, HumanMessage

from agents.core.message_ids import DELETED_MESSAGE_TEXT, get_source_id, is_deletion_id
from agents.graph.history.edits import replace_content
from agents.runtime.context_messages import get_notice_kind
from agents.runtime.messages import ENTRY_IDS_KEY, REPLY_ID_KEY, strip_reasoning

SOURCE_IDS_KEY = "source_ids"  # in a summary's `additional_kwargs`: the messages that it may repeat

_SUMMARY_PLACEHOLDER = "[A summary was removed here, because a message in it was deleted.]"
_ENTRY_SEPARATOR = re.compile(r"\n(?!  )")  # the continuation lines of an entry are indented


def find_deleted_ids(history: Sequence[AnyMessage]) -> set[str]:
    return {get_source_id(message.id) for message in history if message.id and is_deletion_id(message.id)}


def list_source_ids(history: Sequence[AnyMessage]) -> list[str]:
    """Return the ids of the people's messages whose text is in `history`."""
    source_ids: set[str] = set()
    for message in history:
        metadata = message.additional_kwargs
        source_ids.update(metadata.get(ENTRY_IDS_KEY, ()), metadata.get(SOURCE_IDS_KEY, ()))
        source_ids.add(metadata.get(REPLY_ID_KEY, ""))
        if isinstance(message, HumanMessage) and not get_notice_kind(message):
            source_ids.add(get_source_id(message.id or ""))
    return sorted(source_ids - find_deleted_ids(history) - {""})


def is_stale_summary(message: AnyMessage, deleted_ids: set[str]) -> bool:
    return not deleted_ids.isdisjoint(message.additional_kwargs.get(SOURCE_IDS_KEY, ()))


def erase_messages(history: list[AnyMessage], deleted_ids: set[str]) -> list[AnyMessage]:
    """Return `history` itself if nothing is left to erase, so that the prefix changes only once."""
    if not deleted_ids:
        return history
    erased = [_erase_message(message, deleted_ids) for message in history]
    return history if all(map(operator.is_, history, erased, strict=True)) else strip_reasoning(erased)


def _erase_message(message: AnyMessage, deleted_ids: set[str]) -> AnyMessage:
    message_id, entry_ids = message.id or "", message.additional_kwargs.get(ENTRY_IDS_KEY, ())
    if get_source_id(message_id) in deleted_ids and not is_deletion_id(message_id):
        text = DELETED_MESSAGE_TEXT
    elif message.additional_kwargs.get(REPLY_ID_KEY) in deleted_ids:
        outcome = message.text.partition(": ")[0]  # "They answered", or that the call was rejected
        text = f"{outcome}: {DELETED_MESSAGE_TEXT}"
    elif deleted_ids.intersection(entry_ids):
        text = _erase_entries(message.text, [entry_id in deleted_ids for entry_id in entry_ids])
    elif is_stale_summary(message, deleted_ids):
        text = _SUMMARY_PLACEHOLDER
    else:
        return message
    return message if text == message.text else replace_content(message, text)


def _erase_entries(transcript: str, deleted_flags: list[bool]) -> str:
    parts = _ENTRY_SEPARATOR.split(transcript)
    flags = [False, *deleted_flags, False]  # with the opening and the closing tag
    if len(parts) != len(flags):  # it was shortened, so its entries cannot be identified
        return "[Earlier messages are left out here, because one of them was deleted.]"
    return "\n".join(
        DELETED_MESSAGE_TEXT if is_deleted else part for part, is_deleted in zip(parts, flags, strict=True)
    )
