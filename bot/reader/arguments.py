"""Parses the channels, links and times that a model passes to the Slack tools."""

import re
from datetime import date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from agents.api import UserFacingError
from bot.slack.types import MessageRef

_TS = r"\d{9,10}\.\d{6}"
_CHANNEL_ID = r"[CGD][A-Z0-9]+"
# `<#C1|name>`, `#name (C1)`, and a link in the desktop or the browser client.
_EMBEDDED_CHANNEL_ID = re.compile(rf"(?:<#|\(|/archives/|/client/\w+/)({_CHANNEL_ID})\b")
_PERMALINK_TS = re.compile(r"/p(\d{9,10})(\d{6})\b")
_THREAD_TS = re.compile(rf"(?:thread_ts=|/thread/{_CHANNEL_ID}-)({_TS})")
_LATEST_TS = re.compile(rf"latest=({_TS})")
_CURRENT_CHANNEL_NAMES = ("", "here")


class ThreadLink(NamedTuple):
    message: MessageRef  # the root, or a reply if the link does not name the root
    linked_ts: str  # the message that the link points to
    latest_ts: str | None  # set in the link that continues a long thread


def parse_channel(text: str, current_channel_id: str) -> str:
    """Return a channel's id or name."""
    if match := _EMBEDDED_CHANNEL_ID.search(text):
        return match[1]
    name = "-".join(text.strip().strip("<>`'\"").removeprefix("#").split())
    return current_channel_id if name.lower() in _CURRENT_CHANNEL_NAMES else name


def parse_thread_link(link: str) -> ThreadLink:
    channel_match, latest_match = _EMBEDDED_CHANNEL_ID.search(link), _LATEST_TS.search(link)
    permalink_match = _PERMALINK_TS.search(link)
    ts_match = _THREAD_TS.search(link) or permalink_match
    if not (channel_match and ts_match):
        raise UserFacingError(
            "`link` must be a Slack message's link, which ends like /archives/C012AB3CD/p1767225600123456. "
            "For a channel, use read_channel."
        )
    message = MessageRef(channel_match[1], ".".join(ts_match.groups()))
    linked_ts = ".".join((permalink_match or ts_match).groups())
    return ThreadLink(message, linked_ts, latest_match[1] if latest_match else None)


def parse_time_range(oldest: str, latest: str, timezone: ZoneInfo) -> tuple[str, str]:
    """Return the exclusive bounds as Slack timestamps. A date includes its whole day in `timezone`."""
    # With `oldest` alone, Slack would page forwards from it.
    latest = latest.strip() or (datetime.now(timezone) + timedelta(days=1)).isoformat()
    start = _parse_time("oldest", oldest.strip() or "0", timezone, time.min)
    end = _parse_time("latest", latest, timezone, time.max)
    if float(start) >= float(end):
        raise UserFacingError(f"`oldest` ({oldest}) must be earlier than `latest` ({latest}).")
    return start, end


def _parse_time(argument_name: str, text: str, timezone: ZoneInfo, default_time: time) -> str:
    if re.fullmatch(r"0|\d{9,10}(\.\d{1,6})?", text):
        return text
    try:
        if re.fullmatch(r"\d{4}-?\d\d-?\d\d", text):
            moment = datetime.combine(date.fromisoformat(text), default_time)
        else:
            moment = datetime.fromisoformat(text.upper())
        return f"{max(moment.replace(tzinfo=moment.tzinfo or timezone).timestamp(), 1):.6f}"
    except ValueError:
        raise UserFacingError(
            f"`{argument_name}` must be like 2027-01-31 or 2027-01-31T09:00, not {text!r}."
        ) from None
