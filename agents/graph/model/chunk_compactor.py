"""Spreads the merging of a long stream's chunks over the stream."""

from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

_GROUP_SIZE = 200
_EMPTY_MESSAGE = AIMessageChunk(content="")


class ChunkCompactor:
    """LangChain keeps every chunk and merges all of them at the end, which blocks the event loop.

    This moves the messages of each group of chunks into its first chunk. Their sum stays the same.
    """

    def __init__(self) -> None:
        self._group: list[ChatGenerationChunk] = []
        self._call_ids: set[str | None] = {None}

    def add_chunk(self, chunk: ChatGenerationChunk) -> None:
        if not isinstance(chunk.message, AIMessageChunk):
            self._merge_group()
        elif (call_ids := {call["id"] for call in chunk.message.tool_call_chunks}) - self._call_ids:
            # In a group, the start of a call could merge with the end of another that has the same index.
            self._call_ids |= call_ids
            self._merge_group()
        else:
            if len(self._group) == _GROUP_SIZE:
                self._merge_group()
            self._group.append(chunk)

    def _merge_group(self) -> None:
        group, self._group = self._group, []
        if len(group) > 1:
            first, *others = group
            first.message += [chunk.message for chunk in others]
            for chunk in others:
                chunk.message = _EMPTY_MESSAGE
