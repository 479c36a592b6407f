import asyncio

import pytest
from slack_bolt import BoltResponse
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.response import SocketModeResponse

from sidethread.fake_slack import FakeSlack


def list_events(event_requests):
    return [request.body["event"] for request in event_requests]


@pytest.fixture
def mention(slack):
    return f"<@{slack.bot_user_id}> hello"


@pytest.fixture
async def connect_socket(client):
    """Return a function that opens a raw Socket Mode connection and returns its list of requests."""
    sockets = []

    async def connect_socket(slack, first_acked_retry=0):
        requests = []

        async def record_request(socket, request):
            requests.append(request)
            if request.retry_attempt >= first_acked_retry:
                await socket.send_socket_mode_response(SocketModeResponse(request.envelope_id))

        client.base_url = slack.api_url
        socket = SocketModeClient(slack.app_token, web_client=client, ping_interval=0.5)
        socket.socket_mode_request_listeners.append(record_request)
        sockets.append(socket)
        await socket.connect()
        await slack.wait_for_connections(len(sockets))
        return requests

    yield connect_socket
    for socket in sockets:
        await socket.close()


async def test_a_mention_arrives_twice_in_alternating_order(slack, event_requests, ann, general, mention):
    first, second = [await slack.post_message(ann, general, mention) for _ in range(2)]
    sent = [delivery.payload["event"]["type"] for delivery in slack.deliveries]
    assert sent == ["message", "app_mention", "app_mention", "message"]
    assert [event["ts"] for event in list_events(event_requests)] == [
        first.ts,
        first.ts,
        second.ts,
        second.ts,
    ]
    assert all(
        ("channel_type" in event) == (event["type"] == "message") for event in list_events(event_requests)
    )


async def test_a_mention_in_a_dm_arrives_once(slack, event_requests, ann, mention):
    await slack.post_message(ann, slack.open_dm(ann), mention)
    assert [(event["type"], event["channel_type"]) for event in list_events(event_requests)] == [
        ("message", "im")
    ]


async def test_replies_include_thread_ts_and_subtype(slack, event_requests, ann, general):
    root = await slack.post_message(ann, general, "root")
    file_share = await slack.post_message(ann, general, "data", thread=root, files=[("a.csv", b"1,2")])
    broadcast = await slack.post_message(ann, general, "all", thread=root.ts, broadcast=True)
    replies = [event for event in list_events(event_requests)[1:] if not event.get("hidden")]
    assert [event["subtype"] for event in replies] == ["file_share", "thread_broadcast"]
    assert {(event["thread_ts"], event["parent_user_id"]) for event in replies} == {(root.ts, ann)}
    assert slack.list_messages(general, root) == [file_share, broadcast]
    assert slack.list_messages(general) == [root, broadcast]


async def test_events_identify_bots_and_external_users(slack, event_requests, general):
    await slack.post_message(slack.add_user("Other", bot=True), general, "beep")
    await slack.post_message(slack.add_user("Bob", external=True), general, "hi")
    bot, external_user = list_events(event_requests)
    assert bot["bot_id"] != slack.bot_id and "subtype" not in bot
    assert external_user["user_team"] != slack.team_id and event_requests[1].body["is_ext_shared_channel"]


async def test_editing_a_mention_emits_it_again_with_a_new_event_id(
    slack, event_requests, ann, general, mention
):
    message = await slack.post_message(ann, general, mention)
    await slack.edit_message(message, mention + "!")
    mention_event, change_event = sorted(list_events(event_requests)[2:], key=lambda event: event["type"])
    assert mention_event["ts"] == change_event["message"]["ts"] == message.ts != change_event["ts"]
    assert "edited" in mention_event and change_event["previous_message"]["text"] == mention
    assert len({request.body["event_id"] for request in event_requests}) == 4


async def test_an_unfurl_and_a_reply_count_change_a_message_without_editing_it(
    slack, event_requests, ann, general
):
    root = await slack.post_message(ann, general, "see <https://example.com>")
    await slack.unfurl_link(root, "https://example.com", "Example")
    await slack.post_message(ann, general, "reply", thread=root)
    await slack.wait_until(lambda: len(event_requests) == 4)
    unfurled, counted = [event["message"] for event in list_events(event_requests) if "message" in event]
    assert (unfurled["attachments"][0]["title"], counted["reply_count"]) == ("Example", 1)
    assert "edited" not in unfurled | counted


