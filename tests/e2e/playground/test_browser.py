"""End-to-end tests of the playground in headless Chromium."""

import asyncio

from playwright.async_api import expect

from bot.text import render_markdown_messages
from sidethread.fake_slack import Message
from tests.e2e.playground.support import (
    ECHO_AGENT,
    get_button,
    parse_playground_url,
    send_message,
    start_playground,
)
from tests.support.processes import Process


async def test_demo_runs_end_to_end_with_no_configuration(page, tmp_path):
    channel, thread, modal = page.locator("main"), page.locator("aside"), page.locator("dialog")
    writer = channel.locator("article", has_text="Draft the notes").first
    deployer = channel.locator("article", has_text="Test release 2.4").first
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))

    async with Process(tmp_path, "run", "--or-playground") as process:
        assert "No Slack token is set" in process.output
        await page.goto(parse_playground_url(process))
        await expect(page.get_by_role("note")).to_contain_text("Scripted demo")

        await send_message(channel, "Get release 2.4 ready")
        await get_button(channel, "Send with @Sidethread").click()
        await expect(thread).to_contain_text("I started two tasks")
        await expect(writer).to_contain_text("Reading change")

        await get_button(thread, "How is it going?").click()
        await expect(thread).to_contain_text("The writer is at work.")

        await thread.locator(".plan-task", has_text="writer").get_by_role("link").click()
        await get_button(thread, "Only the bug fixes, please").click()
        async with page.expect_download() as download:
            await thread.get_by_role("link", name="release-notes.md").click()
        notes = await asyncio.to_thread((await (await download.value).path()).read_text)
        assert "Totals round to the cent" in notes and "Dark mode" not in notes

        await thread.get_by_role("link", name="original thread").click()
        await expect(thread).to_contain_text("The writer reports: The notes for 2.4 are ready.")

        await get_button(page, "Bob").click()
        await get_button(thread, "Approve").click()
        await expect(thread).to_contain_text("Only @Ann can decide")
        await get_button(page, "Ann").click()
        await expect(thread).not_to_contain_text("Only @Ann can decide")

        await get_button(thread, "Edit").click()
        await modal.get_by_label("environment").fill("the moon")
        await get_button(modal, "Approve").click()
        await expect(modal).to_contain_text("Enter one of: staging, production.")
        await modal.get_by_label("environment").fill("production")
        await modal.get_by_label("environment").press("Enter")
        await expect(thread).to_contain_text("Edited and approved by @Ann")
        await expect(thread).to_contain_text("Release 2.4 is live on production.")
        await expect(deployer).to_contain_text("success")

        await send_message(channel, "/tasks")
        await expect(channel.locator("article").last).to_contain_text("Only visible to you")
        await expect(channel.locator("article").last).to_contain_text("deployer")
        await expect(channel.get_by_role("button", name="/alert", exact=True)).to_be_visible()

        assert await process.terminate() == 0
        await expect(page.get_by_role("note")).to_contain_text("not running")
    assert "Traceback" not in process.output
    assert [url for url in requested_urls if not url.startswith(parse_playground_url(process))] == []
    assert list(tmp_path.iterdir()) == []


async def test_direct_message_supports_streaming_uploads_and_the_home_tab(page, tmp_path):
    main, thread = page.locator("main"), page.locator("aside")
    async with start_playground(tmp_path) as playground:
        await page.goto(playground.url)
        await get_button(page, "Direct message").click()
        await get_button(main, "Explain how you work").dblclick()
        await expect(thread.locator("[aria-busy=true]")).to_contain_text("I stay in the conversation")
        await expect(thread.locator("[aria-busy=false] table")).to_contain_text("all of your own")
        await expect(main.locator("article")).to_have_count(1)

        await get_button(thread, "Remember that we ship on Tuesdays").click()
        await get_button(thread, "Undo").click()
        await expect(thread).to_contain_text("@Ann undid that")

        upload = {
            "name": "plan.txt",
            "mimeType": "text/plain",
            "buffer": "Ship on Friday, café after".encode(),
        }
        await thread.locator("input[type=file]").set_input_files(upload)
        await send_message(thread, "/tasks")
        await expect(page.get_by_role("alert")).to_contain_text("no slash commands in a thread")
        await expect(thread.get_by_label("Message")).to_have_value("/tasks")
        await send_message(thread, "")  # The refused draft has kept its file.
        await expect(thread.locator("pre").last).to_contain_text("Ship on Friday, café after")

        binary_upload = {"name": "dump.bin", "mimeType": "application/octet-stream", "buffer": b"\0\xff" * 9}
        await thread.locator("input[type=file]").set_input_files(binary_upload)
        await get_button(thread, "Send").click()
        await expect(thread).to_contain_text("I cannot read that file")

        await send_message(thread, "get the release ready")
        await expect(thread).to_contain_text("I started two tasks")
        await get_button(page, "App Home").click()
        row = main.locator("#home .section", has_text="Test release 2.4")
        await get_button(row, "Cancel").click()
        await expect(row).to_contain_text("cancelled")
        await expect(main.locator("#home .section", has_text="Draft the notes")).not_to_contain_text(
            "cancelled"
        )

        await get_button(page, "Bob").click()
        await get_button(page, "Direct message").click()
        await expect(main.locator("article")).to_have_count(0)


