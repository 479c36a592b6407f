"""Runs git outside the sandbox, only ever on directories that no sandboxed code can write."""

import asyncio
import os
import re
import signal
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from agents.core.errors import UpstreamError, UserFacingError
from agents.core.redaction import redact_external_text
from agents.db.disk_space import DiskFullError
from agents.repositories.definition import RepositoryDefinition
from agents.sandbox.cancellation import run_shielded

GIT_TIMEOUT_SECONDS = 900
_INHERITED_VARIABLE = re.compile(r"PATH|(https?|all|no)_proxy|GIT_SSL_CA\w+|SSL_CERT_\w+", re.IGNORECASE)
_BASE_ENVIRONMENT = {
    "LC_ALL": "C",
    "GIT_TERMINAL_PROMPT": "0",
    # The host's configuration could name filters or credential helpers.
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
}
_BASE_CONFIG = {
    "gc.auto": "0",  # working copies borrow a mirror's objects
    "maintenance.auto": "false",
    "core.quotePath": "false",
    "http.followRedirects": "false",  # a redirect would carry the token to another URL
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "120",
}
_HINTS_BY_PATTERN = {
    r"Authentication failed|could not read Username|error: 401": (
        "Its token is missing, wrong or expired. The operator sets it in agent.py."
    ),
    r"error: 403": "Its token lacks the right to do that.",
    r"error: 404|repository '.*' not found": "Its url is wrong, or its token gives no access to it.",
    r"error: 30\d": "It has moved. The operator must update its url in agent.py.",
    r"\[(remote )?rejected\]": "The remote rejected the push.",
}


class GitError(UpstreamError):
    """git exited with a non-zero code."""


async def run_git(
    directory: Path,
    *arguments: str,
    stdin: bytes = b"",
    config: Mapping[str, str] | None = None,
    environment: Mapping[str, str] | None = None,
) -> bytes:
    """Return stdout. `config` is passed in the environment, so that it is not in the process list."""
    try:
        process = await asyncio.create_subprocess_exec(
            "git",
            *arguments,
            cwd=directory,
            env=_build_environment(_BASE_CONFIG | dict(config or {})) | dict(environment or {}),
            stdin=PIPE if stdin else DEVNULL,  # uvloop raises on a write to a process that has exited
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,
        )
    except FileNotFoundError:
        raise UserFacingError("git is not installed on the server.") from None
    try:
        stdout, stderr = await asyncio.wait_for(process.communicate(stdin or None), GIT_TIMEOUT_SECONDS)
    except TimeoutError:
        raise UpstreamError(f"git {arguments[0]} timed out after {GIT_TIMEOUT_SECONDS} seconds.") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)  # unlike SIGKILL, it lets git remove its lock files
            await run_shielded(process.communicate())
    if process.returncode == 0:
        return stdout
    if re.search(rb"^(error|fatal): .*No space left on device", stderr, re.MULTILINE):
        raise DiskFullError
    raise GitError(redact_external_text(stderr.decode(errors="replace").strip()))


async def run_remote_git(
    repository: RepositoryDefinition, directory: Path, subcommand: str, *options: str, refs: list[str]
) -> bytes:
    """Run `subcommand` against the remote of `repository`, with its token."""
    header = f"Authorization: Basic {repository.basic_credentials}"
    config = {"http.extraHeader": header} if repository.token else {}
    try:
        return await run_git(directory, subcommand, *options, "--", repository.git_url, *refs, config=config)
    except GitError as error:
        hints = [hint for pattern, hint in _HINTS_BY_PATTERN.items() if re.search(pattern, str(error))]
        summary = f"git {subcommand} failed for the repository {repository.name}."
        raise GitError(" ".join([summary, *hints[:1], f"git said: {error}"])) from None


def _build_environment(config: Mapping[str, str]) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if _INHERITED_VARIABLE.fullmatch(name)}
    for index, (key, value) in enumerate(config.items()):
        environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return environment | _BASE_ENVIRONMENT | {"GIT_CONFIG_COUNT": str(len(config))}