async def test_a_typed_message_has_rich_text(slack, ann, general):
    message = await slack.post_message(ann, general, "*a* &amp; `<@U1>`\n```b```", deliver=False)
    section, preformatted = message.blocks[0]["elements"]
    assert section["elements"][:3] == [
        {"type": "text", "text": "a", "style": {"bold": True}},
        {"type": "text", "text": " & "},
        {"type": "user", "user_id": "U1", "style": {"code": True}},
    ]
    assert preformatted == {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": "b"}]}


async def test_a_deleted_root_with_replies_becomes_a_tombstone(slack, event_requests, ann, general):
    root = await slack.post_message(ann, general, "root")
    reply = await slack.post_message(ann, general, "reply", thread=root)
    await slack.wait_until(lambda: len(event_requests) == 3)
    await slack.delete_message(root)
    await slack.delete_message(reply)
    tombstone, deleted = list_events(event_requests)[3:]
    assert (tombstone["subtype"], tombstone["message"]["subtype"]) == ("message_changed", "tombstone")
    assert (deleted["subtype"], deleted["deleted_ts"]) == ("message_deleted", reply.ts)
    assert slack.list_messages(general, root) == []


async def test_redelivered_event_is_a_retry_with_the_same_event_id(slack, event_requests, ann, general):
    message = await slack.post_message(ann, general, "hi", deliver=False)
    await slack.redeliver_events(message)
    await slack.redeliver_events(message)
    assert [request.headers["x-slack-retry-num"] for request in event_requests] == [["1"], ["1"]]
    assert event_requests[0].body["event_id"] == event_requests[1].body["event_id"]


async def test_bot_receives_its_own_messages_unless_echo_is_off(slack, event_requests, post_as_bot):
    slack.echo = False
    await post_as_bot("quiet")
    slack.echo = True
    await post_as_bot("loud")
    await slack.wait_until(lambda: event_requests)
    assert [(event["text"], event["bot_id"]) for event in list_events(event_requests)] == [
        ("loud", slack.bot_id)
    ]


async def test_events_require_subscription_scope_and_membership(slack, event_requests, ann, general, mention):
    slack.events.remove("message.channels")
    slack.scopes.remove("im:history")
    await slack.post_message(ann, general, mention)
    await slack.post_message(ann, slack.open_dm(ann), "hi")
    slack.remove_bot(general)
    await slack.post_message(ann, general, mention)
    assert [event["type"] for event in list_events(event_requests)] == ["app_mention"]
    assert slack.used_scopes == {"app_mentions:read"}


async def test_stop_button_ends_streams_and_does_not_change_the_status(slack, event_requests, ann, client):
    slack.echo, dm = False, slack.open_dm(ann)
    root = await slack.post_message(ann, dm, "go")
    await client.agents_sessions_setStatus(channel_id=dm, thread_ts=root.ts, status="processing")
    stream = await client.chat_startStream(channel=dm, thread_ts=root.ts, markdown_text="Well")
    await slack.click_stop_button(ann, dm, root)
    assert list_events(event_requests)[-1]["streaming_message_ts"] == [stream["ts"]]
    assert not slack.list_messages(dm, root)[0].streaming
    assert slack.statuses[dm, root.ts] == "processing"


@pytest.mark.parametrize("bolt", ["http"], indirect=True)
@pytest.mark.parametrize(("headers", "attempt_count"), [({}, 4), ({"x-slack-no-retry": "1"}, 1)])
async def test_http_error_is_retried_three_times_unless_no_retry_is_set(
    slack, bolt, ann, general, headers, attempt_count
):
    reasons = []

    @bolt.middleware
    async def reject_request(request):
        reasons.append(request.headers.get("x-slack-retry-reason"))
        return BoltResponse(status=500, headers=headers)

    with pytest.raises(AssertionError, match="did not acknowledge"):
        await slack.post_message(ann, general, "hi")
    assert reasons == [None] + [["http_error"]] * (attempt_count - 1)


async def test_event_is_retried_after_an_ack_timeout(connect_socket):
    async with FakeSlack(retry_delays=(0, 0, 0), ack_timeout=0.3) as slack:
        requests = await connect_socket(slack, first_acked_retry=1)
        await slack.post_message(slack.add_user("Ann"), slack.add_channel("general"), "hi")
    assert [(request.retry_attempt, request.retry_reason) for request in requests[:2]] == [
        (0, ""),
        (1, "http_timeout"),
    ]


async def test_mention_events_are_distributed_across_two_connections(
    slack, connect_socket, ann, general, mention
):
    first_requests, second_requests = await connect_socket(slack), await connect_socket(slack)
    await slack.post_message(ann, general, mention)
    assert (len(first_requests), len(second_requests)) == (1, 1)


async def test_event_during_an_outage_is_delivered_once_as_a_retry(connect_socket):
    async with FakeSlack(retry_delays=[0.1] * 100) as slack:
        requests = await connect_socket(slack)
        slack.is_down = True
        await slack.drop_sockets()
        post_task = asyncio.create_task(
            slack.post_message(slack.add_user("Ann"), slack.add_channel("general"), "hi")
        )
        await slack.wait_until(lambda: slack.calls[-1].error == "service_unavailable" and slack.deliveries)
        assert slack.connection_count == 0
        slack.is_down = False
        await post_task
    [request] = requests
    assert request.retry_attempt > 0
