"""Reads the raw chunks of one model call."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

from agents.db.reply_priority import ReplyPriority
from agents.graph.compat import StreamingCallbackMixin
from agents.graph.model.chunk_compactor import ChunkCompactor

_MAX_FULL_PRIORITY_CHUNKS = 500


class StreamObserver(StreamingCallbackMixin, BaseCallbackHandler):
    run_inline = True
    ignore_chain = True

    def __init__(self, on_text: Callable[[str], None] | None, reply_priority: ReplyPriority | None) -> None:
        self._on_text = on_text
        self._reply_priority = reply_priority
        self._chunk_count = 0
        self._argument_parts: defaultdict[object, list[str]] = defaultdict(list)
        self._compactors: defaultdict[UUID, ChunkCompactor] = defaultdict(ChunkCompactor)

    def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        """Without this, LangChain would format the whole history as text for `on_llm_start`."""

    async def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        if (message := getattr(chunk, "message", None)) is None:
            return
        if self._on_text:
            self._on_text(message.text)
        for call in getattr(message, "tool_call_chunks", ()):
            # Some servers give every call the same index, and only the first chunk of each has a name.
            if call["index"] is None or (call["name"] and call["id"] and self._is_complete(call["index"])):
                self._argument_parts.pop(call["index"], None)
            self._argument_parts[call["index"]].append(call["args"] or "")
        self._compactors[run_id].add_chunk(chunk)
        await self._yield_to_other_runs()

    async def _yield_to_other_runs(self) -> None:
        """Chunks that are already buffered would never yield to the event loop."""
        await asyncio.sleep(0)
        self._chunk_count += 1
        if self._reply_priority and self._chunk_count > _MAX_FULL_PRIORITY_CHUNKS:
            await self._reply_priority.yield_to_replies()

    def has_malformed_arguments(self) -> bool:
        """LangChain silently closes the open strings and brackets of a streamed tool call."""
        return not all(map(self._is_complete, list(self._argument_parts)))

    def _is_complete(self, index: object) -> bool:
        try:
            json.loads("".join(self._argument_parts[index]).strip() or "{}", strict=False)
        except ValueError:
            return False
        return True


# LangChain adds this to the callbacks of a model call, which middleware has no other way to extend.
_current_observer: ContextVar[StreamObserver | None] = ContextVar("stream_observer", default=None)
register_configure_hook(_current_observer, inheritable=False)


@contextmanager
def observe_stream(
    on_text: Callable[[str], None] | None, reply_priority: ReplyPriority | None = None
) -> Iterator[StreamObserver]:
    """Make the model calls in the block stream."""
    observer = StreamObserver(on_text, reply_priority)
    token = _current_observer.set(observer)
    try:
        yield observer
    finally:
        _current_observer.reset(token)
