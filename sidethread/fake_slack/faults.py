"""Injected failures, blocked calls and Slack's rate limits."""

import asyncio
import math
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field

from sidethread.fake_slack.entities import ApiCall

_METHODS_BY_CALLS_PER_MINUTE = {
    10: "assistant.search.context",
    20: "users.list chat.startStream chat.stopStream reactions.remove usergroups.list",
    50: "chat.update chat.delete reactions.add conversations.replies conversations.history "
    "conversations.info conversations.open users.conversations agents.sessions.setStatus "
    "agents.sessions.rename blocks.validate auth.teams.list canvases.getContent",
    100: "chat.appendStream chat.postEphemeral conversations.members views.open views.update views.publish "
    "users.info files.info files.getUploadURLExternal files.completeUploadExternal",
    300: "chat.postMessage chat.getPermalink auth.test",
}
# (max_call_count, window_seconds). Slack allows bursts of an undocumented size; five is an estimate.
RATE_LIMITS = {
    method: (max_call_count, 60)
    for max_call_count, methods in _METHODS_BY_CALLS_PER_MINUTE.items()
    for method in methods.split()
}
RATE_LIMITS["apps.connections.open"] = (5, 300)
CHANNEL_POST_RATE_LIMIT = (5, 5)


@dataclass
class Fault:
    method: str
    channel: str | None
    stored: bool
    times: int | None

    def __post_init__(self) -> None:
        if self.method not in RATE_LIMITS:
            raise ValueError(f"The fake Slack has no method {self.method!r}")


@dataclass
class InjectedFailure(Fault):
    error: str
    retry_after: int


@dataclass
class BlockedCall(Fault):
    """Call this object to release the blocked request."""

    _blocked: asyncio.Event = field(default_factory=asyncio.Event)
    _released: asyncio.Event = field(default_factory=asyncio.Event)

    def __call__(self) -> None:
        self._released.set()

    async def wait_until_blocked(self, timeout: float = 10) -> None:
        """Wait until a matching request is blocked."""
        try:
            await asyncio.wait_for(self._blocked.wait(), timeout)
        except TimeoutError:
            raise AssertionError(f"Timed out after {timeout} s waiting for a call to {self.method}") from None

    async def block_request(self) -> None:
        self._blocked.set()
        await self._released.wait()


def consume_fault[F: Fault](faults: list[F], call: ApiCall) -> F | None:
    """Return the first fault that matches `call`, and decrement its `times`."""
    for fault in faults:
        if fault.times != 0 and fault.method == call.method and fault.channel in (None, get_channel_id(call)):
            if fault.times is not None:
                fault.times -= 1
            return fault
    return None


def get_channel_id(call: ApiCall) -> str:
    return str(call.args.get("channel") or call.args.get("channel_id") or "")


class RateLimiter:
    def __init__(self) -> None:
        self._expiries: defaultdict[tuple[str, str], deque[float]] = defaultdict(deque)

    def try_acquire(self, call: ApiCall) -> int:
        """Count `call` and return 0 if it is within the limits. Otherwise return the seconds to wait."""
        windows = [(self._expiries[call.method, ""], *RATE_LIMITS[call.method])]
        if call.method == "chat.postMessage":
            windows.append((self._expiries["posts", get_channel_id(call)], *CHANNEL_POST_RATE_LIMIT))
        now, retry_after = time.monotonic(), 0
        for expiries, max_call_count, _ in windows:
            while expiries and expiries[0] <= now:
                expiries.popleft()
            if len(expiries) >= max_call_count:
                retry_after = max(retry_after, math.ceil(expiries[0] - now))
        if not retry_after:
            for expiries, _, window_seconds in windows:
                expiries.append(now + window_seconds)
        return retry_after
