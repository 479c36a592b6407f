"""The playground's view model: renders one user's view of the workspace, and performs their actions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from html import escape
from typing import Literal

from pydantic import BaseModel

from agents.core.errors import UserFacingError
from bot.slack.types import MessageRef
from sidethread.fake_slack import FakeSlack, Message, View, message_text
from sidethread.fake_slack.entities import Channel
from sidethread.fake_slack.message_text import Json
from sidethread.playground.block_renderer import BlockRenderer, replace_emoji_codes
from sidethread.playground.inspector import Inspector

BOT_NAME = "Sidethread"
SLASH_COMMAND = "/tasks"
DEFAULT_CHANNEL_NAME = "general"
ALERT_COMMAND = "/alert"
ALERT_CHANNEL_NAME = "alerts"
MONITOR_NAME = "Monitor"
_DEFAULT_ALERT = "FIRING: checkout fails for 12% of orders"
_SIGIL_BY_CHANNEL_KIND = {"channel": "#", "group": "🔒"}

type Files = Sequence[tuple[str, bytes]]


@dataclass(frozen=True)
class AgentDescription:
    """Describes the running agent. `prompts` is keyed by `channel`, `conversation` or a subagent's name."""

    title: str
    text: str
    is_demo: bool = False
    prompts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    tour_steps: Sequence[str] = ()


@dataclass(frozen=True)
class ReloadStatus:
    """The result of the latest reload. After an `error`, the previous version keeps running."""

    timestamp: float
    error: str | None = None


class ViewSelection(BaseModel):
    """The user, tab and thread that the page has selected."""

    user: Literal["Ann", "Bob"]
    tab: str  # `dm`, `home` or a channel's name
    thread_ts: str | None = None
    is_inspecting: bool = False


