"""Keeps a history append-only, within the model's window, and acceptable to its provider."""

import operator
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from agents.graph.history.archive import erase_archived_messages
from agents.graph.history.compaction import Compactor
from agents.graph.history.context_updates import ModelContext
from agents.graph.history.deletions import erase_messages, find_deleted_ids, is_stale_summary
from agents.graph.history.edits import count_tokens, find_unanswered_index
from agents.graph.history.model_client import ModelClient, Revision
from agents.graph.history.recovery import HistoryRecovery
from agents.graph.middleware.types import ModelHandler, RunMiddleware, RunModelRequest
from agents.runtime.run import Run

# Of the window. The rest is for the response.
COMPACTION_THRESHOLD = 0.85
_MIN_HISTORY_SHARE = 0.1


class HistoryMiddleware(RunMiddleware):
    def __init__(self, window_tokens: int, load_context: Callable[[Run], Awaitable[ModelContext]]) -> None:
        self._window_tokens = window_tokens
        self._load_context = load_context

    async def awrap_model_call(self, request: RunModelRequest, handler: ModelHandler) -> ModelResponse:
        run = request.runtime.context.run
        context = await self._load_context(run)
        client = ModelClient(request, handler, context)
        compactor = Compactor(client)
        revision = Revision(context.remove_erased_memories(request.messages))
        revision = await self._apply_deletions(revision, client, compactor)
        if (budget := self._get_compaction_budget(revision.messages, client)) is not None:
            revision = await compactor.compact_history(revision, budget, is_cached=True)
        sent, response = await HistoryRecovery(client, compactor).request_answer(revision)
        run.pending_changes.warnings += sent.warnings
        return replace(response, result=[*_build_update(request.messages, sent.messages), *response.result])

    async def _apply_deletions(
        self, revision: Revision, client: ModelClient, compactor: Compactor
    ) -> Revision:
        messages = revision.messages
        if not (deleted_ids := find_deleted_ids(messages)):
            return revision
        if find_deleted_ids(messages[find_unanswered_index(messages) :]):  # earlier calls did the others
            await erase_archived_messages(client.run, deleted_ids)
        revision = Revision(erase_messages(messages, deleted_ids))
        if not is_stale_summary(messages[0], deleted_ids):
            return revision
        budget = self._window_tokens * COMPACTION_THRESHOLD - client.fixed_token_count
        return await compactor.rebuild_summary(revision, self._clamp_budget(budget))

    def _get_compaction_budget(self, messages: Sequence[AnyMessage], client: ModelClient) -> int | None:
        """Return the estimated tokens that the history may keep, or None if it fits as it is."""
        limit = self._window_tokens * COMPACTION_THRESHOLD
        # The provider's own count covers everything up to its last response.
        index = next((i for i in range(len(messages) - 1, -1, -1) if isinstance(messages[i], AIMessage)), -1)
        usage = getattr(messages[index], "usage_metadata", None) if index >= 0 else None
        if usage and usage["input_tokens"]:
            total = usage["total_tokens"] + count_tokens(messages[index + 1 :])
        elif (total := count_tokens(messages)) > _MIN_HISTORY_SHARE * self._window_tokens:
            total += client.fixed_token_count  # slow to compute, so skipped for a short history
        if total <= limit:
            return None
        estimate_ratio = min((count_tokens(messages) + client.fixed_token_count) / total, 1)
        return self._clamp_budget(limit * estimate_ratio - client.fixed_token_count)

    def _clamp_budget(self, budget: float) -> int:
        return int(max(budget, _MIN_HISTORY_SHARE * self._window_tokens))


def _build_update(saved: Sequence[AnyMessage], sent: Sequence[AnyMessage]) -> Sequence[BaseMessage]:
    """Return the writes that turn the `saved` history into the `sent` one."""
    if len(sent) >= len(saved) and all(map(operator.is_, saved, sent, strict=False)):
        return sent[len(saved) :]
    return [RemoveMessage(REMOVE_ALL_MESSAGES), *sent]
