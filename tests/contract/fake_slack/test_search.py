from tests.contract.fake_slack.support import get_error_code


async def post_mention(slack, user, channel):
    """Return the message's action token."""
    await slack.post_message(user, channel, f"<@{slack.bot_user_id}>", deliver=False)
    return list(slack.action_tokens)[-1]


async def test_search_pages_through_public_channels_only(slack, client, ann, general):
    unjoined, private = slack.add_channel("unjoined"), slack.add_channel("private", private=True)
    for channel in [general] * 20 + [unjoined, private]:
        await slack.post_message(ann, channel, "two budgets", deliver=False)
    slack.remove_bot(unjoined)
    assert slack.action_tokens == {}
    arguments = {"query": "Budget?", "action_token": await post_mention(slack, ann, private)}

    first = await client.assistant_search_context(**arguments)
    last = await client.assistant_search_context(
        **arguments, cursor=first["response_metadata"]["next_cursor"]
    )

    assert [match["channel_id"] for match in first["results"]["messages"]] == [general] * 20
    assert [match["channel_id"] for match in last["results"]["messages"]] == [unjoined]
    assert last["response_metadata"]["next_cursor"] == ""


async def test_search_checks_its_token_arguments_scope_and_rate(slack, client, ann, general):
    guest_token = await post_mention(slack, slack.add_user("Gus", guest=True), general)
    valid = {"query": "budget", "action_token": await post_mention(slack, ann, general)}
    slack.rate_limits = True

    async def get_search_error(**overrides):
        return await get_error_code(client.assistant_search_context(**valid | overrides))

    assert await get_search_error(action_token=None) == "invalid_action_token"
    assert await get_search_error(action_token=guest_token) == "restricted_action"
    assert await get_search_error(query="") == "missing_query"
    assert await get_search_error(query="x" * 1001) == "query_too_long"
    assert await get_search_error(limit=21) == "invalid_arguments"
    slack.scopes.remove("search:read.public")
    assert [await get_search_error() for _ in range(6)] == ["missing_scope"] * 5 + ["ratelimited"]
