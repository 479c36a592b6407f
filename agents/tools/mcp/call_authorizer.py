"""Decides whose grant a tool call uses, and pauses the run until there is one."""

from langgraph.runtime import get_runtime

from agents.core.entities import InputRequest, InputRequestSpec, Thread
from agents.core.errors import PermissionDeniedError, UpstreamError
from agents.core.oauth_entities import SHARED_USER_ID, Grant
from agents.db.oauth import find_grant
from agents.db.transaction import Transaction
from agents.oauth.refresh import GrantRefresher
from agents.oauth.registration import prepare_client
from agents.runtime.interrupts import pause_run
from agents.runtime.run import current_run
from agents.services.askers import NO_ASKER, get_latest_asker_id
from agents.services.input_requests import find_request_by_key, get_or_create_request
from agents.services.sign_ins import build_consent_spec, build_sign_in_spec
from agents.tools.mcp.config import McpServerConfig

MAX_SIGN_IN_COUNT = 3  # for one step


class CallAuthorizer:
    """For one call in the current run. Its methods raise `UserFacingError` if the call cannot be made."""

    def __init__(self, server_name: str, config: McpServerConfig, refresher: GrantRefresher) -> None:
        assert config.oauth
        self._server_name = server_name
        self._config = config
        self._oauth = config.oauth
        self._is_shared = config.oauth.mode == "shared"
        self._refresher = refresher
        self._run = current_run.get()

    async def get_grant(self, rejected_token: str = "") -> Grant:
        """The server has refused `rejected_token`."""
        user_id = SHARED_USER_ID if self._is_shared else await self._get_asker_id()
        while not (grant := await self._refresher.load_grant(self._run.database, user_id, rejected_token)):
            await self._require_sign_in(user_id, None, "")
        return grant

    async def require_scope(self, grant: Grant, scope: str) -> None:
        """Ask for `scope` too. Raise `PermissionDeniedError` if that cannot help."""
        scopes = set(scope.split())
        is_permitted = self._oauth.scope is None or scopes <= set(self._oauth.scope.split())
        if self._is_shared or not is_permitted or scopes <= set(grant.scope.split()):
            raise PermissionDeniedError(
                f"The server denied access: the call needs the scope {scope[:200]!r}, which is not granted. "
                "Trying again will not help."
            )
        await self._require_sign_in(grant.user_id, grant, f"{grant.scope} {scope}")

    async def _get_asker_id(self) -> str:
        """If others have given instructions too, the latest asker must first consent."""
        thread = await self._run.database.read(Transaction.get_thread, self._run.thread.id)
        user_id = get_latest_asker_id(thread)
        if user_id == NO_ASKER:
            raise PermissionDeniedError(
                f"Not run: {self._server_name} uses the account of the person who asks. This work comes from "
                "a trigger, a webhook or a schedule that its owner did not write alone, so it has none."
            )
        if thread.asker_ids != [user_id]:
            spec = build_consent_spec(thread, self._server_name, user_id)
            self._require_agreement(await self._run.write(get_or_create_request, spec))
        return user_id

    async def _require_sign_in(self, user_id: str, grant: Grant | None, scope: str) -> None:
        """Return only if the stored grant is no longer `grant`."""
        run = self._run
        if self._is_shared and not run.database.policy.is_playground:
            raise PermissionDeniedError(
                f"Not run: the operator must sign in to {self._server_name} first, "
                f"with `sidethread connect {self._server_name}`."
            )
        spec = await self._find_next_spec(user_id or run.requester_id, scope)
        try:
            await prepare_client(
                run.database, self._server_name, self._config.url, self._config.headers, self._oauth
            )
        except UpstreamError as error:
            raise UpstreamError(f"Not run: nobody can sign in to {self._server_name}. {error}") from None

        def open_request(transaction: Transaction, thread: Thread) -> InputRequest | None:
            stored = find_grant(transaction, self._server_name, user_id)
            if stored and stored != grant and stored.client.server_url == self._config.url:
                return None
            return get_or_create_request(transaction, thread, spec)

        if request := await run.write(open_request):
            self._require_agreement(request)

    async def _find_next_spec(self, user_id: str, scope: str) -> InputRequestSpec:
        """Keyed by the step, so that parallel calls share one request."""
        execution = get_runtime().execution_info
        assert execution
        for index in range(MAX_SIGN_IN_COUNT):
            key = f"{execution.checkpoint_id}:{index}"
            spec = build_sign_in_spec(key, self._server_name, user_id, scope=scope, is_shared=self._is_shared)
            request = await self._run.database.read(
                find_request_by_key, self._run.thread, spec.idempotency_key
            )
            if request is None:
                return spec
            self._require_agreement(request)
        raise UpstreamError(f"Not run: {self._server_name} still refuses after {MAX_SIGN_IN_COUNT} sign-ins.")

    def _require_agreement(self, request: InputRequest) -> None:
        if request.status == "open":
            pause_run()
        if request.status in ("approved", "answered"):
            return
        reason = "declined" if request.status == "rejected" else "did not agree in time"
        reply = f" They said: {request.reply}" if request.reply else ""
        raise PermissionDeniedError(
            f"Not run: the person {reason} to use their {self._server_name} account.{reply}"
        )
