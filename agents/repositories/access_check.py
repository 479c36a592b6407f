"""Checks a repository and its token's rights, and changes nothing."""

import tempfile
from pathlib import Path

import aiohttp

from agents.core.errors import UpstreamError
from agents.core.redaction import format_error
from agents.repositories.definition import RepositoryDefinition
from agents.repositories.hosting import REQUEST_TIMEOUT, build_hosting_api
from agents.repositories.mirror import fetch_default_branch


async def check_read_access(repository: RepositoryDefinition) -> str:
    """Return the default branch."""
    with tempfile.TemporaryDirectory() as directory:
        return await fetch_default_branch(repository, Path(directory))


async def check_write_access(repository: RepositoryDefinition) -> None:
    """Make the first request of a push, which a host refuses to a token that cannot push."""
    try:
        async with aiohttp.request(
            "GET",
            f"{repository.git_url}/info/refs?service=git-receive-pack",
            headers={"Authorization": f"Basic {repository.basic_credentials}"},
            allow_redirects=False,
            timeout=REQUEST_TIMEOUT,
        ) as response:
            if response.status != 200:
                raise UpstreamError(f"Its token cannot push (HTTP {response.status}). Give it write access.")
    except (aiohttp.ClientError, TimeoutError) as error:
        raise UpstreamError(f"Its host cannot be reached: {format_error(error)}") from None
    if api := build_hosting_api(repository):
        await api.check_token()
