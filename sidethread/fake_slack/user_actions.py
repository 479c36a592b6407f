"""Simulated user actions: messages, button clicks, slash commands and modal submissions."""

import asyncio
import html
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from sidethread.fake_slack import message_text, serializers
from sidethread.fake_slack.chat import ChatApi
from sidethread.fake_slack.entities import ApiArguments, FakeApiError, File, Message, View, get_ts
from sidethread.fake_slack.event_transport import EventTransport
from sidethread.fake_slack.files import FilesApi
from sidethread.fake_slack.message_events import AckTasks, MessageEventEmitter
from sidethread.fake_slack.message_text import Blocks, Json
from sidethread.fake_slack.rich_text import build_rich_text
from sidethread.fake_slack.streams import StreamsApi
from sidethread.fake_slack.views import Interaction, ViewsApi
from sidethread.fake_slack.workspace import Workspace

ACK_WAIT_TIMEOUT_SECONDS = 10


class UserActions(Workspace):
    """Each action waits for the app's ack, and raises `AssertionError` on timeout."""

    def __init__(self, retry_delays: Sequence[float], ack_timeout: float) -> None:
        super().__init__()
        self._transport = EventTransport(self, retry_delays, ack_timeout)
        self._emitter = MessageEventEmitter(self, self._transport)
        self._chat = ChatApi(self, self._emitter)
        self._streams = StreamsApi(self._chat)
        self._files_api = FilesApi(self._chat)
        self._views = ViewsApi(self._chat)

    async def post_message(
        self,
        user: str,
        channel: str,
        text: str,
        thread: Message | str | None = None,
        files: Iterable[File | tuple[str, bytes]] = (),
        broadcast: bool = False,
        blocks: Blocks = None,
        attachments: Blocks = None,
        wait: bool = True,
        deliver: bool = True,
        via_app: bool = False,
    ) -> Message:
        """Post `text` in wire format, where `<@U…>` is a mention. `deliver=False` drops its events."""
        if user not in self.users or channel not in self.channels:
            raise ValueError(f"Expected a user's id and a channel's id, not {user!r} and {channel!r}")
        message = Message(channel, self.generate_ts(), user, text, via_app=via_app)
        if thread is not None:
            parent = self.channels[channel].by_ts.get(get_ts(thread))
            if parent is None:
                raise ValueError(f"{channel} has no message {get_ts(thread)} to reply to")
            message.thread_ts, message.broadcast = parent.thread_ts or parent.ts, broadcast
        message.blocks = build_rich_text(text) if blocks is None else list(blocks)
        message.attachments = list(attachments or ())
        message.files = [
            file
            if isinstance(file, File)
            else self._files_api.create_file(user, *file, is_external=self.external_files)
            for file in files
        ]
        self.files.update((file.id, file) for file in message.files)
        await self._wait_for_acks(self._emitter.add_message(message, deliver), wait)
        return message

    def create_clip(self, user: str, transcript_cues: list[str], pending_poll_count: int = 0) -> File:
        """Return a voice clip, for the `files` of `post_message`."""
        clip = self._files_api.create_file(user, "audio_message.m4a", b"\0\0\0\x18ftypM4A ")
        clip.transcript_cues, clip.pending_poll_count = transcript_cues, pending_poll_count
        return clip

    def create_canvas(self, user: str, title: str, markdown: str) -> File:
        """Return a canvas, for the `files` of `post_message`."""
        canvas = self._files_api.create_file(user, title, f"<p>{html.escape(markdown)}</p>".encode())
        canvas.canvas_markdown = markdown
        return canvas

    def build_forward(self, message: Message) -> Json:
        """Return a forward of `message`, for the `attachments` of `post_message`."""
        return serializers.serialize_forward(self, message)

    def restore_message(self, message: Message) -> None:
        """Add a message that was posted earlier, with its own `ts`, and send no event."""
        self._emitter.add_message(message, deliver=False)

    async def redeliver_events(self, message: Message, wait: bool = True) -> None:
        """Send the original events of `message` again, marked as a retry."""
        await self._wait_for_acks(self._emitter.redeliver_events(message), wait)

    async def edit_message(self, message: Message, text: str, wait: bool = True) -> None:
        await self._wait_for_acks(self._emitter.edit_message(message, text, build_rich_text(text)), wait)

    async def unfurl_link(self, message: Message, url: str, title: str) -> None:
        await self._wait_for_acks(self._emitter.attach_unfurl(message, {"from_url": url, "title": title}))

    async def delete_message(self, message: Message, wait: bool = True) -> None:
        await self._wait_for_acks(self._emitter.delete_message(message), wait)

    async def add_reaction(self, user: str, message: Message, emoji: str) -> None:
        item = {"type": "message", "channel": message.channel, "ts": message.ts}
        event = {"type": "reaction_added", "user": user, "reaction": emoji, "item_user": message.user}
        if "reactions:read" in self.scopes and self.channels[message.channel].has_bot:
            await self._wait_for_acks(self._emitter.emit_event(event | {"item": item}))

    async def run_shortcut(self, user: str, message: Message, callback_id: str) -> None:
        """Choose a message shortcut. Slack offers it also where the bot is not a member."""
        interaction = self._views.begin_interaction(user, message.channel)
        fields = {
            "callback_id": callback_id,
            "channel": {"id": message.channel, "name": self.channels[message.channel].name},
            "message": serializers.serialize_message(self, message),
            "message_ts": message.ts,
            "response_url": self._build_response_url(interaction),
        }
        await self._send_interaction("message_action", interaction, fields)

    async def share_channel(self, channel: str, deliver: bool = True) -> None:
        """Share `channel` through Slack Connect. `deliver=False` drops the event."""
        self.channels[channel].is_connected = True
        if deliver:
            event = {"type": "channel_shared", "channel": channel, "connected_team_id": "T0EXTERNAL"}
            await self._wait_for_acks(self._emitter.emit_event(event))

    def unshare_channel(self, channel: str) -> None:
        self.channels[channel].is_connected = False

    async def click_button(
        self, user: str, target: Message | View, label: str, nth: int = 0, blocks: Blocks = None
    ) -> None:
        """Click the button `label`, accepting any confirmation. `blocks` is a stale copy to click in."""
        buttons = message_text.list_buttons(target.blocks if blocks is None else blocks)
        matches = [(block, button) for text, block, button in buttons if text == label]
        if nth >= len(matches):
            raise AssertionError(
                f"No button {label!r} at index {nth} among {[text for text, _, _ in buttons]}"
            )
        block, button = matches[nth]
        action = {
            "action_id": "auto",
            "block_id": block.get("block_id", "auto"),
            "action_ts": self.generate_ts(),
        }
        context_fields: Json
        if isinstance(target, View):
            interaction = self._views.begin_interaction(user)
            context_fields = {"container": {"type": "view", "view_id": target.raw["id"]}, "view": target.raw}
        else:
            interaction = self._views.begin_interaction(user, target.channel, target)
            context_fields = self._build_message_context(target, blocks)
            context_fields["response_url"] = self._build_response_url(interaction)
        await self._send_interaction(
            "block_actions", interaction, {**context_fields, "actions": [action | button]}
        )

    def _build_message_context(self, message: Message, stale_blocks: Blocks) -> Json:
        container = {
            "type": "message",
            "channel_id": message.channel,
            "message_ts": message.ts,
            "is_ephemeral": message.recipient is not None,
        }
        body = serializers.serialize_message(self, message) | serializers.omit_empty(blocks=stale_blocks)
        return {
            "container": container | serializers.omit_empty(thread_ts=body.get("thread_ts")),
            "channel": {"id": message.channel, "name": self.channels[message.channel].name},
        } | serializers.omit_empty(message=not message.recipient and body)

    async def run_slash_command(self, user: str, channel: str, command: str, text: str = "") -> Message:
        """Run a slash command and return its first response, from the ack or the response URL."""
        if "commands" not in self.scopes or user in self.external_user_ids:
            raise AssertionError(f"{command} requires the commands scope and a member of this workspace")
        self.require_scope("commands")
        interaction = self._views.begin_interaction(user, channel)
        payload = {
            "command": command,
            "text": text,
            "team_id": self.team_id,
            "api_app_id": self.app_id,
            "channel_id": channel,
            "channel_name": self.channels[channel].name,
            "user_id": user,
            "user_name": self.users[user].name.lower(),
            "is_enterprise_install": str(self.is_org_install).lower(),
            "trigger_id": interaction.id,
            "response_url": self._build_response_url(interaction),
        }
        response = await self._transport.send_once("slash_commands", payload)
        if any(response.get(part) for part in ("text", "blocks", "markdown_text")):
            with self._report_invalid_response(command):
                self._views.apply_response(interaction, ApiArguments(response))
        await self.wait_until(lambda: interaction.responses, description=f"a response to {command}")
        return interaction.responses[0]

    async def submit_modal(self, user: str, values: dict[str, str]) -> dict[str, str]:
        """Submit the open modal with `values` by block id. Return the validation errors by block id."""
        view = await self.wait_until(lambda: self.modals.get(user), description="a modal to open")
        inputs = {block.get("block_id", "auto"): block for block in view.blocks if block["type"] == "input"}
        if unknown_block_ids := values.keys() - inputs.keys():
            raise AssertionError(f"No input {sorted(unknown_block_ids)} among {list(inputs)}")
        state, errors = {}, {}
        for block_id, block in inputs.items():
            element = block["element"]
            value = values.get(block_id, element.get("initial_value", ""))
            state[block_id] = {
                element.get("action_id", "auto"): {"type": element["type"], "value": value or None}
            }
            if error := _validate_input(block, value):
                errors[block_id] = error
        if errors:
            return errors
        submission = {"view": view.raw | {"state": {"values": state}}, "response_urls": []}
        response = await self._send_interaction(
            "view_submission", self._views.begin_interaction(user), submission
        )
        match response.get("response_action"):
            case "errors":
                errors = response["errors"]
                if unknown_block_ids := errors.keys() - inputs.keys():
                    self.violations.append(
                        f"view_submission: errors name no input block: {sorted(unknown_block_ids)}"
                    )
            case "update" | "push" as action:
                with self._report_invalid_response("view_submission"):
                    self._views.show_modal(user, response["view"], view if action == "update" else None)
            case _ if self.modals.get(user) is view:
                del self.modals[user]
        self.notify_change()
        return errors

    async def open_home(self, user: str) -> View:
        """Open the Home tab, and wait until the app publishes a new view."""
        previous_view = self.homes[user].raw if user in self.homes else None
        event = {"type": "app_home_opened", "user": user, "channel": self.open_dm(user), "tab": "home"}
        await self._wait_for_acks(
            self._emitter.emit_event(event | serializers.omit_empty(view=previous_view))
        )
        await self.wait_until(
            lambda: user in self.homes and self.homes[user].raw is not previous_view, description="a Home tab"
        )
        return self.homes[user]

    async def click_stop_button(self, user: str, channel: str, thread: Message | str) -> None:
        """Click Slack's Stop button, which is displayed while the thread's status is `processing`."""
        ts = get_ts(thread)
        await self.wait_until(
            lambda: (
                "agent_session_stopped" in self.events and self.statuses.get((channel, ts)) == "processing"
            ),
            description="the Stop button",
        )
        event = {"type": "agent_session_stopped", "channel": channel, "thread_ts": ts, "user": user}
        await self._wait_for_acks(
            self._emitter.emit_event({**event, "streaming_message_ts": self._streams.end_streams(ts)})
        )

    async def _send_interaction(self, kind: str, interaction: Interaction, fields: Json) -> Json:
        user = self.users[interaction.user]
        payload = {
            "type": kind,
            "user": {"id": user.id, "username": user.name.lower(), "team_id": user.team},
            "team": None if self.is_org_install else {"id": self.team_id, "domain": "fake-slack"},
            "api_app_id": self.app_id,
            "enterprise": self.enterprise_id and {"id": self.enterprise_id},
            "is_enterprise_install": self.is_org_install,
            "trigger_id": interaction.id,
        }
        return await self._transport.send_once("interactive", payload | fields)

    def _build_response_url(self, interaction: Interaction) -> str:
        return f"{self.url}/respond/{interaction.id}"

    @contextmanager
    def _report_invalid_response(self, source: str) -> Iterator[None]:
        try:
            yield
        except FakeApiError as api_error:
            self.record_violation(source, api_error)
            raise AssertionError(
                f"Slack cannot display the response to {source}: {api_error.reason}"
            ) from None

    async def _wait_for_acks(self, acks: AckTasks, wait: bool = True) -> None:
        if wait and acks:
            done, pending = await asyncio.wait(acks, timeout=ACK_WAIT_TIMEOUT_SECONDS)
            if pending or not all(ack.result() for ack in done):
                raise AssertionError(f"The app did not acknowledge an event.\n{self.format_state()}")


def _validate_input(block: Json, value: str) -> str | None:
    """Return the error from Slack's client-side validation, which runs before the app is called."""
    min_length, max_length = block["element"].get("min_length", 0), block["element"].get("max_length", 3000)
    if not value:
        return None if block.get("optional") else "Please complete this required field."
    if min_length <= len(value) <= max_length:
        return None
    return f"Enter between {min_length} and {max_length} characters."
