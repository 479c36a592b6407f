"""The web pages of an OAuth sign-in: the link's confirmation page, and the callback."""

import re
import secrets
from collections.abc import Awaitable, Callable
from html import escape

from aiohttp import web
from aiohttp.typedefs import Handler

from agents.core.errors import PermissionDeniedError, UpstreamError, UserFacingError
from agents.core.oauth_entities import (
    CALLBACK_PATH,
    CLIENT_METADATA_PATH,
    SHARED_USER_ID,
    SIGN_IN_PATH,
    SignIn,
)
from agents.db.database import Database
from agents.oauth.authorization import complete_authorization, get_link_sign_in, start_authorization
from agents.oauth.registration import build_client_metadata

_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark; font: 18px/1.5 system-ui }}
body {{ max-width: 30em; margin: 15vh auto; padding: 0 1em }}
button {{ font: inherit; padding: .4em 1.2em }}
</style>
<h1>{title}</h1>
{body}
"""
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
}


def build_sign_in_routes(get_database: Callable[[], Database]) -> list[web.RouteDef]:
    def add_error_page(handler: Callable[[web.Request, Database], Awaitable[web.Response]]) -> Handler:
        async def handle_request(request: web.Request) -> web.Response:
            try:
                return await handler(request, get_database())
            except UserFacingError as error:
                body = f"<p>{escape(str(error))}<p>To try again, go back to Slack."
                return _render_page("Not connected", body, 502 if isinstance(error, UpstreamError) else 400)

        return handle_request

    return [
        web.get(SIGN_IN_PATH, add_error_page(_show_confirmation)),
        web.post(SIGN_IN_PATH, add_error_page(_redirect_to_authorization)),
        web.get(CALLBACK_PATH, add_error_page(_handle_callback), allow_head=False),
        web.get(CLIENT_METADATA_PATH, add_error_page(_get_client_metadata)),
    ]


async def _show_confirmation(request: web.Request, database: Database) -> web.Response:
    """Names the link's owner, since nothing else tells a person that a link was forwarded to them."""
    sign_in = await database.read(get_link_sign_in, request.query.get("token", ""))
    browser_id = _read_browser_id(request, database) or secrets.token_hex(16)
    form = (
        f'<form method="post"><input type="hidden" name="browser_id" value="{browser_id}">'
        "<button>Continue</button></form>"
    )
    response = _render_page(f"Sign in to {sign_in.client.server_name}", _describe_access(sign_in) + form)
    response.set_cookie(
        _get_cookie_name(database), browser_id, httponly=True, samesite="Lax", secure=_is_https(database)
    )
    return response


async def _redirect_to_authorization(request: web.Request, database: Database) -> web.Response:
    browser_id = _read_browser_id(request, database)
    # Another site cannot read the cookie, so its form cannot skip the confirmation page.
    if not browser_id or (await request.post()).get("browser_id") != browser_id:
        raise PermissionDeniedError("Signing in needs cookies. Allow them, and open the link again.")
    url = await database.write(start_authorization, request.query.get("token", ""), browser_id)
    return web.Response(status=303, headers=_HEADERS | {"Location": url})


async def _handle_callback(request: web.Request, database: Database) -> web.Response:
    sign_in = await complete_authorization(database, request.query, _read_browser_id(request, database))
    body = "<p>You can close this page. Anything that was waiting for this now goes on in Slack."
    return _render_page(f"Connected to {sign_in.client.server_name}", body)


async def _get_client_metadata(_: web.Request, database: Database) -> web.Response:
    if not (public_url := database.policy.public_url):
        raise web.HTTPNotFound
    return web.json_response(
        build_client_metadata(public_url) | {"client_id": public_url + CLIENT_METADATA_PATH}
    )


def _describe_access(sign_in: SignIn) -> str:
    account = f"your {escape(sign_in.client.server_name)} account"
    if sign_in.user_id == SHARED_USER_ID:
        return f"<p>This lets the assistant use {account} for <b>everyone who talks to it</b> in Slack."
    return (
        f"<p>This lets the assistant use {account} whenever <b>{escape(sign_in.user_name)}</b> "
        f"({escape(sign_in.user_id)}) asks it to in Slack."
        "<p><b>If that is not you, or if another person sent you this link, close this page.</b>"
    )


def _render_page(title: str, body: str, status: int = 200) -> web.Response:
    text = _PAGE.format(title=escape(title), body=body)
    return web.Response(text=text, status=status, content_type="text/html", headers=_HEADERS)


def _is_https(database: Database) -> bool:
    return (database.policy.public_url or "").startswith("https://")


def _get_cookie_name(database: Database) -> str:
    """With the prefix, a neighbouring subdomain cannot set the cookie."""
    return "__Host-sidethread_browser" if _is_https(database) else "sidethread_browser"


def _read_browser_id(request: web.Request, database: Database) -> str:
    value = request.cookies.get(_get_cookie_name(database), "")
    return value if re.fullmatch("[0-9a-f]{32}", value) else ""
