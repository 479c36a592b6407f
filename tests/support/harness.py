"""Clients for a fake Slack workspace with two users, and the real bot running against it in this process."""

import asyncio
import re

from sqlalchemy import select, text

from agents import define_deep_agent
from agents.db.schema import checkpoints
from agents.testing import ScriptedModel
from bot.delays import Delays
from sidethread.service import run_service
from sidethread.settings import Settings

_PENDING_EVENTS_SQL = (
    "SELECT 1 FROM inbound_events WHERE pending_payload IS NOT NULL UNION ALL SELECT 1 FROM trigger_events"
)
_PENDING_OUTBOX_SQL = "SELECT 1 FROM outbox_events"
_ACTIVE_THREADS_SQL = "SELECT 1 FROM threads WHERE is_ready OR worker_id IS NOT NULL"
# Only the intervals between edits are shortened: the other delays decide the order of events.
_SHORT_DELAYS = Delays(
    between_message_edits=0.05,
    between_progress_edits=0.05,
    between_card_progress_edits=0.1,
    between_home_updates=0.1,
)


class RecordingModel(ScriptedModel):
    """A scripted model that records its prompts."""

    prompts: list

    def __init__(self, script, **fields):
        def record_prompt(prompt):
            self.prompts.append(prompt)
            return script(prompt)

        super().__init__(record_prompt, prompts=[], **fields)

    @property
    def history(self):
        """The text of all messages in the latest prompt."""
        return "\n".join(message.text for message in self.prompts[-1].messages)


class ThreadClient:
    """Sends and awaits messages in one Slack thread, as `user` by default."""

    def __init__(self, slack, root, user):
        self.slack, self.root, self.user = slack, root, user
        self.channel, self.ts = root.channel, root.ts

    @property
    def id(self):
        """The task id, if the root message is a task card."""
        return re.search(r"`(\w{6})`", self.root.content)[1]

    @property
    def posts(self):
        """The bot's replies, without the live summary of tasks."""
        bot_messages = [
            m for m in self.slack.list_messages(self.channel, self.ts) if m.user == self.slack.bot_user_id
        ]
        return [message for message in bot_messages if not message.text.startswith("Tasks:")]

    @property
    def texts(self):
        return [message.content for message in self.posts]

    @property
    def summary(self):
        return next(
            (m for m in self.slack.list_messages(self.channel, self.ts) if m.text.startswith("Tasks:")), None
        )

    def count_replies(self, text):
        return sum(text in content for content in self.texts)

    async def send_message(self, text, user=None, mention=False, **options):
        text = f"<@{self.slack.bot_user_id}> {text}" if mention else text
        return await self.slack.post_message(user or self.user, self.channel, text, thread=self.ts, **options)

    async def wait_for_reply(self, text, occurrence=1, timeout=20):
        """Return reply number `occurrence` of the bot's finished replies that contain `text`."""

        def find_message():
            matching = [
                message for message in self.posts if text in message.content and not message.streaming
            ]
            return matching[occurrence - 1] if len(matching) >= occurrence else None

        return await self.slack.wait_until(find_message, timeout)

    async def wait_for_card_text(self, text, timeout=20):
        """Wait until the task card contains `text`."""
        await self.slack.wait_until(lambda: text in self.root.content, timeout)


