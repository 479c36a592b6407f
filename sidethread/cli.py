"""The argument parser. A command's module is imported only to run it, so that `--help` is fast."""

import argparse
import gc
import os
import re
import sys
import time
from datetime import UTC, datetime
from importlib import import_module
from importlib.metadata import version

from agents.core.errors import ConfigurationError, UserFacingError


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sidethread", description="A self-hosted Slack agent that keeps talking while it works."
    )
    parser.add_argument("--version", action="version", version=f"sidethread {version('sidethread')}")
    subparsers = parser.add_subparsers(dest="command", metavar="command", required=True)

    def add_command(name: str, summary: str, module_name: str = "") -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        subparser.set_defaults(module_name=module_name or name, or_playground=False)
        return subparser

    playground = add_command("playground", "try the agent in a browser, with no Slack and no keys")
    playground.add_argument("--port", type=int, help="on 127.0.0.1 (default: 8765, or any free one)")
    playground.add_argument("--demo", action="store_true", help="play the scripted demo, whatever is set")

    init = add_command("init", "start a project: agent.py, .env, the Slack app's manifest and more")
    init.add_argument(
        "project_directory",
        metavar="folder",
        nargs="?",
        default=".",
        help="where to write it (default: here)",
    )
    _add_manifest_arguments(init)
    _add_manifest_arguments(add_command("manifest", "print the Slack app's manifest"))
    add_command("doctor", "check the set-up, and say how to fix what is wrong")

    run = add_command("run", "run everything: the Slack side and the agents")
    run.add_argument("--or-playground", action="store_true", help="with no Slack token, start the playground")
    add_command("slack", "run only the Slack side (needs Postgres and Redis)", "run")
    add_command("worker", "run only the agents (needs Postgres and Redis)", "run")

    backup = add_command("backup", "write the whole database to a file, even while the bot runs")
    backup.add_argument("path", metavar="PATH", help="the file to create")
    add_command("mark-restored", "after a restore from a snapshot, ask for approvals again", "mark_restored")

    for name, summary in (
        ("connect", 'sign in to an MCP server that has "oauth": "shared"'),
        ("disconnect", "remove everyone's sign-ins to an MCP server"),
    ):
        add_command(name, summary, "connect").add_argument("server", help="its name in mcp.json")

    tasks = add_command("tasks", "list, show or cancel tasks")
    actions = tasks.add_subparsers(dest="action", metavar="action")
    actions.add_parser("list", help="unfinished tasks and the latest finished ones (the default)")
    show = actions.add_parser("show", help="a task or a conversation, with its decisions and steps")
    show.add_argument("id", help="its id, or a link to a message in its Slack thread")
    actions.add_parser("cancel", help="cancel a task").add_argument("id")

    usage = add_command("usage", "total the model calls, tokens and cost")
    usage.add_argument(
        "--by", choices=["user", "channel", "agent", "day"], default="user", help="default: user"
    )
    audit = add_command("audit", "export every approval and question, with its decision")
    for report in (usage, audit):
        report.add_argument(
            "--since",
            type=_parse_start_time,
            default=0,
            help="a UTC date or time, or an age such as 7d or 12h",
        )
    for report in (show, usage, audit):
        report.add_argument("--json", action="store_true", help="print JSON")

    erase = add_command("erase", "remove what is stored of a person")
    erase.add_argument("--user", required=True, metavar="ID", help="their Slack member id")
    erase.add_argument("--yes", action="store_true", help="do not ask for confirmation")
    return parser


def _parse_start_time(text: str) -> float:
    if age := re.fullmatch(r"(\d{1,6}) ?([dh])", text.strip().lower()):
        return time.time() - int(age[1]) * (86_400 if age[2] == "d" else 3600)
    try:
        start = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 2027-01-31, 2027-01-31T09:00 or 7d") from None
    return start.replace(tzinfo=start.tzinfo or UTC).timestamp()


def _add_manifest_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", default="Sidethread", help="the bot's name in Slack (default: Sidethread)")
    parser.add_argument(
        "--command",
        dest="slash_command",
        metavar="/NAME",
        default="/tasks",
        help="its slash command (default: /tasks)",
    )
    parser.add_argument("--url", help="your server's https address, to get events over HTTP, not Socket Mode")


def main() -> None:
    arguments = build_parser().parse_args()
    gc.disable()  # Imports create little garbage. `run_until_stopped` enables collection again.
    try:
        import_module(f"sidethread.commands.{arguments.module_name}").main(arguments)
    except (ConfigurationError, UserFacingError) as error:
        sys.exit(f"sidethread: {error}")
    except BrokenPipeError:  # as in `sidethread audit | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        sys.exit(141)
    except KeyboardInterrupt:
        sys.exit(130)
