"""`sidethread playground`: the bot in a browser, with no Slack."""

from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NoReturn

from sidethread.logging_config import configure_logging
from sidethread.process import run_until_stopped
from sidethread.settings import Settings


def main(arguments: Namespace) -> None:
    run_playground(arguments.port, force_demo=arguments.demo)


def run_playground(port: int | None, *, force_demo: bool = False) -> NoReturn:
    settings = Settings.load_for_playground(Path.cwd())
    configure_logging(settings.log_level if "log_level" in settings.model_fields_set else "WARNING")
    print("Starting the playground...", flush=True)
    run_until_stopped(_serve_playground(settings, port, force_demo), settings.shutdown_seconds)


@asynccontextmanager
async def _serve_playground(settings: Settings, port: int | None, force_demo: bool) -> AsyncIterator[None]:
    # This import is slow, so the start-up message is printed first.
    from sidethread.playground.app import open_playground

    async with open_playground(Path.cwd(), settings, port=port, force_demo=force_demo) as playground:
        print(f"{playground.agent_description.title}: {playground.agent_description.text}")
        print(
            f"\nThe playground is ready at {playground.url}\nCtrl-C stops it and erases its messages.",
            flush=True,
        )
        yield
