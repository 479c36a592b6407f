"""Sends a request by DM to each approver who is not in its channel, and later shows its resolution there."""

import asyncio
import logging
from collections.abc import Set
from contextlib import suppress
from functools import partial

from agents.api import Database, InputRequest, Transaction, get_approver_ids, get_request
from bot.db.sent_messages import build_request_key, insert_sent_message, list_sent_messages
from bot.delivery.message_updater import ExistingMessage, MessageUpdater
from bot.delivery.sender import MessageSender, OutboundMessage
from bot.slack.errors import SlackCallError
from bot.slack.types import Json, MessageRef
from bot.views.input_requests import render_approver_copy, render_request_body

log = logging.getLogger(__name__)

MAX_COPY_COUNT = 50
_MEMBER_PAGE_SIZE = 999


class ApproverCopySender:
    def __init__(self, database: Database, sender: MessageSender, updater: MessageUpdater) -> None:
        self._database = database
        self._sender = sender
        self._updater = updater

    async def send_copies(self, request: InputRequest, channel_id: str, *, may_be_sent: bool) -> None:
        """Safe to repeat with `may_be_sent`. A reminder does, for people who have joined a group since."""
        approver_ids = get_approver_ids(self._database.policy, request) - {request.requester_id}
        if request.kind in ("question", "sign_in", "consent") or request.status != "open" or not approver_ids:
            return
        absent_ids = await self._exclude_channel_members(approver_ids, channel_id)
        copies = await self._list_copies(request)
        for user_id in sorted(absent_ids)[:MAX_COPY_COUNT]:
            key = _build_copy_key(request, user_id)
            if key in copies or not (await self._sender.users.get_user(user_id)).is_full_member:
                continue
            try:
                ref = await self._send_copy(request, user_id, may_be_sent=may_be_sent)
            except SlackCallError as error:
                log.warning("Could not send a request to an approver: user=%s error=%s", user_id, error.code)
            else:
                await self._database.write(_store_copy, request, key, ref)

    async def update_copies(self, request: InputRequest, body_pages: list[list[Json]]) -> None:
        def render_copy(ref: MessageRef, _: Transaction) -> ExistingMessage:
            return ExistingMessage(ref, render_approver_copy(request, body_pages)[-1])

        for key, ref in (await self._list_copies(request)).items():
            await self._updater.sync_message(key, partial(render_copy, ref))

    async def _list_copies(self, request: InputRequest) -> dict[str, MessageRef]:
        return await self._database.read(list_sent_messages, request.thread_id, _build_copy_key(request, ""))

    async def _exclude_channel_members(self, user_ids: Set[str], channel_id: str) -> set[str]:
        absent_ids = set(user_ids)
        members = self._sender.client.paginate(
            "conversations.members", "members", _MEMBER_PAGE_SIZE, channel=channel_id
        )
        with suppress(SlackCallError):  # then the thread is probably out of everybody's reach
            async for member_id in members:
                absent_ids.discard(str(member_id))
                if not absent_ids:
                    break
        return absent_ids

    async def _send_copy(self, request: InputRequest, user_id: str, *, may_be_sent: bool) -> MessageRef:
        """Return the last message, which has the buttons."""
        response = await self._sender.client.call_with_retry("conversations.open", users=user_id)
        ref = destination = MessageRef(response["channel"]["id"])
        body = await asyncio.to_thread(render_request_body, request)
        for index, payload in enumerate(render_approver_copy(request, body.pages)):
            message = OutboundMessage(
                idempotency_key=f"{_build_copy_key(request, user_id)}:{index}",
                destination=destination,
                payload=payload,
                earliest_sent_at=request.created_at,
                may_be_sent=may_be_sent,
            )
            ref = await self._sender.send_message(message)
        return ref


def _build_copy_key(request: InputRequest, user_id: str) -> str:
    return build_request_key(request.id, f"approver:{user_id}")


def _store_copy(transaction: Transaction, request: InputRequest, key: str, ref: MessageRef) -> None:
    transaction.get_thread(request.thread_id)  # locks out a concurrent decision
    insert_sent_message(transaction, key, request.thread_id, ref)
    if get_request(transaction, request.id).status != "open":  # resolved while this copy was being sent
        transaction.add_outbox_event(request.thread_id, "request_settled", subject_id=request.id)
