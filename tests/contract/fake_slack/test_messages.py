import aiohttp
import pytest
from slack_sdk.errors import SlackApiError

from tests.contract.fake_slack.support import build_section, get_error_code

METADATA = {"event_type": "delivery", "event_payload": {"id": "7"}}


@pytest.fixture
async def root(slack, ann, general):
    return await slack.post_message(ann, general, "root", deliver=False)


async def test_reply_is_stored_in_its_thread(slack, client, post_as_bot, general, root, ann):
    response = await post_as_bot(f"<@{ann}> a &lt; b", thread_ts=root.ts)
    [reply] = slack.list_messages(general, root)
    assert (reply.ts, reply.content, reply.mentions) == (response["ts"], f"<@{ann}> a < b", [ann])
    assert response["message"]["thread_ts"] == root.ts
    link = await client.chat_getPermalink(channel=general, message_ts=reply.ts)
    assert f"thread_ts={root.ts}" in link["permalink"]
    assert (slack.violations, slack.used_scopes) == ([], {"chat:write", "channels:history"})


@pytest.mark.parametrize("reply_count", [0, 1])
async def test_reply_to_a_deleted_root_is_top_level(slack, post_as_bot, general, root, reply_count):
    for _ in range(reply_count):
        await post_as_bot(thread_ts=root.ts)
    await slack.delete_message(root, wait=False)
    response = await post_as_bot("late", thread_ts=root.ts)
    assert "thread_ts" not in response["message"]
    assert slack.list_messages(general)[-1].text == "late"


async def test_request_that_slack_accepts_but_alters_is_a_violation(
    slack, client, post_as_bot, general, root
):
    reply = await post_as_bot(thread_ts=root.ts)
    await post_as_bot(thread_ts=reply["ts"])
    await post_as_bot("x" * 4001)
    await client.chat_postMessage(channel=general, text="link")
    dropped = await post_as_bot(metadata=METADATA | {"event_type": "a.b"})
    await post_as_bot(slack.bot_token)
    assert [len(message.text) for message in slack.list_messages(general)[1:3]] == [4000, 1]
    assert dropped["warning"] and "metadata" not in dropped["message"]
    causes = ["nest", "4001", "unfurl", "metadata", "token"]
    assert all(cause in violation for cause, violation in zip(causes, slack.violations, strict=True))


@pytest.mark.parametrize(
    ("args", "code"),
    [
        ({"text": " "}, "no_text"),
        ({"blocks": [build_section("x")] * 51}, "invalid_blocks"),
        ({"blocks": "[oops"}, "invalid_blocks_format"),
        ({"markdown_text": "both"}, "markdown_text_conflict"),
        ({"thread_ts": 1.5}, "invalid_thread_ts"),
    ],
)
@pytest.mark.filterwarnings("ignore:The top-level `text` argument is missing")
async def test_malformed_post_is_rejected_and_recorded(slack, post_as_bot, general, args, code):
    assert await get_error_code(post_as_bot(**args)) == code == slack.calls[-1].error
    assert code in slack.violations[0]
    assert slack.list_messages(general) == []


async def test_an_update_with_only_text_deletes_blocks_and_keeps_metadata(
    slack, client, post_as_bot, general
):
    await post_as_bot(blocks=[build_section("card")], metadata=METADATA)
    [message] = slack.list_messages(general)
    assert message.content == "card"
    assert (
        await get_error_code(client.chat_update(channel=general, ts=message.ts, text="é" * 2001))
        == "msg_too_long"
    )
    await client.chat_update(channel=general, ts=message.ts, text="bare")
    assert (message.content, message.blocks, message.metadata, message.edit_count) == (
        "bare",
        [],
        METADATA,
        1,
    )


async def test_the_bot_changes_only_its_own_messages(slack, client, post_as_bot, general, root):
    assert (
        await get_error_code(client.chat_update(channel=general, ts=root.ts, text="x"))
        == "cant_update_message"
    )
    assert await get_error_code(client.chat_delete(channel=general, ts=root.ts)) == "cant_delete_message"
    ts = (await post_as_bot())["ts"]
    await client.chat_delete(channel=general, ts=ts)
    assert await get_error_code(client.chat_delete(channel=general, ts=ts)) == "message_not_found"
    assert slack.list_messages(general) == [root]


async def test_ephemeral_message_requires_a_member_and_an_existing_thread(
    slack, client, post_as_bot, ann, general, root
):
    empty = slack.add_channel("empty", members=[])
    assert (
        await get_error_code(client.chat_postEphemeral(channel=empty, user=ann, text="x"))
        == "user_not_in_channel"
    )
    await client.chat_postEphemeral(channel=general, user=ann, text="lost", thread_ts=root.ts)
    await post_as_bot(thread_ts=root.ts)
    await client.chat_postEphemeral(channel=general, user=ann, text="seen", thread_ts=root.ts)
    assert [(message.recipient, message.text) for message in slack.ephemerals] == [(ann, "seen")]


async def test_a_removed_bot_can_still_send_a_dm(slack, client, post_as_bot, ann, general):
    private_channel = slack.add_channel("secret", private=True)
    slack.remove_bot(general)
    slack.remove_bot(private_channel)
    assert await get_error_code(post_as_bot()) == "not_in_channel"
    assert await get_error_code(post_as_bot(channel=private_channel)) == "channel_not_found"
    opened = await client.conversations_open(users=[ann])
    assert (await post_as_bot(channel=ann))["channel"] == opened["channel"]["id"] == slack.open_dm(ann)
    assert slack.violations == []


