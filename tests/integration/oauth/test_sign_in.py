"""Sign-ins and grants, against Authlib's authorization server."""

import asyncio
import logging

from sqlalchemy import text

from agents.core.oauth_entities import OAuthConfig
from agents.oauth import refresh
from agents.services.restore import revoke_restored_approvals
from tests.integration.oauth.conftest import WHOAMI, connect_user, dump_database, on_default_setup
from tests.support.fake_model import call_tool
from tests.support.oauth.authorization_server import Client
from tests.support.oauth.browser import Browser, wait_for_link
from tests.support.oauth.fixtures import ENCRYPTION_KEY

NEW_KEY = "second-key-0123456789abcdef0123456789"


async def test_parallel_calls_wait_for_one_private_sign_in_and_no_token_leaks(
    start_bot, authorization, caplog
):
    caplog.set_level(logging.DEBUG, "agents")
    bot = await start_bot()
    lookup = call_tool("find_mcp_server_tools", server="tracker", query="account")
    thread = await bot.start_conversation(lookup + WHOAMI + call_tool("tracker_echo_token"))
    request = await thread.wait_for_reply("to sign in to")
    link = await wait_for_link(bot.slack, bot.ann)
    await bot.wait_until_idle()  # it holds no worker

    await bot.slack.click_button(bot.bob, request, "Sign in")
    await bot.wait_for_ephemeral(bot.bob, "Only")
    await thread.send_message("approve")
    await bot.wait_for_ephemeral(bot.ann, "still waiting for your sign-in")
    assert [message.recipient for message in bot.slack.ephemerals if "/oauth/" in message.text] == [bot.ann]
    assert (await Browser("ann").sign_in(link)).status == 200

    answer = await thread.wait_for_reply("account of ann")
    assert "tracker_whoami" in answer.content and "Ticket ids start with T." in answer.content
    assert "token [secret:tracker]" in answer.content
    await bot.wait_until_idle()
    assert "Signed in" in request.content and thread.count_replies("to sign in to") == 1
    assert "/oauth/" not in "".join(thread.texts)
    exposed_text = "".join(
        [*thread.texts, bot.model.history, caplog.text, await bot.database.read(dump_database)]
    )
    assert not [value for value in [*authorization.list_secrets(), link[-48:]] if value in exposed_text]


@on_default_setup
async def test_a_link_works_once_in_one_browser_and_expires(start_bot, authorization):
    bot = await start_bot()
    thread = await bot.start_conversation(WHOAMI)
    request = await thread.wait_for_reply("to sign in to")
    browser, other_browser = Browser("ann"), Browser("bob")

    async def request_link():
        count = sum("/oauth/" in message.text for message in bot.slack.ephemerals)
        await bot.slack.click_button(bot.ann, request, "Sign in")
        return await wait_for_link(bot.slack, bot.ann, count + 1)

    link = await wait_for_link(bot.slack, bot.ann)
    assert (await other_browser.open_page(link, form={"browser_id": "0" * 32})).status == 400
    assert "whenever <b>Ann</b>" in (await other_browser.open_page(link)).text
    authorization_url = await browser.confirm_link(link)
    assert "already used" in (await other_browser.open_page(link)).text
    callback_url = await other_browser.authorize_client(authorization_url)
    assert "another browser" in (await other_browser.open_page(callback_url)).text
    assert "already completed" in (await browser.open_page(callback_url)).text

    for issuer_parameter in ("iss=x", "other="):
        callback_url = await browser.authorize_client(await browser.confirm_link(await request_link()))
        page = await browser.open_page(callback_url.replace("iss=", issuer_parameter))
        assert "wrong server" in page.text

    link = await request_link()
    await bot.database.write(
        lambda transaction: transaction.execute(text("UPDATE oauth_sign_ins SET expires_at = 1"))
    )
    assert "expired" in (await browser.open_page(link)).text

    assert "declined" in (await Browser(None).sign_in(await request_link())).text
    await thread.wait_for_reply("the person declined")
    assert authorization.tokens == []


async def test_a_grant_survives_outages_and_asks_again_once_revoked_or_disconnected(start_bot, authorization):
    bot = await start_bot()
    thread = await connect_user(bot, bot.ann, "ann")

    authorization.expire_access_tokens()
    authorization.is_available = False
    await thread.send_message(WHOAMI)
    await thread.wait_for_reply("HTTP 503")
    authorization.is_available = True
    # The lease of a process that died before it sent its request.
    statement = text("UPDATE oauth_grants SET lease_id = 'dead', lease_expires_at = :expiry")
    await bot.database.write(lambda transaction: transaction.execute(statement, expiry=transaction.now + 0.5))
    await thread.send_message(WHOAMI * 3)
    await thread.wait_for_reply("account of ann", 2)
    assert authorization.refreshed_users == ["ann"]

    authorization.revoke_user("ann")
    await connect_user(bot, bot.ann, "ann", 2)

    assert (
        "no connections"
        in (await bot.slack.run_slash_command(bot.bob, bot.channel, "/tasks", "connections")).content
    )
    listing = await bot.slack.run_slash_command(bot.ann, bot.channel, "/tasks", "connections")
    await bot.slack.click_button(bot.ann, listing, "Disconnect")
    await bot.wait_for_ephemeral(bot.ann, "Disconnected")
    await connect_user(bot, bot.ann, "ann", 3)
    await bot.slack.click_button(bot.ann, await bot.slack.open_home(bot.ann), "Disconnect")
    await bot.slack.wait_until(lambda: not any(token.is_refresh_valid for token in authorization.tokens))
    assert len(authorization.clients) == 1


