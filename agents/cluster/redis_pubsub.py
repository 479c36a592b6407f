"""Delivers notifications to this process and, through Redis, to the others."""

import asyncio
import json
import logging
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import astuple
from typing import get_args

from redis.asyncio import Redis
from redis.exceptions import RedisError

from agents.cluster.pubsub import PubSub
from agents.core.errors import ConfigurationError
from agents.core.notifications import Notification, PubSubConnected, TaskCompleted
from agents.core.redaction import format_error
from agents.core.task_supervisor import TaskSupervisor

log = logging.getLogger(__name__)

CHANNEL = "sidethread:notifications"
_TIMEOUT_SECONDS = 2
_RECONNECT_DELAY_SECONDS = 0.5
_NOTIFICATION_TYPES = {
    notification_type.__name__: notification_type for notification_type in get_args(Notification)
}
_CONNECTION_ERRORS = (RedisError, OSError, TimeoutError)


class RedisPubSub(PubSub):
    def __init__(self, redis: Redis, supervisor: TaskSupervisor) -> None:
        super().__init__()
        self._redis = redis
        self._supervisor = supervisor
        self._sender_id = uuid.uuid4().hex
        self._unsent: list[Notification] = []

    def publish_notifications(self, notifications: Sequence[Notification]) -> None:
        """Never wait, so that a slow or unavailable Redis delays no transaction."""
        for notification in dict.fromkeys(notifications):
            # A completion starts a run, so it reaches this process as it does every other worker.
            if not isinstance(notification, TaskCompleted):
                self._call_subscribers(notification)
            self._unsent.append(notification)
        self._supervisor.run_coalesced("send", self._send_notifications)

    async def receive_forever(self) -> None:
        while True:
            try:
                await self._receive_notifications()
            except _CONNECTION_ERRORS as error:
                if self.connected.is_set():
                    log.warning("Redis is unavailable; falling back to polling: %s", format_error(error))
                self.connected.clear()
            await asyncio.sleep(_RECONNECT_DELAY_SECONDS)

    async def _send_notifications(self) -> None:
        notifications, self._unsent = self._unsent, []
        entries = [(type(notification).__name__, *astuple(notification)) for notification in notifications]
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                await self._redis.publish(CHANNEL, json.dumps([self._sender_id, entries]))
        except _CONNECTION_ERRORS as error:
            if self.connected.is_set():
                log.warning("A publish to Redis failed; polling will cover it: %s", format_error(error))

    async def _receive_notifications(self) -> None:
        async with self._redis.pubsub() as subscription:
            await subscription.subscribe(CHANNEL)
            while True:
                message = await subscription.get_message(timeout=_TIMEOUT_SECONDS)
                if message is None:  # a hung connection looks like an idle one
                    await subscription.ping()
                    message = await subscription.get_message(timeout=_TIMEOUT_SECONDS)
                if message is None:
                    raise TimeoutError(f"no reply to PING within {_TIMEOUT_SECONDS} s")
                if message["type"] == "subscribe":
                    self.connected.set()
                    self._call_subscribers(PubSubConnected())
                elif message["type"] == "message":
                    self._dispatch_message(message["data"])

    def _dispatch_message(self, data: bytes) -> None:
        sender_id, entries = json.loads(data)
        for type_name, *values in entries:
            notification = _NOTIFICATION_TYPES[type_name](*values)
            if sender_id != self._sender_id or isinstance(notification, TaskCompleted):
                self._call_subscribers(notification)


async def check_redis(redis_url: str) -> None:
    try:
        async with asyncio.timeout(10), Redis.from_url(redis_url) as redis:
            await redis.ping()
    except (RedisError, OSError, ValueError) as error:
        raise ConfigurationError(f"Redis cannot be reached. Check REDIS_URL. {format_error(error)}") from None


@asynccontextmanager
async def open_redis_pubsub(redis_url: str) -> AsyncIterator[PubSub]:
    await check_redis(redis_url)
    redis = Redis.from_url(
        redis_url, socket_connect_timeout=_TIMEOUT_SECONDS, socket_timeout=_TIMEOUT_SECONDS
    )
    async with redis, TaskSupervisor() as senders, TaskSupervisor() as receivers:
        pubsub = RedisPubSub(redis, senders)
        receivers.spawn_task(pubsub.receive_forever())
        await pubsub.connected.wait()
        yield pubsub
        await senders.wait_for_tasks(_TIMEOUT_SECONDS)
