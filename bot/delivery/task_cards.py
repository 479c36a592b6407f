"""Posts and updates each task's card, and each conversation's summary of its tasks."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from agents.api import Thread, Transaction, list_finished_tasks, list_unfinished_tasks
from bot.db.sent_messages import find_sent_message, insert_sent_message
from bot.db.slack_threads import SlackThread, find_slack_threads, insert_slack_thread
from bot.delays import CoalescingTimer
from bot.delivery.message_updater import ExistingMessage, MessageUpdater, NewMessage, UpdatableMessage
from bot.delivery.sender import MessageSender, OutboundMessage
from bot.slack.types import MessageRef
from bot.views.task_summary import MAX_SUMMARY_TASK_COUNT, render_task_summary
from bot.views.tasks import render_task_card

_PROGRESS_EDIT_TIMEOUT_SECONDS = 3.0
_PROGRESS_POLL_SECONDS = 0.25


class TaskCardUpdater:
    def __init__(
        self,
        sender: MessageSender,
        updater: MessageUpdater,
        timer: CoalescingTimer,
        in_doubt_ids: Collection[str],
    ) -> None:
        self._sender = sender
        self._updater = updater
        self._timer = timer
        self._in_doubt_ids = in_doubt_ids  # an earlier leader may have sent their messages and not stored it
        self._progress_due_at: dict[str, float] = {}  # by task id

    async def sync_card_and_summary(self, task: Thread) -> None:
        self._progress_due_at.pop(task.id, None)
        await self._updater.sync_message(_build_card_key(task.id), partial(self._render_card, task.id))
        # Until then, the summary would be posted or edited only to be edited again: for other new tasks,
        # or for this one's end. The orchestrator's answer also needs the channel's rate limit first.
        age_seconds = max(time.time() - task.created_at, 0)
        await self._timer.sleep(self._timer.delays.between_message_edits - age_seconds)
        await self._updater.sync_message(
            _build_summary_key(task.conversation_id), partial(self._render_summary, task.conversation_id)
        )

    async def ensure_card_posted(self, task_id: str) -> None:
        """Post the card with high priority, for an answer or a request that depends on it."""

        def render_if_new(transaction: Transaction) -> NewMessage | None:
            card = self._render_card(task_id, transaction)
            return card if isinstance(card, NewMessage) else None

        idempotency_key = _build_card_key(task_id)
        with self._sender.raise_priority(idempotency_key):
            await self._updater.sync_message(idempotency_key, render_if_new)

    def mark_progress_changed(self, task_id: str) -> None:
        edited_at = self._updater.get_edit_time(_build_card_key(task_id))
        due_at = max(edited_at + self._timer.delays.between_card_progress_edits, time.monotonic())
        self._progress_due_at.setdefault(task_id, due_at)

    async def sync_progress(self) -> None:
        """Edit the longest-waiting cards first, slowly enough to leave capacity for other edits."""
        while self._progress_due_at and not self._timer.is_skipping:
            self._sender.check_leadership()
            task_id = min(self._progress_due_at, key=self._progress_due_at.__getitem__)
            is_due = self._progress_due_at[task_id] <= time.monotonic()
            if not is_due or self._sender.client.get_rate_limit_delay("chat.update"):
                await self._timer.sleep(_PROGRESS_POLL_SECONDS)
                continue
            del self._progress_due_at[task_id]
            with suppress(TimeoutError):  # one blocked channel must not stop the other cards
                async with asyncio.timeout(_PROGRESS_EDIT_TIMEOUT_SECONDS):
                    await self._sync_existing_card(task_id)
            await self._timer.sleep(self._timer.delays.between_progress_edits)

    async def _sync_existing_card(self, task_id: str) -> None:
        def render_if_existing(transaction: Transaction) -> ExistingMessage | None:
            card = self._render_card(task_id, transaction)
            return card if isinstance(card, ExistingMessage) else None

        await self._updater.sync_message(_build_card_key(task_id), render_if_existing)

    def _render_card(self, task_id: str, transaction: Transaction) -> UpdatableMessage | None:
        if (task := transaction.find_thread(task_id)) is None:
            return None
        slack_threads = find_slack_threads(transaction, [task.id, task.conversation_id])
        if (origin := slack_threads.get(task.conversation_id)) is None:
            return None  # retention has just deleted the conversation
        payload = render_task_card(task, self._sender.identity.build_thread_url(origin.root), transaction.now)
        if task.id in slack_threads:
            return ExistingMessage(slack_threads[task.id].root, payload)
        if origin.is_root_deleted:
            return None
        outbound = OutboundMessage(
            idempotency_key=_build_card_key(task.id),
            destination=MessageRef(origin.channel_id),
            payload=payload,
            earliest_sent_at=task.created_at,
            may_be_sent=task.id in self._in_doubt_ids,
            is_high_priority=False,
        )
        return NewMessage(outbound, partial(_store_card, task))

    def _render_summary(self, conversation_id: str, transaction: Transaction) -> UpdatableMessage | None:
        limit = MAX_SUMMARY_TASK_COUNT + 1  # one extra shows whether there are more
        unfinished = list_unfinished_tasks(transaction, "conversation_id", conversation_id, limit=limit)
        finished = list_finished_tasks(transaction, "conversation_id", conversation_id, limit=limit)
        # On Postgres, a task that ends between the two queries is in both.
        unfinished = [task for task in unfinished if all(task.id != ended.id for ended in finished)]
        task_ids = [task.id for task in [*unfinished, *finished][:MAX_SUMMARY_TASK_COUNT]]
        slack_threads = find_slack_threads(transaction, [conversation_id, *task_ids])
        origin = slack_threads.get(conversation_id)
        if not task_ids or origin is None or origin.is_root_deleted:
            return None
        thread_urls = {
            thread_id: self._sender.identity.build_thread_url(slack_thread.root)
            for thread_id, slack_thread in slack_threads.items()
        }
        payload = render_task_summary(unfinished, finished, thread_urls)
        idempotency_key = _build_summary_key(conversation_id)
        if ref := find_sent_message(transaction, idempotency_key):
            return ExistingMessage(ref, payload)
        outbound = OutboundMessage(
            idempotency_key=idempotency_key,
            destination=origin.root,
            payload=payload,
            earliest_sent_at=0,
            may_be_sent=conversation_id in self._in_doubt_ids,
            is_high_priority=False,
        )
        return NewMessage(outbound, partial(_store_summary, conversation_id))


def _store_card(task: Thread, transaction: Transaction, card: MessageRef) -> None:
    """The card is the root of the task's Slack thread."""
    slack_thread = SlackThread(
        thread_id=task.id,
        channel_id=card.channel_id,
        thread_ts=card.ts,
        creator_id=task.requester_id,
        backfill_from_ts=card.ts,
    )
    insert_slack_thread(transaction, slack_thread)


def _store_summary(conversation_id: str, transaction: Transaction, summary: MessageRef) -> None:
    insert_sent_message(transaction, _build_summary_key(conversation_id), conversation_id, summary)


def _build_card_key(task_id: str) -> str:
    return f"card:{task_id}"


def _build_summary_key(conversation_id: str) -> str:
    return f"summary-of:{conversation_id}"
