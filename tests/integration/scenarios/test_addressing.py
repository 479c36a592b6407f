"""Every way to address the bot, on a plain workspace and on Enterprise Grid."""

import pytest

from tests.integration.scenarios.support import DEPLOY, run_tasks_command
from tests.support.fake_model import call_tool, start_task

pytestmark = pytest.mark.parametrize("storage_settings", ["default"], indirect=True)


def build_rich_text(user_id, text):
    elements = [{"type": "user", "user_id": user_id}, {"type": "text", "text": f" {text}"}]
    return [{"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": elements}]}]


async def list_answers(bot, text, **options):
    root = await bot.slack.post_message(bot.ann, bot.channel, text, **options)
    await bot.wait_until_idle()
    return [reply.content for reply in bot.slack.list_messages(bot.channel, root)]


async def test_bot_id_block_and_group_mentions_are_answered_and_code_is_not(bot):
    slack, user_id = bot.slack, bot.slack.bot_user_id
    own_group, other_group = slack.add_user_group(user_id, bot.bob), slack.add_user_group(bot.bob)
    assert await list_answers(bot, f"<@{slack.bot_id}> hello") == ["Heard: hello"]
    assert await list_answers(bot, "hello", blocks=build_rich_text(user_id, "hello")) == ["Heard: hello"]
    assert len(await list_answers(bot, f"<!subteam^{own_group}|@oncall> hello")) == 1
    for text in (f"<!subteam^{other_group}> hello", f"type `<@{user_id}> hi`", f"```\n<@{user_id}> hi\n```"):
        assert await list_answers(bot, text) == []
    assert await list_answers(bot, "look", attachments=[{"is_share": True, "text": f"<@{user_id}> hi"}]) == []
    assert sum(call.method == "usergroups.list" for call in slack.calls) == 1


async def test_app_without_the_user_group_scope_still_works(bot):
    slack = bot.slack
    slack.scopes.remove("usergroups:read")
    group = f"<!subteam^{slack.add_user_group(slack.bot_user_id)}>"
    assert await list_answers(bot, f"{group} hello") == []
    assert len(await list_answers(bot, f"<@{slack.bot_user_id}> tell {group}")) == 1


async def test_decision_can_mention_the_bot_by_any_of_its_ids(bot):
    slack = bot.slack
    grid_blocks = build_rich_text(slack.bot_user_id, "approve")
    for text, blocks in ((f"<@{slack.bot_id}> approve", None), ("<@W0SIDETHREAD> approve", grid_blocks)):
        conversation = await bot.start_conversation(DEPLOY)
        await conversation.wait_for_reply("asks to run")
        await conversation.send_message(text, blocks=blocks)
        await conversation.wait_for_reply("deployed prod")


async def test_person_who_posts_through_an_app_is_answered_but_cannot_approve(bot, fake_model):
    conversation = await bot.start_conversation(DEPLOY, via_app=True)
    await conversation.wait_for_reply("asks to run")
    assert 'from="Ann"' in bot.model.history
    for text in ("yes", "approve"):
        await conversation.send_message(text, via_app=True)
    await bot.wait_for_ephemeral(bot.ann, "sent through an app")
    await bot.wait_until_idle()
    assert fake_model.executed == []
    await conversation.send_message("approve")
    await conversation.wait_for_reply("deployed prod")


@pytest.mark.parametrize("is_org_install", [False, True])
async def test_grid_colleague_is_a_member_and_another_organisation_is_not(harness, start_bot, is_org_install):
    slack = harness.slack
    slack.enterprise_id, slack.is_org_install = "E0ORGANISATION", is_org_install
    await start_bot()
    colleague = slack.add_user("Cho", sibling=True)
    await harness.start_conversation(start_task(call_tool("wait", name="work")), user=colleague)
    task = await harness.wait_for_task()
    tasks = await run_tasks_command(harness, "all", user=colleague)
    assert task.id in tasks.content
    group_id = slack.add_user_group(slack.bot_user_id)
    root = await slack.post_message(harness.ann, harness.channel, f"<!subteam^{group_id}> hello")
    await slack.wait_until(lambda: slack.list_messages(harness.channel, root))
    for user in (slack.add_user("Gus", sibling=True, guest=True), slack.add_user("Eve", external=True)):
        await harness.start_conversation("hello", user=user, channel=slack.open_dm(user))
        await harness.wait_for_ephemeral(user, "only for full members")


async def test_bot_answers_after_slack_refreshes_its_socket(bot):
    await bot.slack.refresh_sockets()
    await bot.slack.wait_for_connections()
    await (await bot.start_conversation("hello")).wait_for_reply("Heard: hello")
    assert sum(call.method == "apps.connections.open" for call in bot.slack.calls) >= 2
    await bot.slack.wait_until(lambda: bot.slack.connection_count == 1)