class WorkspaceClient:
    def __init__(self, slack):
        self.slack = slack
        self.ann, self.bob = slack.add_user("Ann"), slack.add_user("Bob")
        self.channel = slack.add_channel("general")

    @property
    def slack_settings(self):
        slack = self.slack
        return {
            "slack_bot_token": slack.bot_token,
            "slack_app_token": slack.app_token,
            "slack_api_url": slack.api_url,
        }

    async def start_conversation(self, text, user=None, channel=None, **options):
        """Post `text` as a top-level message, with a mention unless `channel` is a DM."""
        user, channel = user or self.ann, channel or self.channel
        text = text if channel.startswith("D") else f"<@{self.slack.bot_user_id}> {text}"
        return ThreadClient(self.slack, await self.slack.post_message(user, channel, text, **options), user)

    def list_task_cards(self, channel=None):
        return [m for m in self.slack.list_messages(channel or self.channel) if m.text.startswith("Task ")]

    async def wait_for_task(self, text="", channel=None, user=None, timeout=20):
        """Return the thread of the first task whose card contains `text`."""
        card = await self.slack.wait_until(
            lambda: next((m for m in self.list_task_cards(channel) if text in m.content), None), timeout
        )
        return ThreadClient(self.slack, card, user or self.ann)

    async def wait_for_ephemeral(self, user, text):
        def find_message():
            return next((m for m in self.slack.ephemerals if m.recipient == user and text in m.content), None)

        return await self.slack.wait_until(find_message)


class InProcessHarness(WorkspaceClient):
    def __init__(self, slack, project_directory, storage_settings):
        super().__init__(slack)
        self.project_directory = project_directory
        self.storage_settings = storage_settings
        self.delays = _SHORT_DELAYS  # a test of rate limits sets DEFAULT_DELAYS before it starts the bot
        self._service_task = None

    def build_settings(self, **overrides):
        return Settings(
            **{
                **self.slack_settings,
                "data_dir": self.project_directory / "data",
                **self.storage_settings,
                **overrides,
            }
        )

    async def start(self, script=None, *, settings=None, **definition):
        """Start the bot. Without `script` or `definition`, load agent.py from `project_directory`."""
        if script:
            definition["model"] = self.model = (
                script if isinstance(script, ScriptedModel) else RecordingModel(script)
            )
        self.agent = define_deep_agent(**definition) if definition else None
        await self.start_service(**settings or {})

    async def start_service(self, **settings):
        ready, self._stop_event = asyncio.get_running_loop().create_future(), asyncio.Event()
        self._service_task = asyncio.create_task(
            self._serve(self.build_settings(**{"shutdown_seconds": 0, **settings}), ready)
        )
        await asyncio.wait([ready, self._service_task], return_when=asyncio.FIRST_COMPLETED)
        if self._service_task.done():
            await self.stop()
        self.database = ready.result()
        if settings.get("slack_app_token", True):
            await self.slack.wait_for_connections()

    async def _serve(self, settings, ready):
        async with run_service(
            settings, "run", self.project_directory, self.agent, delays=self.delays
        ) as database:
            ready.set_result(database)
            await self._stop_event.wait()

    async def stop(self):
        service_task, self._service_task = self._service_task, None
        if service_task:
            self._stop_event.set()
            await service_task

    async def restart(self, **settings):
        await self.stop()
        await self.start_service(**settings)

    async def wait_until_idle(self, timeout=20):
        """Wait until no event, run or post is pending. Call this before asserting that nothing happened."""
        await self._wait_until_empty(
            _PENDING_EVENTS_SQL, _PENDING_OUTBOX_SQL, _ACTIVE_THREADS_SQL, timeout=timeout
        )

    async def wait_until_delivered(self):
        await self._wait_until_empty(_PENDING_EVENTS_SQL, _PENDING_OUTBOX_SQL)

    async def wait_until_ingested(self):
        """Wait until every acknowledged message is in its inbox."""
        await self._wait_until_empty(_PENDING_EVENTS_SQL)

    async def wait_for_checkpoint(self, substring):
        """Wait until a checkpoint contains `substring`."""
        await self.wait_until(
            lambda transaction: any(
                substring.encode() in row.data for row in transaction.fetch_all(select(checkpoints))
            )
        )

    async def _wait_until_empty(self, *queries, timeout=20):
        await self.wait_until(
            lambda transaction: not transaction.fetch_all(text(" UNION ALL ".join(queries))), timeout
        )

    async def wait_until(self, query, timeout=20):
        async with asyncio.timeout(timeout):
            while not (result := await self.database.read(query)):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        return result
