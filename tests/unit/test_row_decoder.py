"""A long history is decoded once, and what one run does to its messages does not reach the next."""

from unittest.mock import Mock

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from agents.db.checkpoints import CheckpointRow
from agents.runtime.row_decoder import decode_row


@pytest.fixture
def serializer():
    return Mock(wraps=JsonPlusSerializer())


def decode_history(serializer, history):
    row = CheckpointRow("", "messages", *serializer.dumps_typed(("seed", history)))
    return decode_row(serializer, row)[1]


def build_history(text):
    call = {"name": "ls", "args": {"path": "/"}, "id": "call"}
    response = AIMessage([{"type": "text", "text": text}], tool_calls=[call], id="response")
    return [*(HumanMessage(text * 1000, id=str(number)) for number in range(30)), response]


def test_long_history_is_decoded_once_and_each_run_gets_its_own_copy(serializer):
    history = build_history("a")
    for _ in range(3):
        decoded = decode_history(serializer, history)
        assert decoded == history

        decoded[0].content += " Not saved."
        decoded[0].additional_kwargs["is_saved"] = False
        decoded[-1].content[0]["text"] = "Not saved."
        decoded[-1].tool_calls[0]["args"].clear()
        decoded.append(HumanMessage("Not saved."))

    assert serializer.loads_typed.call_count == 1


def test_changed_row_is_decoded_again(serializer):
    decode_history(serializer, build_history("a"))
    assert decode_history(serializer, build_history("b")) == build_history("b")


def test_history_larger_than_the_cache_is_decoded_each_time(serializer):
    history = build_history("a" * 600)

    assert decode_history(serializer, history) == decode_history(serializer, history) == history
    assert serializer.loads_typed.call_count == 2
