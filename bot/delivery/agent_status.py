"""Shows that a conversation is running: as Slack's agent status or, where that fails, as a reaction."""

import time
from typing import Literal, NamedTuple

from agents.api import (
    Database,
    Thread,
    Transaction,
    find_latest_user_message_id,
    is_latest_input_a_result,
    list_threads,
)
from bot.db.delivery_state import delete_agent_status, insert_agent_status
from bot.db.slack_threads import SlackThread, find_slack_thread
from bot.delays import Delays
from bot.delivery.sender import LeadershipLostError, MessageSender
from bot.slack.errors import SlackCallError
from bot.slack.types import MAX_SESSION_TITLE_LENGTH
from bot.text import truncate_line

type AgentStatus = Literal["active", "processing", "suspended"]

_IDLE: AgentStatus = "active"
_AGENT_STATUSES: dict[str, AgentStatus] = {"running": "processing", "waiting": "suspended"}
# These concern the whole workspace. `not_authorized` concerns one channel.
_UNSUPPORTED_CODES = ("feature_disabled", "missing_scope", "not_agent_app")
_UNSUPPORTED_RECHECK_SECONDS = 600


class _AgentSession(NamedTuple):
    slack_thread: SlackThread
    title: str
    report_seconds: float | None  # how long it has run, if its latest input is a task's result


class AgentStatusUpdater:
    def __init__(
        self,
        database: Database,
        sender: MessageSender,
        delays: Delays,
        conversation_ids_with_status: list[str],
    ) -> None:
        self._database = database
        self._sender = sender
        self._delays = delays
        self._deferred_ids: set[str] = set()  # running, but with no status yet
        # By conversation id. An idle conversation has no entry, and None means unknown.
        self._sent_statuses: dict[str, AgentStatus | None] = dict.fromkeys(conversation_ids_with_status)
        self._unsupported_until = 0.0

    async def list_outdated_conversation_ids(self) -> list[str]:
        """Return the conversations whose status is deferred, or is wrong because a notification was lost."""
        conversation_ids = self._deferred_ids | {
            conversation_id
            for conversation_id, status in self._sent_statuses.items()
            if status != "suspended"
        }
        threads = await self._database.read(list_threads, list(conversation_ids)) if conversation_ids else []
        current_ids = {
            thread.id for thread in threads if _get_status(thread) == self._sent_statuses.get(thread.id)
        }
        return list(conversation_ids - current_ids)

    def invalidate_status(self, conversation_id: str) -> None:
        """Slack changes the status when a stream starts or ends."""
        self._sent_statuses[conversation_id] = None

    async def sync_status(self, conversation_id: str) -> None:
        """The dispatcher serialises these calls for a conversation, so a slow one cannot undo a newer one."""
        desired_status, session = await self._database.read(_load_desired_status, conversation_id)
        self._deferred_ids.discard(conversation_id)
        if desired_status == self._sent_statuses.get(conversation_id, _IDLE):
            return
        if conversation_id not in self._sent_statuses and session and self._is_new_report(session):
            self._deferred_ids.add(conversation_id)
            return
        if desired_status != _IDLE and self._sent_statuses.get(conversation_id) is None:
            await self._database.write(insert_agent_status, conversation_id)
        self._sent_statuses[conversation_id] = None
        self._sender.check_leadership()
        if session:
            is_set = await self._set_status(session, desired_status)
            if not is_set and desired_status == "processing":
                await self._add_reaction(session.slack_thread)
            if not self._sender.is_leader:
                await self._repair_status(session, desired_status)
                raise LeadershipLostError
        if desired_status == _IDLE:
            await self._database.write(delete_agent_status, conversation_id)
            del self._sent_statuses[conversation_id]
        else:
            self._sent_statuses[conversation_id] = desired_status

    def _is_new_report(self, session: _AgentSession) -> bool:
        seconds = session.report_seconds
        return seconds is not None and seconds < self._delays.before_report_status

    async def _repair_status(self, session: _AgentSession, sent_status: AgentStatus) -> None:
        """A call that was delayed past this leader's term may have overwritten the next leader's status."""
        while True:
            desired_status, _ = await self._database.read(
                _load_desired_status, session.slack_thread.thread_id
            )
            if desired_status == sent_status:
                return
            await self._set_status(session, desired_status)
            sent_status = desired_status

    async def _set_status(self, session: _AgentSession, status: AgentStatus) -> bool:
        if time.monotonic() < self._unsupported_until:
            return False
        client, (channel_id, thread_ts) = self._sender.client, session.slack_thread.root
        arguments = {"channel_id": channel_id, "thread_ts": thread_ts, "title": session.title or None}
        try:
            response = await client.call_with_retry("agents.sessions.setStatus", status=status, **arguments)
        except SlackCallError as error:
            if error.code in _UNSUPPORTED_CODES:
                self._unsupported_until = time.monotonic() + _UNSUPPORTED_RECHECK_SECONDS
            return False
        # `title` counts only in the call that creates the session, and a stream may have created it first.
        if session.title and not response.get("title"):
            await client.try_call("agents.sessions.rename", **arguments)
        return True

    async def _add_reaction(self, slack_thread: SlackThread) -> None:
        if ts := await self._database.read(find_latest_user_message_id, slack_thread.thread_id):
            await self._sender.client.try_call(
                "reactions.add", channel=slack_thread.channel_id, timestamp=ts, name="eyes"
            )


def _get_status(thread: Thread) -> AgentStatus:
    # An unattended run may end with no reply, and must then leave no trace.
    is_hidden = thread.is_unattended and thread.status == "running"
    return _IDLE if is_hidden else _AGENT_STATUSES.get(thread.status, _IDLE)


def _load_desired_status(
    transaction: Transaction, conversation_id: str
) -> tuple[AgentStatus, _AgentSession | None]:
    thread = transaction.find_thread(conversation_id)
    slack_thread = find_slack_thread(transaction, conversation_id)
    if thread is None or slack_thread is None:
        return _IDLE, None
    title = truncate_line(thread.description, MAX_SESSION_TITLE_LENGTH)
    status = _get_status(thread)
    is_report = status == "processing" and is_latest_input_a_result(transaction, conversation_id)
    report_seconds = transaction.now - thread.updated_at if is_report else None
    return status, _AgentSession(slack_thread, title, report_seconds)
