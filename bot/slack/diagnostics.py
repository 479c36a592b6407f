"""Extracts and logs what Slack says about a failed or questionable call."""

import logging

from cachetools import TTLCache

from agents.api import redact_secrets
from bot.slack.errors import OPERATOR_ERROR_CODES, SlackCallError
from bot.slack.types import Json

log = logging.getLogger(__name__)

_MAX_DETAILS_LENGTH = 1000
_REPEAT_INTERVAL_SECONDS = 60


def extract_error_details(body: Json) -> str:
    """Return the explanation in an `ok: false` response, such as the pointer to an invalid field."""
    # chat.* lists each error as a string, in both fields. blocks.validate lists objects in `errors`.
    entries = body.get("response_metadata", {}).get("messages") or body.get("errors") or []
    details = [_format_error_entry(entry) for entry in entries]
    if needed_scope := body.get("needed"):
        details.append(f"needs the scope {needed_scope}")
    return " ".join(redact_secrets("; ".join(details)).split())[:_MAX_DETAILS_LENGTH]


class CallLogger:
    """Logs each distinct line at most once a minute, because an outage fails every retry."""

    def __init__(self) -> None:
        self._recent_lines: TTLCache[str, bool] = TTLCache(1000, ttl=_REPEAT_INTERVAL_SECONDS)

    def log_error(self, method: str, channel_id: str, error: SlackCallError) -> None:
        location = f" in {channel_id}" if channel_id else ""
        line = f"Slack call {method} failed{location}: {error}"
        if error.code in OPERATOR_ERROR_CODES or error.code == "missing_scope":
            self._log_line(logging.ERROR, f"{line}. Run `sidethread doctor`.")
        else:
            self._log_line(logging.WARNING if error.details else logging.INFO, line)

    def log_warning(self, method: str, warning: str) -> None:
        self._log_line(logging.WARNING, f"Slack call {method} returned a warning: {warning}")

    def _log_line(self, level: int, line: str) -> None:
        if line not in self._recent_lines:
            self._recent_lines[line] = True
            log.log(level, "%s", line)


def _format_error_entry(entry: object) -> str:
    match entry:
        case {"message": message, "pointer": pointer}:
            return f"{message} [json-pointer:{pointer}]"
    return str(entry).removeprefix("[ERROR] ")
