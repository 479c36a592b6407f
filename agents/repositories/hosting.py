"""The pull request APIs of GitHub and GitLab."""

import json
import re
from abc import ABC, abstractmethod
from typing import Any, NamedTuple
from urllib.parse import quote

import aiohttp
from yarl import URL

from agents.core.errors import UpstreamError
from agents.core.redaction import format_error, redact_external_text
from agents.repositories.definition import RepositoryDefinition

REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=60)
_HINTS_BY_STATUS = {
    301: "The repository has moved. The operator must update its url in agent.py.",
    401: "Its token is wrong or expired. The operator sets it in agent.py.",
    403: "Its token lacks the right to do that, or has reached a rate limit.",
    404: "Its url is wrong, or its token gives no access to it.",
}


class PullRequest(NamedTuple):
    number: int
    url: str
    is_open: bool
    is_draft: bool


class HostingApi(ABC):
    def __init__(self, repository: RepositoryDefinition) -> None:
        self._repository = repository
        self._origin = URL(repository.url).origin()

    @abstractmethod
    async def find_pull_request(self, branch: str) -> PullRequest | None:
        """Return the latest request from `branch`, in any state."""

    @abstractmethod
    async def create_pull_request(self, branch: str, base_branch: str, title: str, body: str) -> PullRequest:
        """Create it as a draft, where the host allows that."""

    @abstractmethod
    async def update_pull_request(self, request: PullRequest, title: str, body: str) -> None: ...

    @abstractmethod
    async def check_token(self) -> None:
        """Raise `UpstreamError` if a read-only call shows that the token cannot open a request."""

    async def _call_api(self, method: str, url: URL, headers: dict[str, str], body: Any) -> Any:
        headers = {**headers, "Authorization": f"Bearer {self._repository.bearer_token}"}
        summary = f"The API call for the repository {self._repository.name} failed"
        try:
            async with (
                aiohttp.ClientSession(timeout=REQUEST_TIMEOUT) as session,
                session.request(method, url, headers=headers, json=body, allow_redirects=False) as response,
            ):
                text = await response.text(errors="replace")
                if response.status < 300:
                    return json.loads(text)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise UpstreamError(f"{summary}: {format_error(error)}") from None
        hint = _HINTS_BY_STATUS.get(response.status, "")
        detail = redact_external_text(text)
        raise UpstreamError(f"{summary} with HTTP {response.status}. {hint} {url.host} said: {detail}")


class GitHubApi(HostingApi):
    async def find_pull_request(self, branch: str) -> PullRequest | None:
        owner = self._repository.project_path.partition("/")[0]
        requests = await self._call_pulls("GET", query={"head": f"{owner}:{branch}", "state": "all"})
        return self._parse_request(requests[0]) if requests else None

    async def create_pull_request(self, branch: str, base_branch: str, title: str, body: str) -> PullRequest:
        fields = {"head": branch, "base": base_branch, "title": title, "body": body}
        try:
            return self._parse_request(await self._call_pulls("POST", body={**fields, "draft": True}))
        except UpstreamError as error:
            if "Draft pull requests are not supported" not in str(error):
                raise
        return self._parse_request(await self._call_pulls("POST", body=fields))

    async def update_pull_request(self, request: PullRequest, title: str, body: str) -> None:
        await self._call_pulls("PATCH", f"/{request.number}", body={"title": title, "body": body})

    async def check_token(self) -> None:
        await self._call_pulls("GET", query={"per_page": "1"})

    async def _call_pulls(
        self, method: str, suffix: str = "", *, query: dict[str, str] | None = None, body: Any = None
    ) -> Any:
        url = URL(f"{get_github_api_url(self._origin)}/repos/{self._repository.project_path}/pulls{suffix}")
        return await self._call_api(
            method, url.with_query(query), {"Accept": "application/vnd.github+json"}, body
        )

    @staticmethod
    def _parse_request(fields: Any) -> PullRequest:
        is_draft = fields.get("draft", False)
        return PullRequest(fields["number"], fields["html_url"], fields["state"] == "open", is_draft)


class GitLabApi(HostingApi):
    async def find_pull_request(self, branch: str) -> PullRequest | None:
        url = self._build_url().with_query(source_branch=branch, state="all")
        # A fork may have a branch of the same name.
        requests = [
            fields
            for fields in await self._call_api("GET", url, {}, None)
            if fields["source_project_id"] == fields["target_project_id"]
        ]
        return self._parse_request(requests[0]) if requests else None

    async def create_pull_request(self, branch: str, base_branch: str, title: str, body: str) -> PullRequest:
        fields = {"source_branch": branch, "target_branch": base_branch}
        fields |= self._build_text_fields(title, body, is_draft=True)
        return self._parse_request(await self._call_api("POST", self._build_url(), {}, fields))

    async def update_pull_request(self, request: PullRequest, title: str, body: str) -> None:
        fields = self._build_text_fields(title, body, is_draft=request.is_draft)
        await self._call_api("PUT", self._build_url(f"/{request.number}"), {}, fields)

    async def check_token(self) -> None:
        token = await self._call_api("GET", self._origin / "api/v4/personal_access_tokens/self", {}, None)
        if "api" not in token["scopes"]:
            raise UpstreamError("Its token needs the scope `api` to open merge requests.")

    def _build_url(self, suffix: str = "") -> URL:
        project_id = quote(self._repository.project_path, safe="")
        return URL(f"{self._origin}/api/v4/projects/{project_id}/merge_requests{suffix}", encoded=True)

    @staticmethod
    def _build_text_fields(title: str, body: str, *, is_draft: bool) -> dict[str, str]:
        # GitLab runs a line that starts with a slash as a quick action, such as /merge.
        description = re.sub("^/", " /", body.replace("\r", ""), flags=re.MULTILINE)
        return {"title": f"Draft: {title}" if is_draft else title, "description": description}

    @staticmethod
    def _parse_request(fields: Any) -> PullRequest:
        return PullRequest(fields["iid"], fields["web_url"], fields["state"] == "opened", fields["draft"])


def get_github_api_url(origin: URL) -> URL:
    host = origin.host or ""
    if host == "github.com" or host.endswith(".ghe.com"):
        return origin.with_host(f"api.{host}")
    return origin / "api/v3"  # GitHub Enterprise Server


def build_hosting_api(repository: RepositoryDefinition) -> HostingApi | None:
    if repository.provider == "git":
        return None
    return GitHubApi(repository) if repository.provider == "github" else GitLabApi(repository)