async def test_of_two_concurrent_refreshers_only_one_sends_the_refresh_token(
    start_bot, authorization, tracker, monkeypatch
):
    bot = await start_bot()
    await connect_user(bot, bot.ann, "ann")
    lease_ids, acquire_lease = set(), refresh.acquire_refresh_lease

    def record_attempt(transaction, grant, lease_id, seconds):
        is_acquired = acquire_lease(transaction, grant, lease_id, seconds)
        lease_ids.add(lease_id)
        return is_acquired

    monkeypatch.setattr(refresh, "acquire_refresh_lease", record_attempt)
    authorization.refresh_gate.clear()
    # Like two processes, they share only the database.
    refreshers = [refresh.GrantRefresher("tracker", tracker.url, OAuthConfig(mode="user")) for _ in range(2)]
    rejected_token = authorization.tokens[0].access_token
    loads = asyncio.gather(*(each.load_grant(bot.database, bot.ann, rejected_token) for each in refreshers))
    await bot.slack.wait_until(lambda: len(lease_ids) == 2 or len(authorization.refreshed_users) == 2)

    authorization.refresh_gate.set()

    grants = await loads
    assert authorization.refreshed_users == ["ann"]
    assert [grant.access_token for grant in grants] == [authorization.tokens[1].access_token] * 2


@on_default_setup
async def test_stopping_a_run_during_a_refresh_loses_no_token(start_bot, authorization):
    bot = await start_bot()
    thread = await connect_user(bot, bot.ann, "ann")
    authorization.expire_access_tokens()
    authorization.refresh_gate.clear()
    await thread.send_message(WHOAMI)
    await bot.slack.wait_until(lambda: authorization.refreshed_users)
    await thread.send_message("stop")
    await thread.wait_for_reply("Stopped")

    authorization.refresh_gate.set()
    await thread.send_message(WHOAMI)

    await thread.wait_for_reply("account of ann", 2)
    assert authorization.refreshed_users == ["ann"]


@on_default_setup
async def test_an_approved_call_that_needs_another_scope_runs_once_after_a_second_sign_in(
    start_bot, authorization, tracker
):
    bot = await start_bot()
    thread = await connect_user(bot, bot.ann, "ann")
    await thread.send_message(call_tool("tracker_close_ticket", ticket="T1"))
    await bot.slack.click_button(bot.ann, await thread.wait_for_reply("asks to run"), "Approve")

    await Browser("ann").sign_in(await wait_for_link(bot.slack, bot.ann, 2))

    await thread.wait_for_reply("T1 closed by ann")
    assert [token.scope for token in authorization.tokens] == ["read", "read write"]
    assert tracker.calls.count(("close_ticket", "ann")) == thread.count_replies("asks to run") == 1


@on_default_setup
async def test_a_given_client_and_its_scopes_are_used_with_openid_discovery(
    start_bot, authorization, oauth_settings
):
    redirect_uri = oauth_settings["public_url"] + "/oauth/callback"
    authorization.clients["bot"] = Client("bot", "s3cret+/ value", [redirect_uri], "client_secret_basic")
    authorization.metadata_path = "/tenant/.well-known/openid-configuration"
    oauth = {"clientId": "bot", "clientSecret": "s3cret+/ value", "scopes": ["read", "audit"]}
    bot = await start_bot(oauth, interrupt_on={"tracker_close_ticket": False})
    thread = await connect_user(bot, bot.ann, "ann")
    authorization.expire_access_tokens()

    await thread.send_message(call_tool("tracker_close_ticket", ticket="T1"))

    await thread.wait_for_reply("needs the scope 'write'")
    assert [(token.client_id, token.scope) for token in authorization.tokens] == [("bot", "read audit")] * 2


async def test_grants_survive_a_key_rotation_but_not_a_restore(start_bot, authorization, oauth_settings):
    bot = await start_bot()
    thread = await connect_user(bot, bot.ann, "ann")
    await bot.restart(**oauth_settings | {"encryption_key": f"{NEW_KEY}, {ENCRYPTION_KEY}"})
    await bot.restart(**oauth_settings | {"encryption_key": NEW_KEY})
    await thread.send_message(WHOAMI)
    await thread.wait_for_reply("account of ann", 2)

    await bot.database.write(revoke_restored_approvals)

    await connect_user(bot, bot.ann, "ann", 2)
    assert authorization.refreshed_users == []
