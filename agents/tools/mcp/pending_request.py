"""A request that a tool has sent to a server, and that has no response yet."""

import asyncio
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from agents.oauth.challenges import AccessDeniedError
from agents.tools.mcp.interaction import RequestInteraction


@dataclass(eq=False)
class PendingRequest:
    task: asyncio.Task[Any]
    interaction: RequestInteraction
    denial: AccessDeniedError | None = None  # which the library reports as a generic error


# The library sends each message, and handles an HTTP response's messages, in its sender's context.
current_request: ContextVar[PendingRequest] = ContextVar("current_request")