async def check_drafts_and_selection_survive_navigation_and_reload(page):
    channel_draft, thread_draft = (page.locator(pane).get_by_label("Message") for pane in ("main", "aside"))
    await channel_draft.fill("for the channel")
    await thread_draft.fill("for the thread")
    await get_button(page, "Bob").click()
    await expect(channel_draft).to_have_value("")
    await expect(thread_draft).to_have_value("")
    await page.go_back()
    await page.reload()
    await expect(page.locator("aside")).to_contain_text("Echo:")
    await expect(channel_draft).to_have_value("for the channel")
    await expect(thread_draft).to_have_value("for the thread")


async def check_private_channel_is_visible_only_to_members(page):
    await get_button(page, "🔒 hiring").click()
    await expect(page.locator("main")).to_contain_text("Two candidates")
    await send_message(page.locator("main"), "@Sidethread is #general public?")
    await expect(page.locator("main .mention")).to_have_text(["@Sidethread", "#general"])
    await expect(page.locator("aside")).to_contain_text("Echo:")
    await get_button(page, "Bob").click()
    await expect(page.locator("main h2")).to_have_text("# general")
    await expect(page.locator("body")).not_to_contain_text("hiring")


async def check_wide_table_scrolls_on_a_phone(page, slack):
    await page.set_viewport_size({"width": 375, "height": 667})
    [channel] = (channel for channel in slack.channels.values() if channel.name == "general")
    table_text = f"{'| Availability ' * 12}|\n{'|---' * 12}|\n{'| 99.95% ' * 12}|"
    [payload] = render_markdown_messages(table_text)
    slack.restore_message(Message(channel.id, slack.generate_ts(), slack.bot_user_id, blocks=payload.blocks))
    table = page.locator("main table")
    assert await table.evaluate("table => table.scrollWidth > table.clientWidth")
    assert (await table.locator("td").first.bounding_box())["height"] < 40  # No word is wrapped.
    assert (await page.locator("main").bounding_box())["width"] == 375
    for selector in ("html", "main .messages"):
        assert await page.locator(selector).evaluate("element => element.scrollWidth") == 375


async def test_page_escapes_markup_keeps_drafts_hides_private_channels_and_fits_a_phone(page, tmp_path):
    (tmp_path / "agent.py").write_text(ECHO_AGENT)
    markup = (
        '<img src=x onerror=alert(1)> <b id="xss">&amp;</b> [go](javascript:alert(1)) ![](/static/icon.svg)'
    )
    async with start_playground(tmp_path) as playground:
        await page.goto(playground.url)
        await expect(page.get_by_role("note")).to_contain_text("Your agent.py is running")
        await send_message(page.locator("main"), f"@sidethread {markup}")
        user_message, echo_reply = (
            page.locator("aside .body").nth(0),
            page.locator("aside .body").nth(1),
        )
        await expect(user_message).to_contain_text(markup)
        await expect(echo_reply).to_contain_text("<img src=x onerror=alert(1)>")
        await expect(page.locator(".body :is(img, #xss, a[href^=javascript])")).to_have_count(0)

        await check_drafts_and_selection_survive_navigation_and_reload(page)
        await check_private_channel_is_visible_only_to_members(page)
        await check_wide_table_scrolls_on_a_phone(page, playground.slack)
