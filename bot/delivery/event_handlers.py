"""Converts each kind of outbox event to Slack messages and files, and sends them."""

import asyncio
from dataclasses import replace
from functools import partial

from agents.api import (
    Database,
    InputRequest,
    OutboxEvent,
    Transaction,
    find_file,
    find_memory,
    find_schedule,
    get_approver_ids,
    get_request,
)
from bot.db.sent_messages import build_request_key, find_sent_message, insert_sent_message
from bot.db.slack_threads import find_slack_thread
from bot.delivery.approver_copies import ApproverCopySender
from bot.delivery.mentions import MentionResolver
from bot.delivery.message_updater import ExistingMessage, MessageUpdater
from bot.delivery.sender import MessageSender
from bot.delivery.sign_in_links import send_link_message
from bot.delivery.task_cards import TaskCardUpdater
from bot.delivery.thread_publisher import Delivery, DeliveryTarget, ThreadPublisher
from bot.slack.group_approvers import refresh_group_members
from bot.slack.types import Json, MessageRef
from bot.text import (
    MAX_MESSAGE_COUNT,
    MessagePayload,
    UsersById,
    escape_mrkdwn,
    render_markdown_messages,
    truncate_line,
)
from bot.views import notices
from bot.views.input_requests import RequestBody, render_reminder, render_request, render_request_body
from bot.views.memories import render_erased_memory, render_new_memory
from bot.views.schedules import render_deleted_schedule, render_schedule_card

# Longer text, or text of over `MAX_MESSAGE_COUNT` messages, is uploaded, with a preview in the thread.
MAX_POSTED_LENGTH = 40_000
_PREVIEW_LENGTH = 6_000
_MAX_MESSAGE_COUNT_WITHOUT_UPLOAD = 10
_MAX_LENGTH_RENDERED_ON_EVENT_LOOP = 2_000


