"""Starts the fake Slack, the bot and the page."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from agents.db.database import Database
from sidethread.fake_slack import FakeSlack
from sidethread.playground.agent_selection import select_agent, select_demo
from sidethread.playground.reloader import ProjectReloader
from sidethread.playground.sample_channels import add_sample_channels
from sidethread.playground.server import serve_page
from sidethread.playground.view_model import AgentDescription, PlaygroundViewModel
from sidethread.playground.workspace_ids import replace_workspace_ids
from sidethread.service import run_service
from sidethread.settings import Settings
from sidethread.sign_in_pages import build_sign_in_routes

_FORCED_DEMO_HINT = "Start it without --demo to use your own model."


@dataclass(frozen=True)
class Playground:
    url: str
    slack: FakeSlack
    agent_description: AgentDescription


@asynccontextmanager
async def open_playground(
    project_directory: Path, settings: Settings, *, port: int | None = None, force_demo: bool = False
) -> AsyncIterator[Playground]:
    """`settings` must come from `Settings.load_for_playground`, which omits a real deployment's values."""
    # The fake Slack keeps messages only in memory, so the bot's database is temporary too.
    with TemporaryDirectory(prefix="sidethread-playground-") as temporary_directory:
        demo_directory = Path(temporary_directory)
        load_agent = partial(select_agent, project_directory, settings, demo_directory)
        agent = select_demo(_FORCED_DEMO_HINT, demo_directory) if force_demo else load_agent()
        database_future: asyncio.Future[Database] = asyncio.Future()  # set before any sign-in link exists
        sign_in_routes = build_sign_in_routes(database_future.result)
        async with (
            FakeSlack() as slack,
            serve_page(
                view_model := PlaygroundViewModel(slack, agent.description), port, sign_in_routes
            ) as url,
        ):
            add_sample_channels(slack)
            overrides = {
                "slack_bot_token": slack.bot_token,
                "slack_app_token": slack.app_token,
                "slack_api_url": slack.api_url,
                "data_dir": Path(temporary_directory, "data"),
                "public_url": url,
                "encryption_key": (secrets.token_hex(32),),
            }
            agent = replace_workspace_ids(agent, slack)
            reloader = ProjectReloader(
                project_directory, lambda: replace_workspace_ids(load_agent(), slack), view_model
            )
            async with run_service(
                settings.model_copy(update=overrides),
                "run",
                agent.directory,
                agent.definition,
                open_executors=None if force_demo else partial(reloader.open_executors, agent),
                observers=[view_model.inspector],
            ) as database:
                database_future.set_result(database)
                view_model.inspector.database = database
                await slack.wait_for_connections()
                yield Playground(url, slack, agent.description)
