"""The App Home tab."""

import pytest

from tests.integration.scenarios.support import DEPLOY
from tests.support.fake_model import block_model, call_tool, start_task

on_default_setup = pytest.mark.parametrize("storage_settings", ["default"], indirect=True)


def list_calls(slack, method):
    return [call for call in slack.calls if call.method == method]


async def test_home_shows_help_and_tasks_and_handles_buttons(bot):
    assert "Mention me in a channel" in (await bot.slack.open_home(bot.ann)).content
    conversation = await bot.start_conversation(
        start_task(call_tool("deploy", target="prod"))
        + start_task(block_model("a") + "long job")
        + start_task("quick job")
    )
    await conversation.wait_for_reply("asks to run")
    await conversation.wait_for_reply("Report: Heard: quick job")
    home = await bot.slack.open_home(bot.ann)
    expected_order = ["Waiting for you", "target: prod", "In progress", "long job", "Finished", "quick job"]
    assert sorted(expected_order, key=home.content.index) == expected_order
    assert "job" not in (await bot.slack.open_home(bot.bob)).content

    await bot.slack.click_button(bot.ann, home, "Approve")
    await conversation.wait_for_reply("deployed prod")
    await bot.slack.wait_until(lambda: "Waiting for you" not in bot.slack.homes[bot.ann].content)
    await bot.slack.click_button(bot.ann, await bot.slack.open_home(bot.ann), "Cancel")
    task = await bot.wait_for_task("long job")
    await task.wait_for_card_text("cancelled")


async def test_home_hides_requests_from_channels_that_the_approver_is_not_in(harness, start_bot):
    await start_bot(settings={"approvers": harness.bob})
    conversation = await harness.start_conversation(call_tool("deploy", target="public"))
    await conversation.wait_for_reply("asks to run")
    direct_conversation = await harness.start_conversation(
        call_tool("deploy", target="hidden"), channel=harness.slack.open_dm(harness.ann)
    )
    assert "cannot see this DM" in (await direct_conversation.wait_for_reply("asks to run")).content
    home = (await harness.slack.open_home(harness.bob)).content
    assert "public" in home
    assert "hidden" not in home


async def test_open_home_follows_its_tasks_and_requests_across_a_restart(harness, start_bot, fake_model):
    slack, settings = harness.slack, {"approvers": harness.bob}
    await start_bot(settings=settings)
    home, approver_home = await slack.open_home(harness.ann), await slack.open_home(harness.bob)
    await slack.open_home(bystander := slack.add_user("Cy"))
    await harness.restart(**settings)

    await harness.start_conversation(start_task(block_model("slow") + DEPLOY))
    await slack.wait_until(lambda: "running" in home.content)
    fake_model.release("slow")
    await slack.wait_until(lambda: "Approve" in approver_home.buttons and "waiting" in home.content)
    task = await harness.wait_for_task()
    await slack.click_button(harness.bob, await task.wait_for_reply("asks to run"), "Approve")
    await slack.wait_until(lambda: "Finished" in home.content and approver_home.buttons == [])

    new_channel = slack.add_channel("new")  # not among the channels that the last update saw
    await harness.start_conversation(start_task("second job"), channel=new_channel)
    await slack.wait_until(lambda: "success · second job" in home.content)
    assert [call.args["user_id"] for call in list_calls(slack, "views.publish")].count(bystander) == 1


@on_default_setup
async def test_home_is_not_published_for_a_user_who_has_not_opened_it_lately(bot, monkeypatch):
    await bot.slack.open_home(bot.ann)
    monkeypatch.setattr("bot.db.home_visits.VISIT_LIFETIME_SECONDS", 0)
    conversation = await bot.start_conversation(start_task("job"))
    await conversation.wait_for_reply("Report")
    await bot.stop()  # flushes the pending updates
    assert len(list_calls(bot.slack, "views.publish")) == 1


@on_default_setup
@pytest.mark.parametrize("method", ["users.conversations", "views.publish"])
async def test_last_view_stays_during_a_rate_limit_and_is_then_updated(bot, fake_model, method):
    await bot.start_conversation(start_task(block_model("slow")))
    await fake_model.wait_until_blocked("slow")
    home = await bot.slack.open_home(bot.ann)
    bot.slack.inject_failure(method, "ratelimited", retry_after=3)  # longer than the ack timeout
    reopening = bot.slack.spawn_task(bot.slack.open_home(bot.ann))
    await bot.slack.wait_until(lambda: list_calls(bot.slack, method)[-1].error)
    assert "running" in home.content
    published_count = len(list_calls(bot.slack, "views.publish"))

    fake_model.release("slow")
    await reopening
    await bot.slack.wait_until(lambda: "Finished" in home.content)
    later_views = [call.args["view"] for call in list_calls(bot.slack, "views.publish")[published_count:]]
    assert all("worker" in str(view) for view in later_views)


@on_default_setup
async def test_each_request_names_its_task_and_channel(bot):
    locations = {bot.channel: f"<#{bot.channel}>", bot.slack.open_dm(bot.ann): "our DM"}
    expected_origins = []
    for (channel, location), name in zip(locations.items(), ["shop", "blog"], strict=True):
        conversation = await bot.start_conversation(start_task(f"ship the {name}\n{DEPLOY}"), channel=channel)
        await conversation.wait_for_reply("asks to run")
        task = await bot.wait_for_task(channel=channel)
        expected_origins.append(f"|Request 1> in {location} · task `{task.id}` · ship the {name}")
    home = await bot.slack.open_home(bot.ann)
    assert [origin for origin in expected_origins if origin not in home.content] == []
