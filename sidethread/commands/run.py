"""`sidethread run`, `sidethread slack` and `sidethread worker`."""

from argparse import Namespace
from pathlib import Path

from sidethread.commands.playground import run_playground
from sidethread.logging_config import configure_logging
from sidethread.process import run_until_stopped
from sidethread.settings import Settings


def main(arguments: Namespace) -> None:
    settings = Settings.load(Path.cwd())
    if arguments.or_playground and not settings.has_slack_credentials:
        print("No Slack token is set, so this is the playground. `sidethread init` shows how to get one.")
        run_playground(settings.port)
    settings.validate_for_role(arguments.command)
    configure_logging(settings.log_level)
    # This import is slow, so invalid settings are reported first.
    from sidethread.service import run_service

    run_until_stopped(run_service(settings, arguments.command, Path.cwd()), settings.shutdown_seconds)