class OutboxEventHandler:
    def __init__(
        self,
        database: Database,
        sender: MessageSender,
        updater: MessageUpdater,
        task_cards: TaskCardUpdater,
        publisher: ThreadPublisher,
        mentions: MentionResolver,
    ) -> None:
        self._database = database
        self._sender = sender
        self._updater = updater
        self._task_cards = task_cards
        self._publisher = publisher
        self._mentions = mentions
        self._approver_copies = ApproverCopySender(database, sender, updater)

    async def deliver_event(self, event: OutboxEvent, target: DeliveryTarget, *, may_be_sent: bool) -> None:
        if event.kind not in ("answer", "failure", "stopped"):
            # These leave a stream open. With its `ts`, a request would seem older than earlier replies.
            target = replace(target, has_open_stream=False)
        delivery = Delivery(event, target, may_be_sent)
        match event.kind:
            case "answer":
                await self._deliver_answer(delivery)
            case "request":
                await self._deliver_request(delivery)
            case "file":
                await self._deliver_file(delivery)
            case "memory":
                channel_id, memory_id = target.thread.channel_id, int(event.subject_id)
                if memory := await self._database.read(find_memory, channel_id, memory_id):
                    await self._publisher.send_payloads(delivery, [render_new_memory(memory, event.text)])
            case "memory_erased":
                await self._publisher.send_payloads(delivery, [render_erased_memory(event.text)])
            case "schedule":
                schedule = await self._database.read(find_schedule, event.subject_id)
                card = render_schedule_card(schedule) if schedule else render_deleted_schedule(event.text)
                await self._publisher.send_payloads(delivery, [card])
            case "reminder":
                await self._deliver_reminder(delivery)
            case "failure":
                await self._publisher.send_payloads(
                    delivery, [notices.render_failure(target.thread, event.text)]
                )
            case "stopped":
                await self._publisher.send_payloads(
                    delivery, [notices.render_stopped(target.thread, event.subject_id)]
                )
            case "notice":
                await self._publisher.send_payloads(delivery, [notices.render_notice(event.text)])
            case "warning":  # plain text, which may quote a provider or a file name
                text = escape_mrkdwn(truncate_line(event.text, 500))
                await self._publisher.send_payloads(delivery, [notices.render_notice(text)])

    async def show_resolution(self, request_id: str) -> None:
        """Edit the request's copies, in the conversation and in the task, to show its resolution."""
        request = await self._database.read(get_request, request_id)
        body = await self._render_request_body(request)

        def render_copy(thread_id: str, transaction: Transaction) -> ExistingMessage | None:
            if (ref := find_sent_message(transaction, build_request_key(request_id, thread_id))) is None:
                return None
            is_preview = _needs_upload(body) and not find_sent_message(
                transaction, _build_full_copy_key(request_id, thread_id)
            )
            pages = _get_preview_pages(request, body) if is_preview else body.pages
            return ExistingMessage(ref, self._render_request(transaction, request, thread_id, pages)[-1])

        for thread_id in dict.fromkeys([request.conversation_id, request.thread_id]):
            idempotency_key = build_request_key(request_id, thread_id)
            await self._updater.sync_message(idempotency_key, partial(render_copy, thread_id))
        await self._approver_copies.update_copies(request, body.pages)

    async def _deliver_answer(self, delivery: Delivery) -> None:
        text = delivery.event.text
        users = await self._mentions.resolve_mentions(text, delivery.target.thread)
        delivery = delivery._replace(notifies_users=any(user.can_notify for user in users.values()))
        if len(text) <= MAX_POSTED_LENGTH:
            payloads = await _render_markdown(text, users)
            if len(payloads) <= MAX_MESSAGE_COUNT:
                await self._publisher.send_payloads(delivery, payloads)
                return
        await self._deliver_answer_as_file(delivery, users)

    async def _deliver_answer_as_file(self, delivery: Delivery, users: UsersById) -> None:
        event, thread = delivery.event, delivery.target.thread
        file_name = f"{thread.id}.md" if thread.is_task else "answer.md"
        upload = await self._publisher.upload_file(event.id, delivery.target, file_name, event.text.encode())
        if upload.is_shared:
            payloads = await _render_markdown(event.text[:_PREVIEW_LENGTH], users)
            recipient_id = thread.requester_id if upload.is_redirected else ""
            preview = [
                notices.append_file_reference(first, file_name, recipient_id) for first in payloads[:1]
            ]
            await self._publisher.send_payloads(delivery, preview, key_suffix=":start")
            return
        payloads = await _render_markdown(event.text, users)
        if len(payloads) > _MAX_MESSAGE_COUNT_WITHOUT_UPLOAD:
            notice = notices.render_answer_truncated(upload.error_code)
            payloads = [*payloads[:_MAX_MESSAGE_COUNT_WITHOUT_UPLOAD], notice]
        await self._publisher.send_payloads(delivery, payloads)

    async def _deliver_request(self, delivery: Delivery) -> None:
        event, target = delivery.event, delivery.target
        request = await self._load_request_with_members(event.subject_id)
        if request.thread_id != request.conversation_id:
            if target.thread.id == request.thread_id and target.usable_root is None:
                return  # the copy in the conversation is sufficient
            if await self._database.read(find_slack_thread, request.thread_id) is None:
                await self._task_cards.ensure_card_posted(request.thread_id)  # the request links to it
        body = await self._render_request_body(request)
        pages = body.pages
        if _needs_upload(body):
            file_name = _get_request_file_name(request)
            upload = await self._publisher.upload_file(event.id, target, file_name, body.text.encode())
            # Whoever decides must see all of it, and cannot open the requester's DM.
            if upload.is_shared and not upload.is_redirected:
                pages = _get_preview_pages(request, body)
        payloads = await self._database.read(self._render_request, request, target.thread.id, pages)
        if ref := await self._publisher.send_payloads(delivery, payloads):
            if _needs_upload(body) and pages is body.pages:
                full_copy_key = _build_full_copy_key(request.id, target.thread.id)
                await self._database.write(insert_sent_message, full_copy_key, target.thread.id, ref)
            await self._database.write(_store_request_copy, request, delivery, ref)
        if request.kind == "sign_in" and not target.thread.is_task and target.usable_root:
            await send_link_message(self._database, self._sender, request, target.usable_root)
        if not target.thread.is_task:
            await self._approver_copies.send_copies(
                request, target.thread.channel_id, may_be_sent=delivery.may_be_sent
            )

    async def _deliver_reminder(self, delivery: Delivery) -> None:
        request = await self._load_request_with_members(delivery.event.subject_id)
        if reminder := await self._database.read(self._render_reminder, request.id):
            await self._publisher.send_payloads(delivery, [reminder])
            channel_id = delivery.target.thread.channel_id
            await self._approver_copies.send_copies(request, channel_id, may_be_sent=delivery.may_be_sent)

    async def _load_request_with_members(self, request_id: str) -> InputRequest:
        request = await self._database.read(get_request, request_id)
        if not request.group_ids:
            return request
        await refresh_group_members(self._database, self._sender.user_groups, [request])
        return await self._database.read(get_request, request_id)

    async def _deliver_file(self, delivery: Delivery) -> None:
        event, target = delivery.event, delivery.target
        file = await self._database.read(find_file, target.thread.conversation_id, event.subject_id)
        if file is None:
            return  # a restart repeated the tool call, and its first event has been delivered
        upload = await self._publisher.upload_file(event.subject_id, target, event.text, file.blob)
        if upload.error_code:
            recipient_id = target.thread.requester_id if upload.is_shared else ""
            notice = notices.render_upload_refused(event.text, upload.error_code, recipient_id)
            await self._publisher.send_payloads(delivery, [notice])

    async def _render_request_body(self, request: InputRequest) -> RequestBody:
        users: UsersById = {}
        if request.kind == "question":
            thread = await self._database.read(Transaction.get_thread, request.thread_id)
            users = await self._mentions.resolve_mentions(request.text, thread)
        return await asyncio.to_thread(render_request_body, request, users)

    def _render_request(
        self, transaction: Transaction, request: InputRequest, target_thread_id: str, pages: list[list[Json]]
    ) -> list[MessagePayload]:
        is_in_own_thread = target_thread_id == request.thread_id
        task_url = None if is_in_own_thread else self._find_thread_url(transaction, request.thread_id)
        approver_ids = get_approver_ids(transaction.policy, request)
        thread = transaction.get_thread(request.thread_id)
        return render_request(request, thread, pages, approver_ids, task_url)

    def _render_reminder(self, transaction: Transaction, request_id: str) -> MessagePayload | None:
        request = get_request(transaction, request_id)
        if request.status != "open":
            return None
        approver_ids = get_approver_ids(transaction.policy, request)
        thread_url = self._find_thread_url(transaction, request.thread_id)
        return render_reminder(request, approver_ids, thread_url, transaction.now)

    def _find_thread_url(self, transaction: Transaction, thread_id: str) -> str | None:
        slack_thread = find_slack_thread(transaction, thread_id)
        return self._sender.identity.build_thread_url(slack_thread.root) if slack_thread else None


