"""`sidethread init`: writes a project, and prints the next steps."""

import json
import os
import shlex
from argparse import Namespace
from functools import partial
from pathlib import Path
from urllib.parse import quote

from agents.core.data_packages import DATA_EXTRA_HINT
from agents.core.errors import ConfigurationError
from sidethread.commands.manifest import build_manifest_from_arguments
from sidethread.install_source import find_install_source
from sidethread.project_files import UNKNOWN_SOURCE, render_project_files

_PRIVATE_PATHS = (".env", ".sidethread/")

_SOCKET_STEP = """\
Under Basic Information, generate an app-level token with connections:write.
     Put it in .env as SLACK_APP_TOKEN."""
_HTTP_STEP = """\
Under Basic Information, copy the signing secret into .env as SLACK_SIGNING_SECRET.
     Once the bot runs, verify its address under Event Subscriptions."""
_NEXT_STEPS = """
Next:
  1. {cd_command}Set MODEL and its API key in .env, and try your agent: sidethread playground
  2. Create the Slack app with the link below, and install it to your workspace.
  3. Under OAuth & Permissions, copy the Bot User OAuth Token into .env as SLACK_BOT_TOKEN.
  4. {transport_step}
  5. Check it all: sidethread doctor
  6. Start it: sidethread run
  7. In Slack, send {name} a message, or invite it to a channel and mention it.

Test it with `uv run pytest`, and deploy it with `docker compose up --build -d`.
{data_extra_hint}

Create the app (or paste manifest.yml at https://api.slack.com/apps):
https://api.slack.com/apps?new_app=1&manifest_json={encoded_manifest}"""


def main(arguments: Namespace) -> None:
    manifest = build_manifest_from_arguments(arguments)
    project_directory = Path(arguments.project_directory)
    source = find_install_source()
    try:
        _write_project(project_directory, render_project_files(manifest, source or UNKNOWN_SOURCE))
        unignored_paths = _find_unignored_paths(project_directory / ".gitignore")
    except OSError as error:
        raise ConfigurationError(f"Cannot write the project: {error.strerror}: {error.filename}") from None
    if unignored_paths:
        path_list = " and ".join(unignored_paths)
        print(f"\nAdd {path_list} to your .gitignore, to keep secrets and conversations out of git.")
    if source is None:
        print(f"\nSidethread's source is unknown. In pyproject.toml, replace {UNKNOWN_SOURCE.url} with it.")
    cd_command = f"cd {shlex.quote(str(project_directory))}\n     "
    print(
        _NEXT_STEPS.format(
            cd_command="" if project_directory.samefile(".") else cd_command,
            data_extra_hint=DATA_EXTRA_HINT,
            transport_step=_HTTP_STEP if arguments.url else _SOCKET_STEP,
            name=manifest["display_information"]["name"],
            encoded_manifest=quote(json.dumps(manifest, separators=(",", ":")), safe=""),
        )
    )


def _write_project(project_directory: Path, texts_by_name: dict[str, str]) -> None:
    project_directory.mkdir(parents=True, exist_ok=True)
    for name, text in texts_by_name.items():
        was_created = _create_file(project_directory / name, text)
        print(f"Wrote {name}" if was_created else f"Kept  {name}, which was already there")


def _find_unignored_paths(gitignore_path: Path) -> list[str]:
    patterns = gitignore_path.read_text("utf-8-sig", errors="replace").split()
    ignored_names = {pattern.strip("/*") for pattern in patterns}
    return [path for path in _PRIVATE_PATHS if path.strip("/") not in ignored_names]


def _create_file(path: Path, text: str) -> bool:
    """Return False, and write nothing, if `path` exists."""
    opener = partial(os.open, mode=0o600 if path.name == ".env" else 0o666)
    try:
        with open(path, "x", encoding="utf-8", opener=opener) as file:
            file.write(text)
    except FileExistsError:
        return False
    return True
