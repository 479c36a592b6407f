"""Classifies Slack's error codes, and retries the transient ones."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal

from agents.api import call_with_retry

# `verify`: the call may have succeeded. `simplify`: Slack rejected the payload, and may accept plain text.
type RetryStrategy = Literal["wait", "verify", "simplify", "none"]

RATE_LIMITED = "ratelimited"
NO_RESPONSE = "no_response"
# These persist until the operator acts.
OPERATOR_ERROR_CODES = {
    "invalid_auth",
    "not_authed",
    "token_revoked",
    "token_expired",
    "account_inactive",
    "message_limit_exceeded",
}
_TRANSIENT_CODES = {
    RATE_LIMITED,
    "rate_limited",
    "service_unavailable",
    "request_timeout",
    "team_added_to_org",
    "org_login_required",
}
# These concern one message or channel, and can last. Frequent retries would use up the shared rate limit.
_EDIT_DEFERRED_CODES = {"update_failed", "external_channel_migrating"}
_LONG_LASTING_CODES = OPERATOR_ERROR_CODES | _EDIT_DEFERRED_CODES
_UNKNOWN_OUTCOME_CODES = {"internal_error", "fatal_error", NO_RESPONSE}
_INVALID_PAYLOAD_CODES = {
    "block_mismatch",
    "invalid_blocks",
    "invalid_blocks_format",
    "msg_too_long",
    "msg_blocks_too_long",
    "msg_blocks_too_many",
    "no_text",
}

TOKEN_ROTATION_HINT = (
    "The app has token rotation on, so its tokens expire after 12 hours, and the bot does not renew them. "
    "Create a new app from manifest.yml, and leave token rotation off"
)

INITIAL_RETRY_DELAY_SECONDS = 0.25
MAX_RETRY_DELAY_SECONDS = 5
_MAX_LONG_RETRY_DELAY_SECONDS = 30


class SlackCallError(Exception):
    """A Web API call failed with `code`. `retry_strategy` overrides the code's own strategy."""

    def __init__(self, code: str, retry_strategy: RetryStrategy | None = None, *, details: str = "") -> None:
        super().__init__(f"{code} ({details})" if details else code)
        self.code = code
        self.details = details
        self.retry_strategy = retry_strategy or _get_retry_strategy(code)

    @property
    def is_retryable(self) -> bool:
        return self.retry_strategy in ("wait", "verify")


async def retry_slack_call[T](operation: Callable[[], Awaitable[T]]) -> T:
    """Repeat `operation` while it raises a retryable `SlackCallError`.

    A rate limit gets no backoff: `operation` must itself wait for the Retry-After period.
    """
    retry_rate_limits = partial(
        call_with_retry, operation, is_retryable=_is_rate_limit, initial_delay=0, max_delay=0
    )
    retry_outages = partial(
        call_with_retry,
        retry_rate_limits,
        is_retryable=_is_outage,
        initial_delay=INITIAL_RETRY_DELAY_SECONDS,
        max_delay=MAX_RETRY_DELAY_SECONDS,
    )
    return await call_with_retry(
        retry_outages,
        is_retryable=_is_long_lasting,
        initial_delay=INITIAL_RETRY_DELAY_SECONDS,
        max_delay=_MAX_LONG_RETRY_DELAY_SECONDS,
    )


def _is_rate_limit(error: Exception) -> bool:
    return isinstance(error, SlackCallError) and error.code == RATE_LIMITED


def _is_outage(error: Exception) -> bool:
    return isinstance(error, SlackCallError) and error.is_retryable and not _is_long_lasting(error)


def _is_long_lasting(error: Exception) -> bool:
    return isinstance(error, SlackCallError) and error.code in _LONG_LASTING_CODES


def _get_retry_strategy(code: str) -> RetryStrategy:
    if code in _TRANSIENT_CODES or code in _LONG_LASTING_CODES:
        return "wait"
    if code in _UNKNOWN_OUTCOME_CODES:
        return "verify"
    return "simplify" if code in _INVALID_PAYLOAD_CODES else "none"
