"""Delivers notifications to this process. `redis_pubsub` also delivers them to the others."""

import asyncio
from collections.abc import Callable, Sequence

from agents.core.notifications import Notification


class PubSub:
    """Without Redis, it calls the subscribers directly."""

    def __init__(self) -> None:
        self.connected = asyncio.Event()
        self._subscribers: list[Callable[[Notification], None]] = []

    def add_subscriber(self, subscriber: Callable[[Notification], None]) -> None:
        self._subscribers.append(subscriber)

    def publish_notifications(self, notifications: Sequence[Notification]) -> None:
        for notification in dict.fromkeys(notifications):
            self._call_subscribers(notification)

    def _call_subscribers(self, notification: Notification) -> None:
        for subscriber in self._subscribers:
            subscriber(notification)
