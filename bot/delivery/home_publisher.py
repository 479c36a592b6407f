"""Publishes a user's App Home at each visit, and again whenever its content changes."""

import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from cachetools import LRUCache, TTLCache

from agents.api import (
    Database,
    TaskSupervisor,
    Transaction,
    get_approver_ids,
    list_open_requests_with_approvers,
    list_thread_requests,
)
from bot.db.home_visits import find_home_visit_time, list_home_viewer_ids, record_home_visit
from bot.delays import CoalescingTimer
from bot.delivery.home_sections import HomeViewer, load_home_sections
from bot.slack.errors import SlackCallError, retry_slack_call
from bot.slack.group_approvers import refresh_group_members
from bot.slack.installation import SlackInstallation
from bot.slack.types import Json
from bot.views.app_home import render_home, render_home_error

_MAX_CACHED_USER_COUNT = 5_000
# users.conversations allows 50 calls a minute, which `/tasks` needs too.
_CHANNEL_CACHE_SECONDS = 60
_GROUP_REFRESH_SECONDS = 30


class HomePublisher:
    """Calls are retried through rate limits and outages, during which the last view stays."""

    def __init__(
        self,
        database: Database,
        installation: SlackInstallation,
        supervisor: TaskSupervisor,
        timer: CoalescingTimer,
    ) -> None:
        self._database = database
        self._installation = installation
        self._next_group_refresh_at = 0.0
        self._supervisor = supervisor
        self._timer = timer
        self._changed_thread_ids: set[str] = set()
        # These are by user id.
        self._visit_notices: dict[str, str] = {}
        self._channel_ids: TTLCache[str, set[str]] = TTLCache(_MAX_CACHED_USER_COUNT, _CHANNEL_CACHE_SECONDS)
        self._published_hashes: LRUCache[str, int] = LRUCache(_MAX_CACHED_USER_COUNT)

    def handle_visit(self, user_id: str, notice: str = "") -> None:
        """`user_id` has opened the tab or clicked in it. `notice` is shown until the next change."""
        self._visit_notices[user_id] = notice
        self._channel_ids.pop(user_id, None)
        self.schedule_update(user_id)

    def handle_thread_change(self, thread_id: str) -> None:
        """The thread's status or one of its requests has changed."""
        self._changed_thread_ids.add(thread_id)
        self._supervisor.run_coalesced("home_changes", self._update_affected_homes)

    def schedule_update(self, user_id: str) -> None:
        self._supervisor.run_coalesced(("home", user_id), partial(self._update_home, user_id))

    async def _update_affected_homes(self) -> None:
        await self._timer.sleep(self._timer.delays.before_edits)
        thread_ids, self._changed_thread_ids = self._changed_thread_ids, set()
        changed_channel_ids = await self._database.read(_find_affected_viewers, thread_ids)
        for user_id, own_channel_ids in changed_channel_ids.items():
            if not own_channel_ids <= self._channel_ids.get(user_id, set()):  # such as a new DM
                self._channel_ids.pop(user_id, None)
            self.schedule_update(user_id)
        await self._timer.sleep(self._timer.delays.between_home_updates)

    async def _update_home(self, user_id: str) -> None:
        notice = self._visit_notices.pop(user_id, None)
        if notice is not None:
            await self._database.write(record_home_visit, user_id)
            await self._refresh_group_members()
        with suppress(SlackCallError):  # the client has logged it
            await retry_slack_call(partial(self._attempt_publish, user_id, notice or ""))

    async def _refresh_group_members(self) -> None:
        """At most once in `_GROUP_REFRESH_SECONDS`, because decisions need the same rate limit."""
        requests = await self._database.read(list_open_requests_with_approvers)
        if requests and time.monotonic() >= self._next_group_refresh_at:
            self._next_group_refresh_at = time.monotonic() + _GROUP_REFRESH_SECONDS
            await refresh_group_members(self._database, self._installation.user_groups, requests)

    async def _attempt_publish(self, user_id: str, notice: str) -> None:
        """Each attempt renders again, so that a retry publishes nothing outdated."""
        client = self._installation.client
        await client.wait_for_rate_limit("views.publish")
        sections, error_text = await self._load_sections(user_id)
        # With the time, because another process may have published for a visit that it received.
        visited_at = await self._database.read(find_home_visit_time, user_id)
        content_hash = hash(repr((visited_at, sections, error_text)))
        if content_hash == self._published_hashes.get(user_id):
            return
        view = render_home_error(error_text) if error_text else render_home(sections, notice)
        self._published_hashes.pop(user_id, None)  # a call that fails may still take effect
        await client.call_once("views.publish", user_id=user_id, view=view)
        self._published_hashes[user_id] = content_hash

    async def _load_sections(self, user_id: str) -> tuple[list[Json], str]:
        """Return the sections' blocks, or else an error message for the user."""
        users = self._installation.users
        user = await users.get_user(user_id)
        if denial_reason := self._installation.access_policy.get_denial_reason(user, None):
            return [], denial_reason
        if (channel_ids := self._channel_ids.get(user_id)) is None:
            try:
                channel_ids = self._channel_ids[user_id] = await users.list_shared_channel_ids(user_id)
            except SlackCallError as error:
                return [], f"Slack answered {error.code}, so I cannot show your tasks."
        viewer = HomeViewer(user_id, channel_ids, self._installation.identity)
        return await self._database.read(load_home_sections, viewer), ""


def _find_affected_viewers(transaction: Transaction, thread_ids: Collection[str]) -> dict[str, set[str]]:
    """Return the viewers whose tab may show one of the threads, with the channels of their own threads."""
    if not (viewer_ids := list_home_viewer_ids(transaction)):
        return {}
    own_channel_ids: dict[str, set[str]] = {}
    for thread in filter(None, map(transaction.find_thread, thread_ids)):
        own_channel_ids.setdefault(thread.requester_id, set()).add(thread.channel_id)
        for request in list_thread_requests(transaction, thread.id):
            for approver_id in get_approver_ids(transaction.policy, request):
                own_channel_ids.setdefault(approver_id, set())
    return {user_id: own_channel_ids[user_id] for user_id in own_channel_ids.keys() & viewer_ids}
