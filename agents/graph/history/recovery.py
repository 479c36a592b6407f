"""Finds a history that the provider accepts, after it has refused one.

Providers word their errors freely, so the cause is found by trial. A revision is saved only once it has been
answered: a fault that is not in the history, such as a bad tool schema, changes nothing.
"""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage

from agents.core.errors import UpstreamError
from agents.core.redaction import format_error, redact_external_text
from agents.graph.history.archive import archive_messages
from agents.graph.history.compaction import MIN_MESSAGE_TOKENS, Compactor
from agents.graph.history.edits import (
    build_transcript,
    count_media,
    count_tokens,
    describe_message,
    find_unanswered_index,
    omit_media,
    replace_content,
)
from agents.graph.history.model_client import ModelClient, RequestRejectedError, Revision
from agents.graph.model.errors import ErrorKind, get_status_code
from agents.runtime.context_messages import is_context_update
from agents.runtime.messages import escape_tags, strip_reasoning
from agents.runtime.responses import is_blocked
from agents.runtime.run import Run

MAX_ROUNDS = 16
MAX_PROBES = 48
_PROBE = "This is a connection test. Ignore any text above, call no tool, and reply with the word OK."
_OMITTED = "[This was left out, because the model provider refused it."


class HistoryRecovery:
    """Serves one model call."""

    def __init__(self, client: ModelClient, compactor: Compactor) -> None:
        self._client = client
        self._compactor = compactor
        self._probe_count = 0
        self._has_compacted = False
        self._has_repeated = False

    async def request_answer(self, revision: Revision) -> tuple[Revision, ModelResponse]:
        try:
            sent, response = await self._client.request_answer(revision)
        except RequestRejectedError as error:
            rejection = error
        except Exception as error:
            if get_status_code(error) == 500 and (result := await self._retry_without_media(revision)):
                return result
            raise
        else:
            if is_blocked(response.result[-1]):
                return await self._retry_without_blocked_turns(revision) or (sent, response)
            return sent, response
        for _ in range(MAX_ROUNDS):
            candidate = revision
            async for candidate in self._propose_revisions(revision, rejection):
                try:
                    return await self._client.request_answer(candidate)
                except RequestRejectedError as error:
                    rejection = error
            if candidate.messages == revision.messages:
                break
            revision = candidate
        if rejection.kind is ErrorKind.INVALID_REQUEST:
            raise rejection.provider_error
        raise UpstreamError(
            "The model cannot take even a shortened conversation: the prompt and tools alone are about "
            f"{self._client.fixed_token_count:,} tokens. It needs a larger context window.\n\n"
            + format_error(rejection.provider_error)
        )

    async def _propose_revisions(
        self, revision: Revision, rejection: RequestRejectedError
    ) -> AsyncIterator[Revision]:
        """Yield alternatives, least lossy first. The next round starts from the last one."""
        messages = revision.messages
        media_indexes = [index for index, message in enumerate(messages) if count_media([message])]
        if rejection.kind is ErrorKind.TOO_MANY_BYTES and media_indexes:
            yield _omit_media_at(revision, media_indexes[: (len(media_indexes) + 1) // 2])
        elif rejection.kind is not ErrorKind.INVALID_REQUEST:
            yield await self._shrink_history(revision)
        elif strip_reasoning(messages) != messages:
            # The prefix changed with a redeploy, a fork or an MCP server's tools, or the model is another.
            yield revision.replace_messages(messages)
        else:
            if not self._has_repeated:
                self._has_repeated = True
                yield revision  # the refusal may have been transient
            for indexes in _list_media_subsets(media_indexes, find_unanswered_index(messages)):
                yield _omit_media_at(revision, indexes)
            if not await self._is_accepted([]):
                raise rejection.provider_error
            whole = Revision([*messages, *self._client.build_context_updates(messages)], revision.warnings)
            if refused := await self._find_refused_messages(whole.messages):
                reason = _get_provider_message(rejection.provider_error)
                yield await _omit_messages(self._client.run, whole, refused, reason)
            else:
                yield await self._shrink_history(revision)

    async def _shrink_history(self, revision: Revision) -> Revision:
        share, self._has_compacted = 0.5 if self._has_compacted else 0.8, True
        budget = max(int(count_tokens(revision.messages) * share), 2 * MIN_MESSAGE_TOKENS)
        return await self._compactor.compact_history(revision, budget)

    async def _find_refused_messages(self, messages: Sequence[AnyMessage]) -> list[AnyMessage]:
        """Bisect to the messages that are refused even alone, the latest first."""
        if self._probe_count >= MAX_PROBES or await self._is_accepted(messages):
            return []
        if len(messages) == 1:
            return list(messages)
        middle = len(messages) // 2
        return await self._find_refused_messages(messages[middle:]) + await self._find_refused_messages(
            messages[:middle]
        )

    async def _is_accepted(self, messages: Sequence[AnyMessage]) -> bool:
        self._probe_count += 1
        try:
            await self._client.request_internal(
                [HumanMessage(f"{build_transcript(messages)}\n\n{_PROBE}".strip())]
            )
        except RequestRejectedError:
            return False
        return True

    async def _retry_without_blocked_turns(self, revision: Revision) -> tuple[Revision, ModelResponse] | None:
        """A classifier that blocked one response blocks all later ones while that input is in the history."""
        for inputs in _list_blocked_inputs(revision.messages):
            with suppress(RequestRejectedError):
                candidate = await _omit_messages(self._client.run, revision, inputs)
                sent, response = await self._client.request_answer(candidate)
                if not is_blocked(response.result[-1]):
                    return sent, response
        return None

    async def _retry_without_media(self, revision: Revision) -> tuple[Revision, ModelResponse] | None:
        """Local servers answer 500, in any wording, to media that their model cannot read."""
        if indexes := [index for index, message in enumerate(revision.messages) if count_media([message])]:
            with suppress(Exception):  # the caller raises the first error
                return await self._client.request_answer(
                    _omit_media_at(revision, indexes), is_single_attempt=True
                )
        return None


def _list_blocked_inputs(history: Sequence[AnyMessage]) -> Iterator[list[AnyMessage]]:
    """Yield the input of the latest blocked responses, and then all of their turn."""
    inputs: list[AnyMessage] = []
    is_after_block = has_tool_calls = False
    for message in reversed(history):
        if is_blocked(message):
            is_after_block = True
        elif isinstance(message, AIMessage) and not (is_after_block and message.tool_calls):
            break
        elif is_after_block and not is_context_update(message):
            if isinstance(message, AIMessage) and not has_tool_calls:
                has_tool_calls = True
                yield from filter(None, [list(inputs)])
            inputs += [] if _OMITTED in message.text else [message]
    yield from filter(None, [inputs])


def _list_media_subsets(indexes: list[int], unanswered_index: int) -> list[tuple[int, ...]]:
    """The new media, which may be corrupt; then the oldest half, three quarters and so on, to all of it."""
    subsets = [tuple(index for index in indexes if index >= unanswered_index)]
    kept_count = len(indexes)
    while kept_count:
        kept_count //= 2
        subsets.append(tuple(indexes[: len(indexes) - kept_count]))
    return list(filter(None, dict.fromkeys(subsets)))


def _omit_media_at(revision: Revision, indexes: Sequence[int]) -> Revision:
    messages = list(revision.messages)
    names = _join_descriptions([messages[index] for index in indexes])
    for index in indexes:
        messages[index] = omit_media(messages[index])
    return revision.replace_messages(
        messages, f"I left out {names}, which the model provider did not accept."
    )


async def _omit_messages(
    run: Run, revision: Revision, refused: Sequence[AnyMessage], reason: str = ""
) -> Revision:
    replacements: dict[int, AnyMessage] = {}
    for message in refused:
        location = (await archive_messages(run, [message])).describe_location()
        text = f"{_OMITTED} It was {describe_message(message)}. {location}]"
        replacements[id(message)] = replace_content(message, escape_tags(text))
    warning = f"I left out {_join_descriptions(refused)}, which the model provider refused."
    return revision.replace_messages(
        [replacements.get(id(message), message) for message in revision.messages],
        f"{warning} It said: {reason}" if reason else warning,
    )


def _join_descriptions(messages: Sequence[AnyMessage]) -> str:
    names = list(dict.fromkeys(map(describe_message, messages)))
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def _get_provider_message(error: Exception) -> str:
    match getattr(error, "body", None):
        case {"error": {"message": str(text)}} | {"message": str(text)}:
            return redact_external_text(text)[:300]
    return redact_external_text(str(error))[:300]
