# ruff: noqa: F811

import pytest
from playwright.async_api import expect

from tests.e2e.playground.support import get_button, send_message, start_playground
from tests.support.oauth.fixtures import (  # noqa: F401
    AGENT_SOURCE,
    authorization,
    tracker,
    write_mcp_config,
)


@pytest.mark.parametrize(("mode", "expected_text"), [("user", "whenever Ann"), ("shared", "for everyone")])
async def test_a_sign_in_works_in_a_browser_with_no_settings(
    page, tmp_path, authorization, tracker, mode, expected_text
):
    (tmp_path / "agent.py").write_text(AGENT_SOURCE)
    write_mcp_config(tmp_path, tracker, mode)
    channel, thread = page.locator("main"), page.locator("aside")
    async with start_playground(tmp_path) as playground:
        await page.goto(playground.url)
        await page.context.add_cookies([{"name": "user", "value": "ann", "url": authorization.issuer}])
        await send_message(channel, "Who am I?")
        await get_button(channel, "Send with @Sidethread").click()

        async with page.expect_popup() as popup_event:
            await thread.get_by_role("link", name="Sign in to tracker").click()
        popup = await popup_event.value
        await expect(popup.locator("body")).to_contain_text(expected_text)
        await get_button(popup, "Continue").click()

        await expect(popup.get_by_role("heading")).to_have_text("Connected to tracker")
        await expect(thread).to_contain_text("account of ann")
