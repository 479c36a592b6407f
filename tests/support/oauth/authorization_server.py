"""Authlib's authorization server, with PKCE, resource indicators, token rotation and reuse detection."""

import threading
from dataclasses import dataclass, field

from authlib.integrations.flask_oauth2 import AuthorizationServer
from authlib.oauth2.rfc6749 import (
    AuthorizationCodeMixin,
    ClientMixin,
    InvalidGrantError,
    TokenMixin,
    grants,
)
from authlib.oauth2.rfc7009 import RevocationEndpoint
from authlib.oauth2.rfc7591 import ClientRegistrationEndpoint
from authlib.oauth2.rfc7636 import CodeChallenge
from authlib.oauth2.rfc9207 import IssuerParameter
from flask import Flask, request
from werkzeug.serving import WSGIRequestHandler, make_server

AUTH_METHODS = ["none", "client_secret_basic", "client_secret_post"]


@dataclass
class Client(ClientMixin):
    client_id: str
    client_secret: str | None
    redirect_uris: list
    auth_method: str

    def get_client_id(self):
        return self.client_id

    def get_default_redirect_uri(self):
        return None

    def get_allowed_scope(self, scope):
        return scope or ""

    def check_redirect_uri(self, redirect_uri):
        return redirect_uri in self.redirect_uris

    def check_client_secret(self, client_secret):
        return client_secret == self.client_secret

    def check_endpoint_auth_method(self, method, endpoint):
        return method == self.auth_method

    def check_response_type(self, response_type):
        return response_type == "code"

    def check_grant_type(self, grant_type):
        return grant_type in ("authorization_code", "refresh_token")


@dataclass
class Code(AuthorizationCodeMixin):
    client_id: str
    user: str
    redirect_uri: str
    scope: str
    resource: str
    code_challenge: str
    code_challenge_method: str

    def get_redirect_uri(self):
        return self.redirect_uri

    def get_scope(self):
        return self.scope


@dataclass
class Token(TokenMixin):
    client_id: str
    user: str
    access_token: str
    refresh_token: str
    scope: str
    resource: str
    is_access_valid: bool = True
    is_refresh_valid: bool = True

    def check_client(self, client):
        return client.client_id == self.client_id

    def get_scope(self):
        return self.scope

    def revoke(self):
        self.is_access_valid = self.is_refresh_valid = False


@dataclass
class AuthorizationService:
    """Serves from a thread while entered. The cookie `user` says who is logged in."""

    clients: dict = field(default_factory=dict)
    codes: dict = field(default_factory=dict)
    tokens: list = field(default_factory=list)
    refreshed_users: list = field(default_factory=list)  # one entry for each refresh request
    reuse_count: int = 0
    is_available: bool = True
    refresh_gate: threading.Event = field(default_factory=threading.Event)  # clear it to hold refreshes

    def __enter__(self):
        self.refresh_gate.set()
        app = Flask(__name__)
        self._http_server = make_server("127.0.0.1", 0, app, threaded=True, request_handler=_QuietHandler)
        origin = f"http://127.0.0.1:{self._http_server.port}"
        self.issuer = f"{origin}/tenant"
        self.metadata = {
            "issuer": self.issuer,
            "authorization_endpoint": f"{origin}/authorize",
            "token_endpoint": f"{origin}/token",
            "registration_endpoint": f"{origin}/register",
            "revocation_endpoint": f"{origin}/revoke",
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "token_endpoint_auth_methods_supported": AUTH_METHODS,
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": True,
        }
        self.metadata_path = "/.well-known/oauth-authorization-server/tenant"
        _add_routes(app, self)
        threading.Thread(target=self._http_server.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *_):
        self.refresh_gate.set()
        self._http_server.shutdown()

    def find_token(self, value):
        return next(
            (token for token in self.tokens if value in (token.access_token, token.refresh_token)), None
        )

    def list_secrets(self):
        return [value for token in self.tokens for value in (token.access_token, token.refresh_token)]

    def expire_access_tokens(self):
        for token in self.tokens:
            token.is_access_valid = False

    def revoke_user(self, user):
        for token in self.tokens:
            if token.user == user:
                token.revoke()


