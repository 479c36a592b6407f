"""Calls `assistant.search.context`. Slack forbids storing what it returns."""

from agents.api import UserFacingError
from bot.reader.access import ChannelAccess
from bot.slack.client import SlackClient
from bot.slack.errors import RATE_LIMITED, SlackCallError
from bot.slack.types import Json

MAX_HIT_COUNT = 20  # also Slack's maximum page size
_MAX_PAGE_COUNT = 3  # each counts against a user's 10 calls a minute
_NO_TOKEN_REASON = "Slack allows it only soon after the person mentions you or sends you a direct message"
_REASON_BY_ERROR_CODE = {
    "invalid_action_token": _NO_TOKEN_REASON,
    "missing_scope": "the Slack app lacks the scope search:read.public, which its operator can add",
    "feature_not_enabled": "Slack has not enabled it for this workspace",
    "assistant_search_context_disabled": "Slack has switched it off",
    "query_too_long": "the question is too long",
    RATE_LIMITED: "Slack's limit on searches has been reached",
}


async def fetch_readable_results(
    client: SlackClient, access: ChannelAccess, action_token: str | None, query: str
) -> list[Json]:
    """Slack searches all that the requester can see, so this drops what the access rule forbids."""
    if action_token is None:
        raise _build_error(_NO_TOKEN_REASON)
    results: list[Json] = []
    cursor = None
    for _ in range(_MAX_PAGE_COUNT):
        try:
            # No retry: the rate limit can be a daily one.
            page = await client.call_once(
                "assistant.search.context",
                query=query,
                action_token=action_token,
                include_context_messages="true",
                limit=MAX_HIT_COUNT,
                cursor=cursor,
            )
        except SlackCallError as error:
            if results:
                break
            raise _build_error(
                _REASON_BY_ERROR_CODE.get(error.code, f"Slack answered {error.code}")
            ) from None
        found = page["results"].get("messages", [])
        results += [result for result in found if await access.can_read(result["channel_id"])]
        cursor = page.get("response_metadata", {}).get("next_cursor")
        if not cursor or len(results) >= MAX_HIT_COUNT // 2:
            break
    return results[:MAX_HIT_COUNT]


def list_result_messages(result: Json) -> list[Json]:
    """Return the match, and then the messages around it, in the format of `conversations.history`."""
    context = result.get("context_messages") or {}
    return [
        {"user": result.get("author_user_id", ""), "ts": result["message_ts"], "text": result["content"]},
        *(
            {"user": message.get("user_id", ""), "ts": message["ts"], "text": message.get("text", "")}
            for message in [*context.get("before", ()), *context.get("after", ())]
        ),
    ]


def _build_error(reason: str) -> UserFacingError:
    return UserFacingError(f"Search is unavailable: {reason}. Use read_channel on the likely channels.")
