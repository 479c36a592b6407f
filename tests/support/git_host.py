"""A git host on loopback: real `git http-backend`, and the pull request APIs of GitHub and GitLab."""

import asyncio
import base64
import os
import re
import subprocess
from dataclasses import dataclass

from aiohttp import web
from aiohttp.test_utils import TestServer

PROJECT_PATH = "example/shop"
_GIT_ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "Maintainer" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "maintainer@example.com" for role in ("AUTHOR", "COMMITTER")},
}


@dataclass
class HostedRequest:
    number: int
    branch: str
    base_branch: str
    title: str
    body: str
    is_draft: bool
    is_open: bool = True


class GitHost:
    """Serves one private repository. `source_directory` is a clone, for a maintainer's own commits."""

    def __init__(self, directory):
        self.token = "git-token-0123456789"
        self.is_token_valid = True
        self.can_push = True
        self.token_scopes = ["api"]
        self.allows_drafts = True
        self.requests = []
        self.quick_actions = []
        self.after_create = None  # awaited before the response to a new request
        self.source_directory = directory / "source"
        self.bare_directory = directory / f"{PROJECT_PATH}.git"
        self._root = directory
        for path, options in ((self.source_directory, []), (self.bare_directory, ["--bare"])):
            path.mkdir(parents=True)
            self.run_git("init", "-q", "-b", "main", "--template=", *options, directory=path)

        github_path = f"/api/v3/repos/{PROJECT_PATH}/pulls"
        gitlab_path = "/api/v4/projects/{project}/merge_requests"
        application = web.Application(client_max_size=2**30)
        application.add_routes(
            [
                web.route("*", f"/{PROJECT_PATH}.git/{{tail:.+}}", self._serve_git),
                web.get(github_path, self._list_github_requests),
                web.post(github_path, self._create_github_request),
                web.patch(github_path + "/{number}", self._update_github_request),
                web.get(gitlab_path, self._list_gitlab_requests),
                web.post(gitlab_path, self._create_gitlab_request),
                web.put(gitlab_path + "/{number}", self._update_gitlab_request),
                web.get("/api/v4/personal_access_tokens/self", self._describe_gitlab_token),
            ]
        )
        self._server = TestServer(application, host="127.0.0.1")

    async def __aenter__(self):
        await self._server.start_server()
        self.url = str(self._server.make_url(f"/{PROJECT_PATH}"))
        return self

    async def __aexit__(self, *_):
        await self._server.close()

    def build_definition(self, provider="github", **fields):
        url = f"{self.url}.git" if provider == "git" else self.url
        return {"name": "shop", "url": url, "token": self.token, "provider": provider, **fields}

    def run_git(self, *arguments, directory=None):
        """Run git in the hosted repository, or in `directory`."""
        command = ["git", "-C", directory or self.bare_directory, *arguments]
        return subprocess.check_output(command, env=_GIT_ENVIRONMENT, text=True).strip()

    def commit_files(self, contents, branch="main"):
        for name, content in contents.items():
            path = self.source_directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        for arguments in (
            ["add", "--all", "--force"],
            ["commit", "-q", "--allow-empty", "-m", f"Change {len(contents)} files"],
            ["push", "-q", "--force", self.bare_directory, f"HEAD:refs/heads/{branch}"],
        ):
            self.run_git(*arguments, directory=self.source_directory)

    def list_task_branches(self):
        return self.run_git("for-each-ref", "--format=%(refname:short)", "refs/heads/sidethread").split()

    async def _serve_git(self, request):
        credentials = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic "))
        if not self.is_token_valid or credentials.decode().partition(":")[2] != self.token:
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="git"'})
        if "git-receive-pack" in request.path_qs and not self.can_push:
            raise web.HTTPForbidden(text="Write access to repository not granted.")
        variables = {
            "GIT_PROJECT_ROOT": str(self._root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "bot",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.query_string,
            "CONTENT_TYPE": request.content_type,
        }
        process = await asyncio.create_subprocess_exec(
            "git",
            "http-backend",
            env=_GIT_ENVIRONMENT | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        output, _ = await process.communicate(await request.read())
        header_text, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in header_text.decode().split("\r\n"))
        return web.Response(status=int(headers.pop("Status", "200")[:3]), headers=headers, body=body)

    async def _read_fields(self, request, required=(), optional=()):
        """Authenticate an API call, and return its parameters. An undocumented one is an error."""
        if not self.is_token_valid or request.headers.get("Authorization") != f"Bearer {self.token}":
            raise web.HTTPUnauthorized(text='{"message": "Bad credentials"}')
        if "project" in request.match_info and "/example%2Fshop/" not in request.raw_path:
            raise web.HTTPNotFound(text='{"message": "404 Project Not Found"}')
        fields = dict(request.query) if request.method == "GET" else await request.json()
        if not set(required) <= fields.keys() <= {*required, *optional}:
            raise web.HTTPUnprocessableEntity(text=f'{{"message": "Invalid fields: {sorted(fields)}"}}')
        if len(fields.get("title", "")) > 255 or len(fields.get("body", "")) > 65_536:
            raise web.HTTPUnprocessableEntity(text='{"message": "Validation Failed: too long"}')
        return fields

    async def _add_request(self, branch, base_branch, title, body, is_draft, duplicate_error):
        branches = self.run_git("for-each-ref", "--format=%(refname:short)", "refs/heads").split()
        if not {branch, base_branch} <= set(branches) or not self.run_git(
            "rev-list", f"{base_branch}..{branch}"
        ):
            raise web.HTTPUnprocessableEntity(text='{"message": "Validation Failed: no commits between"}')
        if any(each.branch == branch and each.is_open for each in self.requests):
            raise duplicate_error
        self.requests.append(
            HostedRequest(len(self.requests) + 1, branch, base_branch, title, body, is_draft)
        )
        if self.after_create:
            await self.after_create()
        return self.requests[-1]

    def _serialize_for_github(self, hosted):
        state, url = "open" if hosted.is_open else "closed", f"{self.url}/pull/{hosted.number}"
        return {"id": 900, "number": hosted.number, "html_url": url, "state": state, "draft": hosted.is_draft}

    async def _list_github_requests(self, request):
        fields = await self._read_fields(request, optional=("head", "state", "per_page"))
        head = fields.get("head", "")
        return web.json_response(
            [
                self._serialize_for_github(each)
                for each in reversed(self.requests)
                # GitHub ignores a `head` with no owner.
                if (":" not in head or head == f"example:{each.branch}")
                and (each.is_open or fields.get("state") == "all")
            ]
        )

    async def _create_github_request(self, request):
        fields = await self._read_fields(request, ("head", "base", "title"), ("body", "draft"))
        is_draft = fields.get("draft", False)
        if is_draft and not self.allows_drafts:
            message = '{"message": "Draft pull requests are not supported in this repository."}'
            raise web.HTTPUnprocessableEntity(text=message)
        error = web.HTTPUnprocessableEntity(text='{"message": "A pull request already exists"}')
        hosted = await self._add_request(
            fields["head"], fields["base"], fields["title"], fields.get("body", ""), is_draft, error
        )
        return web.json_response(self._serialize_for_github(hosted), status=201)

    async def _update_github_request(self, request):
        fields = await self._read_fields(request, optional=("title", "body"))
        hosted = self.requests[int(request.match_info["number"]) - 1]
        vars(hosted).update(fields)
        return web.json_response(self._serialize_for_github(hosted))

    def _serialize_for_gitlab(self, hosted):
        return {
            "id": 900,
            "iid": hosted.number,
            "web_url": f"{self.url}/-/merge_requests/{hosted.number}",
            "state": "opened" if hosted.is_open else "merged",
            "draft": hosted.is_draft,
            "source_project_id": 7,
            "target_project_id": 7,
        }

    def _parse_gitlab_text(self, fields):
        description = fields.get("description", "")
        self.quick_actions += re.findall(r"^/\w+", description.replace("\r", ""), re.MULTILINE)
        return fields["title"], description, fields["title"].startswith("Draft:")

    async def _list_gitlab_requests(self, request):
        fields = await self._read_fields(request, ("source_branch",), ("state",))
        matching = [each for each in reversed(self.requests) if each.branch == fields["source_branch"]]
        return web.json_response([self._serialize_for_gitlab(each) for each in matching])

    async def _create_gitlab_request(self, request):
        fields = await self._read_fields(
            request, ("source_branch", "target_branch", "title"), ("description",)
        )
        error = web.HTTPConflict(text='{"message": ["Another open merge request already exists"]}')
        hosted = await self._add_request(
            fields["source_branch"], fields["target_branch"], *self._parse_gitlab_text(fields), error
        )
        return web.json_response(self._serialize_for_gitlab(hosted), status=201)

    async def _update_gitlab_request(self, request):
        fields = await self._read_fields(request, ("title",), ("description",))
        hosted = self.requests[int(request.match_info["number"]) - 1]
        hosted.title, hosted.body, hosted.is_draft = self._parse_gitlab_text(fields)
        return web.json_response(self._serialize_for_gitlab(hosted))

    async def _describe_gitlab_token(self, request):
        await self._read_fields(request)
        return web.json_response({"active": True, "scopes": self.token_scopes})