class _QuietHandler(WSGIRequestHandler):
    def log(self, *_):
        pass


def _add_routes(app, service):
    def save_token(token, oauth_request):
        source = oauth_request.authorization_code or oauth_request.refresh_token
        if oauth_request.form.get("resource") != source.resource:
            raise InvalidGrantError("The resource differs from that of the authorization request.")
        values = token["access_token"], token["refresh_token"], source.scope, source.resource
        service.tokens.append(Token(source.client_id, source.user, *values))

    class CodeGrant(grants.AuthorizationCodeGrant):
        TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS

        def save_authorization_code(self, code, oauth_request):
            data = oauth_request.payload.data
            service.codes[code] = Code(
                oauth_request.client.client_id,
                oauth_request.user,
                data["redirect_uri"],
                data.get("scope", ""),
                data["resource"],
                data["code_challenge"],
                data["code_challenge_method"],
            )

        def query_authorization_code(self, code, client):
            stored = service.codes.pop(code, None)
            return stored if stored and stored.client_id == client.client_id else None

        def delete_authorization_code(self, authorization_code):
            """The query has removed it."""

        def authenticate_user(self, authorization_code):
            return authorization_code.user

    class RefreshGrant(grants.RefreshTokenGrant):
        TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS
        INCLUDE_NEW_REFRESH_TOKEN = True

        def authenticate_refresh_token(self, refresh_token):
            token = service.find_token(refresh_token)
            with rotation_lock:
                was_valid, token.is_refresh_valid = token.is_refresh_valid, False
                service.refreshed_users.append(token.user)
            service.refresh_gate.wait()
            return token if was_valid else None

        def revoke_refresh_token_tokens(self, refresh_token, client):
            service.reuse_count += 1
            service.revoke_user(service.find_token(refresh_token).user)

        def authenticate_user(self, refresh_token):
            return refresh_token.user

        def revoke_old_credential(self, refresh_token):
            refresh_token.revoke()

    class Registration(ClientRegistrationEndpoint):
        def authenticate_token(self, _):
            return True

        def get_server_metadata(self):
            return service.metadata

        def save_client(self, client_info, client_metadata, _):
            client_id = client_info["client_id"]
            service.clients[client_id] = Client(
                client_id,
                client_info.get("client_secret"),
                client_metadata["redirect_uris"],
                client_metadata["token_endpoint_auth_method"],
            )
            return service.clients[client_id]

    class Revocation(RevocationEndpoint):
        def query_token(self, token_string, token_type_hint):
            return service.find_token(token_string)

        def revoke_token(self, token, _):
            token.revoke()

    class Issuer(IssuerParameter):
        def get_issuer(self):
            return service.issuer

    rotation_lock = threading.Lock()
    app.config["OAUTH2_REFRESH_TOKEN_GENERATOR"] = True
    server = AuthorizationServer(app, query_client=service.clients.get, save_token=save_token)
    server.register_grant(CodeGrant, [CodeChallenge()])
    server.register_grant(RefreshGrant)
    server.register_endpoint(Registration)
    server.register_endpoint(Revocation)
    server.register_extension(Issuer())

    @app.get("/<path:path>")
    def get_metadata(path):
        return service.metadata if f"/{path}" == service.metadata_path else ({}, 404)

    @app.get("/authorize")
    def authorize_client():
        """Nobody being logged in stands for a click on Deny."""
        user = request.cookies.get("user")
        grant = server.get_consent_grant(end_user=user)
        return server.create_authorization_response(grant=grant, grant_user=user)

    @app.post("/token")
    def issue_token():
        return server.create_token_response() if service.is_available else ({}, 503)

    @app.post("/register")
    def register_client():
        return server.create_endpoint_response(Registration.ENDPOINT_NAME)

    @app.post("/revoke")
    def revoke_token():
        return server.create_endpoint_response(Revocation.ENDPOINT_NAME)
