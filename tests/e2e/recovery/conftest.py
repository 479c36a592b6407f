import asyncio
import shutil
from pathlib import Path

import pytest
from sqlalchemy import text

from sidethread.settings import Settings
from sidethread.storage import open_engine
from tests.support.forked_process import ForkedProcess
from tests.support.harness import WorkspaceClient

# For tests that wait for a takeover. The others keep the default, which a loaded machine cannot exceed.
SHORT_LEASE_SECONDS = 2
_SELECT_PENDING_WORK = (
    "SELECT 1 FROM inbound_events WHERE pending_payload IS NOT NULL UNION ALL SELECT 1 FROM outbox_events "
    "UNION ALL SELECT 1 FROM threads WHERE is_ready OR worker_id IS NOT NULL"
)


class ProcessHarness(WorkspaceClient):
    """A workspace, and real processes that serve `agent.py` to it from one directory."""

    def __init__(self, slack, directory):
        super().__init__(slack)
        self.directory = directory
        self.settings = {**self.slack_settings, "data_dir": directory / "data"}
        self.processes = []
        self.timeout = 40  # for each condition
        shutil.copy(Path(__file__).with_name("agent.py"), directory)
        (directory / "call_log").touch()

    def create_process(self, role, **settings):
        self.processes.append(ForkedProcess(self.directory, role, **self.settings | settings))
        return self.processes[-1]

    async def start(self, *roles, **settings):
        started = await asyncio.gather(*(self.create_process(role, **settings).start() for role in roles))
        return started if len(roles) > 1 else started[0]

    async def start_task(self, plan, to="helper"):
        """A new conversation, and the one task that it starts."""
        conversation = await self.start_conversation(f"start {to}: {plan}")
        return conversation, await self.wait_for_task(plan)

    async def decide_request(self, conversation, label, asked="asks to run"):
        request = await conversation.wait_for_reply(asked, timeout=40)
        await self.slack.click_button(self.ann, request, label)
        return request

    def list_step_pids(self, name):
        """The id of the process, for each time that a step of this name began."""
        lines = map(str.split, (self.directory / "call_log").read_text().splitlines())
        return [int(pid) for step, pid in lines if step == name]

    def count_step_runs(self, *names):
        return [len(self.list_step_pids(name)) for name in names]

    async def wait_for_step(self, name, occurrence=1):
        """The process in which a step began for the given `occurrence`."""
        [pid] = await self.wait_until(
            lambda: self.list_step_pids(name)[occurrence - 1 : occurrence], f"step {name}, time {occurrence}"
        )
        return next((each for each in self.processes if each.process.pid == pid), None)

    def release_steps(self, *names):
        for name in names:
            (self.directory / f"{name}.released").touch()

    async def execute_sql(self, statement):
        def execute():
            with open_engine(Settings(**self.settings)).begin() as connection:
                result = connection.execute(text(statement))
                return result.all() if result.returns_rows else None

        return await asyncio.to_thread(execute)

    async def wait_until_idle(self):
        """Wait until nothing is running, ready or undelivered. Only then does "once" mean anything."""
        await self.wait_for_no_rows(_SELECT_PENDING_WORK)

    async def wait_for_no_rows(self, query):
        async def is_empty():
            return not await self.execute_sql(query)

        await self.wait_until(is_empty, f"no rows from {query}")

    async def wait_until(self, condition, description=""):
        return await self.slack.wait_until(condition, timeout=self.timeout, description=description)


@pytest.fixture
async def deployment(slack, tmp_path):
    """On the default set-up."""
    running = ProcessHarness(slack, tmp_path)
    yield running
    for process in running.processes:
        await process.kill()
        print(process.output)  # shown if the test failed
    lines = [line for process in running.processes for line in process.output.splitlines()]
    error_lines = [line for line in lines if "Traceback" in line or " ERROR " in line]
    # Slack's SDK logs this if it reconnects while a test has the fake Slack down.
    assert [line for line in error_lines if "apps.connections.open, status: 503" not in line] == []


@pytest.fixture
def scaled_deployment(postgres, postgres_template_url, redis, deployment):
    """On Redis and a migrated Postgres database."""
    database_url = postgres.create_database(postgres_template_url)
    deployment.settings |= {"database_url": database_url, "redis_url": redis.url}
    return deployment
