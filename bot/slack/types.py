"""Values that identify things in Slack."""

from dataclasses import dataclass
from typing import Any, NamedTuple

type Json = dict[str, Any]

MAX_SESSION_TITLE_LENGTH = 80
METADATA_TYPE = "sidethread_post"  # the `event_type` in the metadata of each post


class MessageRef(NamedTuple):
    """A message. As a destination it means the message's thread or, with no `ts`, the channel's top level."""

    channel_id: str
    ts: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class BotIdentity:
    user_id: str
    bot_id: str
    team_id: str
    enterprise_id: str | None
    workspace_url: str
    is_org_install: bool = False  # then `team_id` is not a workspace

    def build_thread_url(self, root: MessageRef) -> str:
        """Return a link that opens the thread of `root`."""
        return f"{self.build_permalink(root, root.ts)}?thread_ts={root.ts}&cid={root.channel_id}"

    def build_permalink(self, root: MessageRef, ts: str) -> str:
        """Return the link to message `ts` in the thread of `root`, in chat.getPermalink's format."""
        url = f"{self.workspace_url}archives/{root.channel_id}/p{ts.replace('.', '')}"
        return url if ts == root.ts else f"{url}?thread_ts={root.ts}&cid={root.channel_id}"


def is_direct_message(channel_id: str) -> bool:
    return channel_id.startswith("D")
