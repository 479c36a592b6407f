"""Asks Slack's `blocks.validate` about a sample of each message and view. Nothing is posted."""

import asyncio
import json
from collections.abc import AsyncIterator

from bot.slack.client import SlackClient
from bot.slack.errors import SlackCallError
from bot.slack.types import Json
from sidethread.doctor.check_result import CheckResult
from sidethread.doctor.view_samples import render_message_samples, render_view_samples

_SUBJECT = "Views"
_REJECTION_CODES = ("invalid_message", "invalid_view", "invalid_blocks")
_TIMEOUT_SECONDS = 20
_FIX = "Upgrade Sidethread, or report this line."


async def check_views(client: SlackClient) -> AsyncIterator[CheckResult]:
    messages = {name: {"blocks": payload.blocks} for name, payload in render_message_samples().items()}
    views = render_view_samples()
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            message_errors = await _find_rejections(client, "message", messages)
            view_errors = await _find_rejections(client, "view", views)
    except (SlackCallError, TimeoutError) as error:
        cause = str(error) or f"no answer in {_TIMEOUT_SECONDS} s"
        yield CheckResult("warn", _SUBJECT, f"Not checked, because blocks.validate failed: {cause}.")
        return
    for name, details in message_errors.items():
        yield CheckResult("warn", _SUBJECT, f"Slack refuses the {name}, so it is sent as text: {details}.")
    for name, details in view_errors.items():
        yield CheckResult("FAIL", _SUBJECT, f"Slack refuses the {name} view: {details}. {_FIX}")
    if not (message_errors or view_errors):
        yield CheckResult("ok", _SUBJECT, f"Slack accepts all {len(messages) + len(views)} samples.")


async def _find_rejections(client: SlackClient, argument: str, samples: dict[str, Json]) -> dict[str, str]:
    """Send each sample as `argument`. Return Slack's explanation of each rejection, by the sample's name."""
    rejections = {}
    for name, sample in samples.items():
        try:
            await client.call_with_retry("blocks.validate", **{argument: json.dumps(sample)})
        except SlackCallError as error:
            if error.code not in _REJECTION_CODES:
                raise
            rejections[name] = error.details or error.code
    return rejections
