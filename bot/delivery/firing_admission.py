"""Checks the owner's access at each firing of a schedule or trigger, before any model runs."""

import logging
from collections import defaultdict
from collections.abc import Callable, Hashable
from datetime import UTC, datetime
from functools import partial

from agents.api import (
    Database,
    Firing,
    OutboxEvent,
    Thread,
    Transaction,
    admit_firing,
    delete_delivered_events,
    deny_firing,
    find_firing,
)
from bot.db.delivery_state import insert_notice_once
from bot.delays import CoalescingTimer
from bot.delivery.firing_throttle import FiringThrottle
from bot.delivery.sender import MessageSender, OutboundMessage
from bot.slack.errors import SlackCallError
from bot.slack.installation import SlackInstallation
from bot.slack.types import MessageRef
from bot.views.firings import render_denial

log = logging.getLogger(__name__)


class FiringAdmitter:
    def __init__(
        self,
        database: Database,
        installation: SlackInstallation,
        sender: MessageSender,
        timer: CoalescingTimer,
    ) -> None:
        self._database = database
        self._installation = installation
        self._sender = sender
        self._throttles = defaultdict[Hashable, FiringThrottle](lambda: FiringThrottle(database, timer))

    async def process_event(self, event: OutboxEvent, conversation: Thread) -> bool:
        """Delete `event`, or return False if shutdown leaves the firing pending."""
        firing = await self._database.read(find_firing, event.subject_id)
        if firing is None or firing.status != "pending":
            await self._database.write(delete_delivered_events, [event])
            return True
        # Separate queues, so that no alert or reminder waits behind recurring schedules.
        if not await self._throttles[firing.kind, firing.notifies_owner].wait_for_start():
            return False
        apply_decision = await self._check_access(firing, conversation)

        def complete_event(transaction: Transaction) -> None:
            apply_decision(transaction)
            delete_delivered_events(transaction, [event])

        await self._database.write(complete_event)
        return True

    async def _check_access(self, firing: Firing, conversation: Thread) -> Callable[[Transaction], None]:
        """Return the operation that admits or denies `firing`."""
        owner = await self._installation.users.get_user(firing.owner_id)
        # A pending firing has a `detail` if it exceeds its trigger's rate limit.
        reason = firing.detail or await self._installation.fetch_denial_reason(owner, conversation.channel_id)
        if reason:
            log.warning("A firing was denied: name=%s owner=%s reason=%s", firing.name, owner.id, reason)
            await self._report_denial(firing, conversation.channel_id, reason)
            return partial(deny_firing, firing=firing, reason=reason)
        tag_attributes = {
            "from": owner.name,
            "id": owner.id,
            "time": f"{datetime.now(owner.timezone):%a %Y-%m-%d %H:%M %:z}",
            "timezone": owner.timezone.key,
        }
        return partial(admit_firing, firing=firing, tag_attributes=tag_attributes)

    async def _report_denial(self, firing: Firing, channel_id: str, reason: str) -> None:
        """At most once a day, and by DM, because the bot may not be allowed to post in `channel_id`."""
        idempotency_key = f"denied:{firing.name}:{firing.owner_id}:{datetime.now(UTC):%F}"
        if not await self._database.write(insert_notice_once, idempotency_key, firing.conversation_id):
            return
        try:
            response = await self._sender.client.call_with_retry("conversations.open", users=firing.owner_id)
            message = OutboundMessage(
                idempotency_key=idempotency_key,
                destination=MessageRef(response["channel"]["id"]),
                payload=render_denial(firing, channel_id, reason),
                earliest_sent_at=firing.created_at,
                may_be_sent=False,
            )
            await self._sender.send_message(message)
        except SlackCallError as error:
            log.warning("Could not report a denial: owner=%s error=%s", firing.owner_id, error.code)