class PlaygroundViewModel:
    def __init__(self, slack: FakeSlack, agent_description: AgentDescription) -> None:
        self.slack = slack
        self.agent_description = agent_description
        self.inspector = Inspector(slack.notify_change)
        self._reload_status: ReloadStatus | None = None
        self._user_ids = {name: slack.add_user(name) for name in ("Ann", "Bob")}
        slack.add_channel(DEFAULT_CHANNEL_NAME)
        self._alert_channel_id = slack.add_channel(ALERT_CHANNEL_NAME)
        self._monitor_id = slack.add_user(MONITOR_NAME, bot=True)
        self._renderer = BlockRenderer(self._get_display_name)
        self._unaddressed_message: Message | None = None  # the latest one sent, if it lacks a mention

    def set_reload_status(self, status: ReloadStatus) -> None:
        self._reload_status = status
        self.slack.notify_change()

    # Rendering

    async def render_view(self, selection: ViewSelection) -> Json:
        slack = self.slack
        user_id = self._user_ids[selection.user]
        tabs = self._render_tabs(user_id)
        if all(tab["id"] != selection.tab for tab in tabs):
            redirect = {"tab": DEFAULT_CHANNEL_NAME, "thread_ts": None}
            return {"selection": selection.model_dump(), "redirect": redirect}
        home = slack.homes.get(user_id) if selection.tab == "home" else None
        modal = slack.modals.get(user_id)
        root = slack.channels[self._get_channel_id(selection)].by_ts.get(selection.thread_ts or "")
        steps = None
        if root and selection.is_inspecting:
            steps = await self.inspector.render_steps(MessageRef(root.channel, root.ts))
        return {
            "selection": selection.model_dump(),
            "steps": steps,
            "agent": asdict(self.agent_description),
            "reload": self._reload_status and asdict(self._reload_status),
            "tabs": tabs,
            "permalink_prefix": f"{slack.url}/archives/",
            "home_html": self._renderer.render_blocks(home.blocks) if home else "",
            "messages": [
                self._render_message(message, include_reply_count=True)
                for message in self._list_messages(selection, None)
            ],
            "thread": root and self._render_thread(selection, root),
            "modal": modal and self._render_modal(modal),
        }

    def _render_tabs(self, user_id: str) -> list[Json]:
        channel_tabs = [
            {"id": name, "title": f"{_SIGIL_BY_CHANNEL_KIND[channel.kind]} {name}", "channel_id": channel.id}
            for name, channel in self._get_channels_by_name(user_id).items()
        ]
        return [
            *channel_tabs,
            {"id": "dm", "title": "Direct message", "channel_id": self.slack.open_dm(user_id)},
            {"id": "home", "title": "App Home"},
        ]

    def _render_thread(self, selection: ViewSelection, root: Message) -> Json:
        task_match = root.user == self.slack.bot_user_id and re.match(r"Task \w+ \((.+)\)", root.text)
        return {
            "title": f"Task thread · {task_match[1]}" if task_match else "Thread",
            "kind": task_match[1] if task_match else "conversation",
            "is_processing": self.slack.statuses.get((root.channel, root.ts)) == "processing",
            "messages": [
                self._render_message(message) for message in [root, *self._list_messages(selection, root.ts)]
            ],
        }

    def _list_messages(self, selection: ViewSelection, thread_ts: str | None) -> list[Message]:
        ephemeral_key = (self._user_ids[selection.user], self._get_channel_id(selection), thread_ts)
        ephemerals = [
            message
            for message in self.slack.ephemerals
            if (message.recipient, message.channel, message.thread_ts) == ephemeral_key
        ]
        return sorted(
            [*self.slack.list_messages(self._get_channel_id(selection), thread_ts), *ephemerals],
            key=lambda message: message.ts,
        )

    def _render_message(self, message: Message, *, include_reply_count: bool = False) -> Json:
        blocks = message.blocks
        if not blocks and message.text:
            blocks = [{"type": "section", "text": {"type": "mrkdwn", "text": message.text}}]
        reply_count = len(self.slack.list_messages(message.channel, message)) if include_reply_count else 0
        return {
            "ts": message.ts,
            "author": self._get_display_name(message.user),
            "html": self._renderer.render_blocks(blocks),
            "files": [{"id": file.id, "name": file.name} for file in message.files],
            "reactions": [replace_emoji_codes(f":{name}:") for name in message.reactions],
            "needs_mention": message is self._unaddressed_message,
            "is_ephemeral": message.recipient is not None,
            "is_streaming": message.streaming,
            "reply_count": reply_count if include_reply_count and message.recipient is None else None,
        }

    def _render_modal(self, modal: View) -> Json:
        labels = {part: modal.raw.get(part, {}).get("text") for part in ("title", "submit", "close")}
        return {"id": modal.raw["id"], "html": self._renderer.render_blocks(modal.blocks), **labels}

    def _get_display_name(self, slack_id: str) -> str:
        if slack_id == self.slack.bot_user_id:
            return BOT_NAME
        entity = self.slack.users.get(slack_id) or self.slack.channels.get(slack_id)
        return entity.name if entity else slack_id

    def _get_channels_by_name(self, user_id: str) -> dict[str, Channel]:
        """Return the public and private channels that `user_id` is a member of."""
        return {
            channel.name: channel
            for channel in self.slack.channels.values()
            if channel.kind in _SIGIL_BY_CHANNEL_KIND and self.slack.is_member(user_id, channel)
        }

    def _get_channel_id(self, selection: ViewSelection) -> str:
        user_id = self._user_ids[selection.user]
        if selection.tab in ("dm", "home"):
            return self.slack.open_dm(user_id)
        if channel := self._get_channels_by_name(user_id).get(selection.tab):
            return channel.id
        raise UserFacingError(f"{selection.user} is not in #{selection.tab}.")

    # Actions

    async def send_message(self, selection: ViewSelection, input_text: str, files: Files) -> Json:
        """Return the changes to the page's selection."""
        user, channel = self._user_ids[selection.user], self._get_channel_id(selection)
        text = self._encode_text(user, input_text)
        if command := re.fullmatch(r"(/\w+)(?:\s+(.*))?", text, re.DOTALL):
            if command[1].lower() == ALERT_COMMAND:
                alert = await self.slack.post_message(
                    self._monitor_id, self._alert_channel_id, command[2] or _DEFAULT_ALERT
                )
                return {"tab": ALERT_CHANNEL_NAME, "thread_ts": alert.ts}
            if command[1].lower() != SLASH_COMMAND:
                raise UserFacingError(f"{command[1]} is not a command here. Try {SLASH_COMMAND}.")
            if selection.thread_ts:
                raise UserFacingError("Slack allows no slash commands in a thread. Type it in the channel.")
            await self.slack.run_slash_command(user, channel, SLASH_COMMAND, command[2] or "")
            return {}
        if not text and not files:
            raise UserFacingError("There is nothing to send.")
        if selection.thread_ts:
            self._get_message(selection, selection.thread_ts)
        return await self._post_message(selection, text, selection.thread_ts, files)

    async def resend_with_mention(self, selection: ViewSelection, ts: str) -> Json:
        message = self._get_message(selection, ts)
        text = f"<@{self.slack.bot_user_id}> {message.text}"
        files = [(file.name, file.content) for file in message.files]
        return await self._post_message(selection, text, message.thread_ts, files)

    def _encode_text(self, user_id: str, input_text: str) -> str:
        """Convert `input_text` to Slack's wire format, in which `@name` and `#name` are ids."""
        ids_by_name = {f"@{user.name.lower()}": user.id for user in self.slack.users.values()}
        ids_by_name |= {f"#{name}": item.id for name, item in self._get_channels_by_name(user_id).items()}

        def encode_name(match: re.Match[str]) -> str:
            slack_id = ids_by_name.get(match[0].lower())
            return f"<{match[0][0]}{slack_id}>" if slack_id else match[0]

        return re.sub(r"(?<![\w/])[@#]\w+(?:-\w+)*", encode_name, escape(input_text.strip(), quote=False))

    async def _post_message(
        self, selection: ViewSelection, text: str, thread_ts: str | None, files: Files
    ) -> Json:
        slack, user, channel = self.slack, self._user_ids[selection.user], self._get_channel_id(selection)
        message = await slack.post_message(user, channel, text, thread_ts, files, wait=False)
        root = self._get_message(selection, thread_ts or message.ts)
        involves_bot = selection.tab == "dm" or any(
            slack.bot_user_id == item.user or f"<@{slack.bot_user_id}>" in item.text
            for item in [root, *slack.list_messages(channel, root)]
        )
        self._unaddressed_message = None if involves_bot else message
        slack.notify_change()
        return {"thread_ts": message.ts} if involves_bot and not thread_ts else {}

    async def click_button(
        self, selection: ViewSelection, ts: str | None, action_id: str, value: str
    ) -> None:
        """Click a button in the message `ts`, or on the Home tab if `ts` is None."""
        user = self._user_ids[selection.user]
        target = self._get_message(selection, ts) if ts else self.slack.homes.get(user)
        labels: list[str] = []
        for label, _, button in message_text.list_buttons(target.blocks if target else None):
            if target and (button["action_id"], button.get("value", "")) == (action_id, value):
                return await self.slack.click_button(user, target, label, nth=labels.count(label))
            labels.append(label)
        raise UserFacingError("That button is no longer there.")

    async def submit_modal(self, selection: ViewSelection, values: dict[str, str]) -> Json:
        if self._user_ids[selection.user] not in self.slack.modals:
            raise UserFacingError("That form is no longer open.")
        return {"errors": await self.slack.submit_modal(self._user_ids[selection.user], values)}

    def close_modal(self, selection: ViewSelection) -> None:
        self.slack.modals.pop(self._user_ids[selection.user], None)
        self.slack.notify_change()

    async def open_home(self, selection: ViewSelection) -> None:
        await self.slack.open_home(self._user_ids[selection.user])

    async def stop_agent(self, selection: ViewSelection) -> None:
        root = self._get_message(selection, selection.thread_ts or "")
        if self.slack.statuses.get((root.channel, root.ts)) == "processing":
            await self.slack.click_stop_button(self._user_ids[selection.user], root.channel, root)

    def _get_message(self, selection: ViewSelection, ts: str) -> Message:
        if message := self.slack.channels[self._get_channel_id(selection)].by_ts.get(ts):
            return message
        for message in self.slack.ephemerals:
            if (message.recipient, message.ts) == (self._user_ids[selection.user], ts):
                return message
        raise UserFacingError("That message is no longer there.")