async def _render_markdown(markdown: str, users: UsersById) -> list[MessagePayload]:
    if len(markdown) < _MAX_LENGTH_RENDERED_ON_EVENT_LOOP:
        return render_markdown_messages(markdown, users)
    return await asyncio.to_thread(render_markdown_messages, markdown, users)


def _needs_upload(body: RequestBody) -> bool:
    return len(body.text) > MAX_POSTED_LENGTH or len(body.pages) > MAX_MESSAGE_COUNT


def _build_full_copy_key(request_id: str, thread_id: str) -> str:
    """Return the key that marks a long request as posted in full, because its upload failed."""
    return f"{build_request_key(request_id, thread_id)}:full"


def _get_request_file_name(request: InputRequest) -> str:
    return f"request-{request.number}.txt"


def _get_preview_pages(request: InputRequest, body: RequestBody) -> list[list[Json]]:
    first_page = MessagePayload("", body.pages[0])
    return [notices.append_file_reference(first_page, _get_request_file_name(request)).blocks]


def _store_request_copy(
    transaction: Transaction, sent_request: InputRequest, delivery: Delivery, ref: MessageRef
) -> None:
    thread = transaction.get_thread(delivery.target.thread.id)  # locks out a concurrent decision
    insert_sent_message(transaction, build_request_key(sent_request.id, thread.id), thread.id, ref)
    # The request may have been resolved while this copy was being sent.
    is_resolved = get_request(transaction, sent_request.id).status != "open"
    if is_resolved and (sent_request.status == "open" or delivery.may_be_sent):
        transaction.add_outbox_event(sent_request.thread_id, "request_settled", subject_id=sent_request.id)
