"""Shrinks a history to a token budget: older messages become a summary, and oversized ones are shortened."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from agents.graph.history.archive import ARCHIVE_PATH_KEY, Archive, archive_messages, load_summarized_messages
from agents.graph.history.deletions import SOURCE_IDS_KEY, list_source_ids
from agents.graph.history.edits import (
    build_transcript,
    count_media,
    count_tokens,
    describe_message,
    find_unanswered_index,
    omit_media,
    replace_content,
)
from agents.graph.history.model_client import ModelClient, Revision
from agents.graph.history.summary import Summarizer
from agents.runtime.context_messages import build_notice, is_context_update
from agents.runtime.messages import escape_tags
from agents.runtime.token_estimates import BYTES_PER_TOKEN, count_text_tokens

# Shares of the budget.
_SUMMARY_SHARE = 0.2
_UNANSWERED_SHARE = 0.75
_RECENT_SHARE = 0.15
_MAX_SUMMARY_TOKENS = 4000
_MIN_SUMMARY_TOKENS = 100
MIN_MESSAGE_TOKENS = 200
_INCOMPLETE_SUMMARY_WARNING = (
    "This thread is too long for the model, and part of it is missing from my summary."
)


class Compactor:
    """Serves one model call, which may need several rounds."""

    def __init__(self, client: ModelClient) -> None:
        self._client = client
        self._original_messages: dict[str, AnyMessage] = {}

    async def compact_history(self, revision: Revision, budget: int, *, is_cached: bool = False) -> Revision:
        """`is_cached` says that the provider accepted the answered messages in the previous request."""
        messages = [message for message in revision.messages if not is_context_update(message)]
        unanswered_index = find_unanswered_index(messages)
        unanswered, warnings = await self._shorten_messages(
            messages[unanswered_index:], int(budget * _UNANSWERED_SHARE)
        )
        shortened = [*messages[:unanswered_index], *unanswered]
        split_index = _find_split_index(shortened, unanswered_index, budget)
        older = messages[:split_index]
        summary_tokens = _get_summary_tokens(budget)
        if count_tokens(older) <= summary_tokens:
            return revision.replace_messages(shortened, *warnings) if warnings else revision
        summarizer, summary = Summarizer(self._client, summary_tokens), ""
        if is_cached and split_index <= unanswered_index:
            answered = revision.messages[: find_unanswered_index(revision.messages)]
            summary = await summarizer.summarize_cached_history(answered)
        summary = summary or await self._summarize_messages(summarizer, older, budget)
        if summarizer.has_skipped_text:
            warnings.append(_INCOMPLETE_SUMMARY_WARNING)
        notice = _build_summary(summary, await archive_messages(self._client.run, older), messages)
        return revision.replace_messages([notice, *shortened[split_index:]], *warnings)

    async def rebuild_summary(self, revision: Revision, budget: int) -> Revision:
        """Write the summary that starts `revision` again, from archives that a deletion has changed."""
        stale_summary, *recent = revision.messages
        older = await load_summarized_messages(self._client.run, stale_summary)
        summarizer = Summarizer(self._client, _get_summary_tokens(budget))
        summary = await self._summarize_messages(summarizer, older, budget)
        archive = Archive(stale_summary.additional_kwargs[ARCHIVE_PATH_KEY])
        warnings = [_INCOMPLETE_SUMMARY_WARNING] if summarizer.has_skipped_text or not older else []
        notice = _build_summary(summary, archive, revision.messages)
        return revision.replace_messages([notice, *recent], *warnings)

    async def _summarize_messages(
        self, summarizer: Summarizer, messages: Sequence[AnyMessage], budget: int
    ) -> str:
        chunk_tokens = (budget + self._client.fixed_token_count) // 2
        return await summarizer.summarize_in_chunks(
            build_transcript(messages), chunk_tokens * BYTES_PER_TOKEN
        )

    async def _shorten_messages(
        self, messages: Sequence[AnyMessage], budget: int
    ) -> tuple[list[AnyMessage], list[str]]:
        sizes = [count_tokens([message]) for message in messages]
        max_tokens = _find_size_cap(sizes, budget)
        result: list[AnyMessage] = []
        warnings: list[str] = []
        for message, size in zip(messages, sizes, strict=True):
            if size > max_tokens and count_media([message]):
                warnings.append(
                    f"I left out {describe_message(message)}, because the model has no room for it."
                )
                message = omit_media(message)
            if not isinstance(message, AIMessage) and count_text_tokens(message.text) > max_tokens:
                warnings.append(
                    f"I read only the start and the end of {describe_message(message)}, "
                    "because it is too long for the model."
                )
                message = await self._cut_middle(message, max_tokens)
            result.append(message)
        return result, warnings

    async def _cut_middle(self, message: AnyMessage, max_tokens: int) -> AnyMessage:
        # From the original, so that the file is whole after a second round too.
        original = self._original_messages.setdefault(message.id or message.text, message)
        text = original.text
        location = (await archive_messages(self._client.run, [original])).describe_location()
        mark = f"\n[The middle of this text is left out, because it is too long. {location}]\n"
        length = len(text) * (max_tokens - count_text_tokens(mark) - 10) // count_text_tokens(text)
        # More of the end, where a thread has its latest replies.
        return replace_content(message, text[: length * 2 // 5] + mark + text[-(length * 3 // 5) :])


def _get_summary_tokens(budget: int) -> int:
    return max(min(int(budget * _SUMMARY_SHARE), _MAX_SUMMARY_TOKENS), _MIN_SUMMARY_TOKENS)


def _build_summary(summary: str, archive: Archive, history: Sequence[AnyMessage]) -> AnyMessage:
    """`summary` can repeat any message of `history`, not only those that it replaces."""
    text = f"The conversation so far was summarised. {archive.describe_location()}\n\n{escape_tags(summary)}"
    metadata = {ARCHIVE_PATH_KEY: archive.path, SOURCE_IDS_KEY: list_source_ids(history)}
    return build_notice("summary", text, **metadata)


def _find_size_cap(sizes: Sequence[int], budget: int) -> int:
    """Return the largest size to which the messages can be limited with their total within `budget`."""
    for index, size in enumerate(sorted(sizes)):
        if size > (share := budget // (len(sizes) - index)):
            return max(share, MIN_MESSAGE_TOKENS)
        budget -= size
    return max(sizes, default=0)


def _find_split_index(messages: Sequence[AnyMessage], unanswered_index: int, budget: int) -> int:
    """Return the index of the first message to keep. A tool result is never parted from its call."""
    split_index, token_count = len(messages), 0
    for index in range(len(messages) - 1, -1, -1):
        token_count += count_tokens([messages[index]])
        limit = budget * (_UNANSWERED_SHARE if index >= unanswered_index else _RECENT_SHARE)
        is_last_input = index == len(messages) - 1
        if token_count > limit and not is_last_input:
            break
        if not isinstance(messages[index], ToolMessage):
            split_index = index
    return split_index