async def test_a_reaction_is_added_and_removed_once(client, general, root):
    reaction = {"channel": general, "timestamp": root.ts, "name": "eyes"}
    await client.reactions_add(**reaction)
    assert root.reactions == ["eyes"]
    assert await get_error_code(client.reactions_add(**reaction)) == "already_reacted"
    await client.reactions_remove(**reaction)
    assert await get_error_code(client.reactions_remove(**reaction)) == "no_reaction"


async def test_status_persists_after_a_post_and_requires_agent_features(
    slack, client, post_as_bot, general, root
):
    def set_status(status):
        return client.agents_sessions_setStatus(channel_id=general, thread_ts=root.ts, status=status)

    await set_status("processing")
    await post_as_bot(thread_ts=root.ts)
    assert await get_error_code(set_status("thinking")) == "invalid_status"
    slack.agent_features = False
    assert await get_error_code(set_status("active")) == "feature_disabled"
    assert slack.statuses == {(general, root.ts): "processing"}


async def test_session_title_counts_only_at_creation_and_sessions_require_membership(
    slack, client, general, root
):
    session = {"channel_id": general, "thread_ts": root.ts}
    assert (
        await get_error_code(client.agents_sessions_rename(**session, title="Early")) == "session_not_found"
    )
    for title in ("First", "Second"):
        response = await client.agents_sessions_setStatus(**session, status="active", title=title)
        assert response["title"] == "First"
    slack.remove_bot(general)
    assert (
        await get_error_code(client.agents_sessions_setStatus(**session, status="active")) == "not_authorized"
    )


async def test_invalid_field_is_located_by_a_json_pointer(client, post_as_bot):
    task = {"task_id": "a", "title": "A", "status": "completed"}
    blocks = [{"type": "plan", "title": "Plan", "tasks": [task]}]
    with pytest.raises(SlackApiError, match=r"json-pointer:/blocks/0/tasks/0/status"):
        await post_as_bot(blocks=blocks)
    with pytest.raises(SlackApiError) as raised:
        await client.blocks_validate(blocks=blocks)
    assert [error["pointer"] for error in raised.value.response["errors"]] == ["/0/tasks/0/status"]


async def test_metadata_is_read_back_only_on_request(client, post_as_bot, general):
    await post_as_bot(metadata=METADATA)
    assert "metadata" not in (await client.conversations_history(channel=general))["messages"][0]
    full = await client.conversations_history(channel=general, include_all_metadata=True)
    assert full["messages"][0]["metadata"] == METADATA


async def collect_page_texts(call):
    return [[message["text"] for message in page["messages"]] async for page in await call]


async def test_replies_paginate_forwards_with_the_root_on_every_page(slack, client, ann, general, root):
    sent = [await slack.post_message(ann, general, text, thread=root, deliver=False) for text in "abc"]

    def get_replies(**args):
        return collect_page_texts(client.conversations_replies(channel=general, ts=root.ts, **args))

    assert await get_replies(limit=2) == [["root", "a", "b"], ["root", "c"]]
    assert await get_replies(oldest=sent[1].ts) == [["root", "c"]]
    assert await get_error_code(get_replies(cursor="made-up")) == "invalid_cursor"
    assert await get_error_code(client.conversations_replies(channel=general, ts="1.0")) == "thread_not_found"


async def test_history_paginates_backwards_within_its_bounds(slack, client, ann, general):
    sent = [await slack.post_message(ann, general, text, deliver=False) for text in "abcde"]
    bounds = {"channel": general, "oldest": sent[1].ts, "latest": sent[3].ts}
    assert await collect_page_texts(client.conversations_history(**bounds)) == [["c"]]
    assert await collect_page_texts(client.conversations_history(**bounds, inclusive=True, limit=2)) == [
        ["d", "c"],
        ["b"],
    ]


async def test_users_and_their_channels_can_be_queried(slack, client, ann, general):
    guest = slack.add_user("Bob", guest=True)
    private_channel = slack.add_channel("secret", private=True, members=[ann])
    assert (await client.users_info(user=guest))["user"]["is_restricted"]
    assert (await client.conversations_info(channel=private_channel))["channel"]["is_private"]
    pages = await client.conversations_members(channel=general, limit=2)
    assert [page["members"] async for page in pages] == [[slack.bot_user_id, ann], [guest]]
    for user, expected in [(ann, [general, private_channel]), (guest, [general])]:
        response = await client.users_conversations(user=user, types="public_channel,private_channel")
        assert [channel["id"] for channel in response["channels"]] == expected


async def test_arguments_can_be_form_encoded(slack, general):
    form = {"token": slack.bot_token, "channel": general, "blocks": '[{"type": "divider"}]'}
    form |= {"unfurl_links": "0", "unfurl_media": "false"}
    async with aiohttp.ClientSession() as http:
        await http.post(f"{slack.api_url}chat.postMessage", data=form)
    assert (slack.list_messages(general)[0].blocks, slack.violations) == ([{"type": "divider"}], [])
