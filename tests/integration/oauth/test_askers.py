"""Whose grant a call uses."""

import pytest

from agents.api import FiringSpec, Schedule, start_firing
from agents.db.schedules import insert_schedule
from tests.integration.oauth.conftest import WHOAMI, connect_user, dump_database, on_default_setup
from tests.support.fake_model import block_model, call_tool, start_task
from tests.support.harness import ThreadClient
from tests.support.oauth.browser import Browser, wait_for_link

pytestmark = on_default_setup


@pytest.fixture
async def bot(start_bot, tracker):
    """Ann has signed in."""
    bot = await start_bot()
    await connect_user(bot, bot.ann, "ann")
    tracker.calls.clear()
    return bot


async def test_each_turn_of_a_shared_thread_runs_as_its_own_asker(bot, tracker):
    thread = await bot.start_conversation(WHOAMI)
    await thread.wait_for_reply("account of ann")

    await thread.send_message(WHOAMI, bot.bob, mention=True)
    await Browser("bob").sign_in(await wait_for_link(bot.slack, bot.bob))
    await thread.wait_for_reply("account of bob")
    await thread.send_message(start_task(WHOAMI), mention=True)
    await thread.wait_for_reply("Report: Did: account of ann")

    assert [user for _, user in tracker.calls] == ["ann", "bob", "ann"]


async def test_a_task_that_someone_else_steers_uses_an_account_only_with_its_owners_consent(
    bot, tracker, fake_model
):
    await bot.start_conversation(start_task(block_model("first")))
    task = await bot.wait_for_task()
    await fake_model.wait_until_blocked("first")

    await task.send_message(WHOAMI, bot.bob)
    await bot.wait_until_ingested()
    fake_model.release("first")
    request = await task.wait_for_reply("may I use your")
    await bot.slack.click_button(bot.ann, request, "Use my account")
    await bot.wait_for_ephemeral(bot.ann, "Only")
    assert tracker.calls == []
    await bot.slack.click_button(bot.bob, request, "Use my account")
    await Browser("bob").sign_in(await wait_for_link(bot.slack, bot.bob))

    await task.wait_for_reply("account of bob")
    assert tracker.calls == [("whoami", "bob")]


async def test_a_form_is_for_the_person_whose_grant_made_the_call_and_stores_no_token(bot, authorization):
    await connect_user(bot, bot.bob, "bob")
    conversation = await bot.start_conversation(start_task("first"))
    await conversation.wait_for_reply("Report: Heard: first")
    task = await bot.wait_for_task()

    await task.send_message(call_tool("tracker_ask_name"), bot.bob)

    question = await task.wait_for_reply("Which name for [secret:tracker]?")
    await bot.slack.click_button(bot.ann, question, "Answer")
    await bot.wait_for_ephemeral(bot.ann, f"Only <@{bot.bob}>")
    await task.send_message("Atlas", bot.bob, mention=True)
    await task.wait_for_reply("Atlas named by bob")
    stored_text = await bot.database.read(dump_database)
    assert not [secret for secret in authorization.list_secrets() if secret in stored_text]


async def test_only_the_owners_own_schedule_or_reaction_uses_their_grant(bot, tracker):
    cases = [
        ("schedule", "", "account of ann"),
        ("reaction", "", "account of ann"),
        ("schedule", bot.bob, "so it has none"),
        ("message", "", "so it has none"),
        ("webhook", "", "so it has none"),
    ]
    timing = {"cron": "0 9 1 1 *", "timezone": "UTC", "next_run_at": 2**32}
    schedule = Schedule(id="n", channel_id=bot.channel, owner_id=bot.ann, task="", created_at=0, **timing)
    await bot.database.write(insert_schedule, schedule)
    for index, (kind, editor_id, expected_text) in enumerate(cases):
        channel = bot.slack.add_channel(f"case-{index}")
        prompt = WHOAMI + start_task(WHOAMI)
        spec = FiringSpec(
            id=channel, kind=kind, name="n", owner_id=bot.ann, prompt=prompt, editor_id=editor_id
        )
        await bot.database.write(start_firing, spec, channel)
        await bot.wait_until_idle()

        answers = [text for text in list_texts(bot, channel) if "Did:" in text]
        assert len(answers) >= 2 and all(expected_text in text for text in answers)

    assert tracker.calls == [("whoami", "ann")] * 4


async def test_a_schedule_that_a_webhook_wrote_does_not_use_its_owners_grant(bot, tracker):
    channel = bot.slack.add_channel("builds")
    prompt = call_tool("create_schedule", task=WHOAMI, in_minutes=0.01)
    spec = FiringSpec(id="1", kind="webhook", name="ci", owner_id=bot.ann, prompt=prompt)
    await bot.database.write(start_firing, spec, channel)
    root = await bot.slack.wait_until(lambda: next(iter(bot.slack.list_messages(channel)), None))
    thread = ThreadClient(bot.slack, root, bot.ann)

    await bot.slack.click_button(bot.ann, await thread.wait_for_reply("asks to run"), "Approve")

    await thread.wait_for_reply("so it has none")
    assert tracker.calls == []


async def test_a_call_that_an_approver_edits_needs_the_askers_consent(start_bot, tracker, harness):
    bot = await start_bot(interrupt_on={"tracker_close_ticket": {"approvers": [harness.bob]}})
    thread = await connect_user(bot, bot.ann, "ann")
    await thread.send_message(call_tool("tracker_close_ticket", ticket="T1"))
    await bot.slack.click_button(bot.bob, await thread.wait_for_reply("asks to run"), "Edit")
    await bot.slack.submit_modal(bot.bob, {"argument:0": "T2"})

    await bot.slack.click_button(bot.ann, await thread.wait_for_reply("may I use your"), "Decline")

    await thread.wait_for_reply("the person declined")
    assert tracker.calls == [("whoami", "ann")]


def list_texts(bot, channel):
    roots = bot.slack.list_messages(channel)
    return [
        message.content for root in roots for message in [root, *bot.slack.list_messages(channel, root.ts)]
    ]
