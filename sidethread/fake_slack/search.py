"""`assistant.search.context` for a bot token, on a plan with keyword search only."""

import re

from sidethread.fake_slack.conversations import paginate_items
from sidethread.fake_slack.entities import ApiArguments, FakeApiError, Message
from sidethread.fake_slack.message_text import Json
from sidethread.fake_slack.workspace import Workspace

MAX_PAGE_SIZE = 20
MAX_QUERY_LENGTH = 1000  # Slack has a limit, and does not document it
_MIN_KEYWORD_LENGTH = 3


class SearchApi:
    def __init__(self, slack: Workspace) -> None:
        self.slack = slack

    def search_context(self, args: ApiArguments) -> Json:
        """Search every public channel, joined or not. From a Slack Connect channel, search only that."""
        slack = self.slack
        slack.require_scope("search:read.public")
        origin = slack.action_tokens.get(args.get("action_token", ""))
        if origin is None:
            raise FakeApiError("invalid_action_token")
        if slack.users[origin.user].guest:
            raise FakeApiError("restricted_action")
        _validate_arguments(args)
        origin_channel = slack.channels[origin.channel]
        channels = [origin_channel] if slack.is_shared(origin_channel) else slack.channels.values()
        keywords = _extract_keywords(args["query"])
        scores = {
            message: len(keywords & _extract_keywords(message.content))
            for channel in channels
            if channel.kind == "channel"
            for message in channel.by_ts.values()
            if not message.deleted and (args.get_bool("include_bots") or not slack.users[message.user].bot_id)
        }
        matches = sorted(filter(scores.__getitem__, scores), key=scores.__getitem__, reverse=True)
        page, pagination = paginate_items(matches, args, MAX_PAGE_SIZE)
        include_context = args.get_bool("include_context_messages")
        return {
            "results": {"messages": [self._serialize_match(m, include_context) for m in page]}
        } | pagination

    def _serialize_match(self, message: Message, include_context: bool) -> Json:
        query = f"?thread_ts={message.thread_ts}&cid={message.channel}" if message.thread_ts else ""
        body: Json = {
            "author_user_id": message.user,
            "channel_id": message.channel,
            "message_ts": message.ts,
            "content": message.text,
            "permalink": f"{self.slack.url}/archives/{message.channel}/p{message.ts.replace('.', '')}{query}",
        }
        if include_context:
            siblings = self.slack.list_messages(message.channel, message.thread_ts)
            index = siblings.index(message)
            neighbours = {"before": siblings[:index][-1:], "after": siblings[index + 1 : index + 2]}
            body["context_messages"] = {
                side: [{"text": other.text, "user_id": other.user, "ts": other.ts} for other in messages]
                for side, messages in neighbours.items()
            }
        return body


def _validate_arguments(args: ApiArguments) -> None:
    if not args.get("query"):
        raise FakeApiError("missing_query", "query is empty")
    if len(args["query"]) > MAX_QUERY_LENGTH:
        raise FakeApiError("query_too_long")
    if args.get_number("limit", MAX_PAGE_SIZE) > MAX_PAGE_SIZE:
        raise FakeApiError("invalid_arguments", f"limit must be at most {MAX_PAGE_SIZE}")


def _extract_keywords(text: str) -> set[str]:
    return {
        word.removesuffix("s")
        for word in re.findall(r"\w+", text.lower())
        if len(word) >= _MIN_KEYWORD_LENGTH
    }
