"""A long stream does not block the event loop, and its message is unchanged."""

import asyncio
import json
import random
from unittest.mock import AsyncMock

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, message_chunk_to_message
from langchain_core.outputs import ChatGenerationChunk

from agents.db.reply_priority import ReplyPriority
from agents.graph.model.stream_observer import observe_stream

pytestmark = pytest.mark.slow


class BufferedStreamModel(BaseChatModel):
    """Its chunks have all arrived, so it never awaits."""

    chunks: list
    _llm_type = "buffered"

    def _generate(self, *_, **__):
        raise AssertionError("Expected a streaming call")

    async def _astream(self, *_, **__):
        for chunk in self.chunks:
            yield chunk


def generate_messages(seed):
    """Yield text and tool calls in small parts. Some calls share an index, as on some servers."""
    generator = random.Random(seed)
    for call_number in range(4):
        yield from (AIMessageChunk(f"{number} ") for number in range(generator.randrange(300)))
        index = generator.randrange(2)
        start = {"name": "write", "id": f"call_{call_number}", "index": index, "args": ""}
        yield AIMessageChunk("", tool_call_chunks=[start])
        for character in json.dumps({"text": generator.randbytes(generator.randrange(400)).hex()}):
            yield AIMessageChunk("", tool_call_chunks=[{"index": index, "args": character}])


def build_model(seed):
    return BufferedStreamModel(chunks=[ChatGenerationChunk(message=m) for m in generate_messages(seed)])


@pytest.mark.parametrize("seed", range(3))
async def test_long_stream_is_merged_in_groups_with_the_same_result(seed):
    first, *others = generate_messages(seed)
    expected = message_chunk_to_message(first + others)
    model = build_model(seed)
    with observe_stream(None):
        actual = await model.ainvoke("Write.")

    assert (actual.content, actual.tool_calls) == (expected.content, expected.tool_calls)
    assert sum(bool(chunk.message.content or chunk.message.tool_call_chunks) for chunk in model.chunks) < 250


async def test_other_tasks_run_between_buffered_chunks():
    model, iteration_count = build_model(0), 0
    with observe_stream(None):
        call = asyncio.create_task(model.ainvoke("Write."))
    while not call.done():
        iteration_count += 1
        await asyncio.sleep(0)
    await call

    assert iteration_count >= len(model.chunks)


async def test_only_a_long_stream_yields_to_replies():
    model, reply_priority = build_model(0), AsyncMock(ReplyPriority)
    with observe_stream(None, reply_priority):
        await BufferedStreamModel(chunks=build_model(0).chunks[:100]).ainvoke("Write.")
    reply_priority.yield_to_replies.assert_not_awaited()

    with observe_stream(None, reply_priority):
        await model.ainvoke("Write.")
    assert reply_priority.yield_to_replies.await_count > len(model.chunks) / 2
