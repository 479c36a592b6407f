"""Web API request handling: argument parsing, authentication, fault injection and rate limits."""

import json
from collections.abc import Callable
from typing import Any

from aiohttp import web

from sidethread.fake_slack.block_errors import build_error_fields
from sidethread.fake_slack.entities import ApiArguments, ApiCall, FakeApiError
from sidethread.fake_slack.faults import BlockedCall, InjectedFailure, RateLimiter, consume_fault
from sidethread.fake_slack.message_text import Json
from sidethread.fake_slack.workspace import Workspace

MethodHandler = Callable[[ApiArguments], Json]

# In a form body or a query string, these arguments are JSON-encoded.
JSON_ARGUMENT_TYPES = {
    "blocks": list,
    "attachments": list,
    "chunks": list,
    "files": list,
    "message": dict,
    "metadata": dict,
    "view": dict,
}
STRING_ARGUMENTS = (
    "channel",
    "channel_id",
    "user",
    "user_id",
    "ts",
    "timestamp",
    "cursor",
    "title",
    "name",
    "types",
)
HTTP_STATUS_BY_ERROR = {"ratelimited": 429, "service_unavailable": 503}


class WebApi:
    def __init__(self, slack: Workspace, methods: dict[str, MethodHandler]) -> None:
        self.slack, self.methods = slack, methods
        self.failures: list[InjectedFailure] = []
        self.blocked_calls: list[BlockedCall] = []
        self._limiter = RateLimiter()

    async def handle_request(self, request: web.Request) -> web.Response:
        call = ApiCall(request.match_info["method"], {})
        headers = {"x-oauth-scopes": ",".join(sorted(self.slack.scopes))}
        self.slack.calls.append(call)
        try:
            body = {"ok": True} | await self._dispatch_call(request, call)
        except FakeApiError as api_error:
            call.error = api_error.code
            self.slack.record_violation(call.method, api_error)
            if api_error.code == "ratelimited":
                headers["Retry-After"] = str(api_error.extra.pop("retry_after"))
            body = {"ok": False, "error": api_error.code}
            if api_error.reason:
                body |= build_error_fields([api_error.reason])
            body |= api_error.extra
        self.slack.notify_change()
        if call.error == "disconnect" and request.transport:
            request.transport.abort()
        return web.json_response(
            body, status=HTTP_STATUS_BY_ERROR.get(call.error or "", 200), headers=headers
        )

    async def _dispatch_call(self, request: web.Request, call: ApiCall) -> Json:
        call.args = await _parse_arguments(request)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        token = call.args.pop("token", token)
        if self.slack.is_down:
            raise FakeApiError("service_unavailable")
        if call.method not in self.methods:
            raise FakeApiError("unknown_method", "the fake Slack does not implement this method")
        if call.method != "blocks.validate":
            self._authenticate(call.method, token)
        if self.slack.bot_token in request.query_string or self.slack.bot_token in str(call.args):
            self.slack.violations.append(f"{call.method}: the bot token is in the URL or the arguments")
        is_limited = self.slack.rate_limits and call.method in (
            self.slack.rate_limited_methods or self.methods
        )
        if is_limited and (retry_after := self._limiter.try_acquire(call)):
            raise FakeApiError("ratelimited", retry_after=retry_after)

        blocked_call, failure = consume_fault(self.blocked_calls, call), consume_fault(self.failures, call)
        await self._apply_faults(blocked_call, failure, stored=False)
        result = self.methods[call.method](ApiArguments(call.args))
        await self._apply_faults(blocked_call, failure, stored=True)
        return result

    async def _apply_faults(
        self, blocked_call: BlockedCall | None, failure: InjectedFailure | None, stored: bool
    ) -> None:
        if blocked_call and blocked_call.stored == stored:
            self.slack.notify_change()
            await blocked_call.block_request()
        if failure and failure.stored == stored:
            extra = {"retry_after": failure.retry_after} if failure.error == "ratelimited" else {}
            raise FakeApiError(failure.error, "", **extra)

    def _authenticate(self, method: str, token: str) -> None:
        if not token:
            raise FakeApiError("not_authed")
        if token not in (self.slack.bot_token, self.slack.app_token):
            raise FakeApiError("invalid_auth")
        if (token == self.slack.app_token) != (method == "apps.connections.open"):
            raise FakeApiError("not_allowed_token_type")


async def _parse_arguments(request: web.Request) -> Json:
    args: Json = dict(request.query)
    if request.content_type != "application/json":
        args.update(await request.post())
    elif body := await request.text():
        args.update(_parse_json_argument("the body", body, dict, "invalid_json"))
    args = {name: value for name, value in args.items() if value is not None}
    for name in args.keys() & JSON_ARGUMENT_TYPES:
        code = "invalid_blocks_format" if name == "blocks" else "invalid_arguments"
        args[name] = _parse_json_argument(name, args[name], JSON_ARGUMENT_TYPES[name], code)
    for name in STRING_ARGUMENTS:
        if not isinstance(args.get(name, ""), str):
            raise FakeApiError("invalid_arguments", f"{name} must be a string")
    return args


def _parse_json_argument(name: str, value: object, expected_type: type, code: str) -> Any:
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except ValueError as error:
        raise FakeApiError(code, f"{name} is not JSON: {error}") from None
    if not isinstance(value, expected_type):
        raise FakeApiError(code, f"{name} must be a JSON {'array' if expected_type is list else 'object'}")
    return value
