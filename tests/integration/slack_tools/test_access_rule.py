"""Which channels the Slack tools read, for each asker and audience."""

import pytest

from bot.reader import history
from bot.reader.access import ACCESS_DENIED
from bot.slack import users
from tests.integration.slack_tools.support import add_message, build_link, on_sqlite_only, run_tools
from tests.support.fake_model import block_model, call_tool, start_task

pytestmark = on_sqlite_only

PUBLIC = {"public", "other-public", "with-guest"}
PRIVATE = {"private", "private-with-guest", "group-dm", "connect", "private-connect"}
# By destination. Ann asks. Every other source must be refused.
READABLE_SOURCES = {
    "public": PUBLIC,
    "other-public": PUBLIC,
    "private": PUBLIC | {"private"},
    "group-dm": PUBLIC | {"group-dm"},
    "dm": PUBLIC | PRIVATE | {"dm"},
    "with-guest": {"with-guest"},
    "private-with-guest": {"private-with-guest"},
    "connect": {"connect"},
    "private-connect": {"private-connect"},
}
# Slack's search returns only public channels to a bot.
SEARCHABLE_SOURCES = PUBLIC | {"connect"}


def create_channels(slack, ann, bob):
    guest, outsider = slack.add_user("Gus", guest=True), slack.add_user("Eve", external=True)
    members_by_name = {
        "public": [ann, bob],
        "other-public": [ann, bob],
        "with-guest": [ann, bob, guest],
        "connect": [ann, bob, outsider],
        "without-bot": [ann, bob],
        "unlisted": [ann, bob],
        "unlisted-connect": [ann, bob, outsider],
        "connect-without-ann": [bob, outsider],
        "private": [ann, bob],
        "private-with-guest": [ann, bob, guest],
        "private-connect": [ann, bob, outsider],
        "private-without-ann": [bob],
        "private-without-bot": [ann, bob],
    }
    channels = {
        name: slack.add_channel(name, private=name.startswith("private"), members=members)
        for name, members in members_by_name.items()
    }
    slack.remove_bot(channels["without-bot"])
    slack.remove_bot(channels["private-without-bot"])
    return channels | {
        "dm": slack.open_dm(ann),
        "other-dm": slack.open_dm(bob),
        "group-dm": slack.open_dm(ann, bob),
        "group-dm-without-ann": slack.open_dm(bob, slack.add_user("Cat")),
    }


@pytest.mark.slow
async def test_each_destination_reads_exactly_its_sources(harness, start_bot, slack, monkeypatch):
    monkeypatch.setattr(history, "MAX_CALLS_PER_MINUTE", 1000)
    channels = create_channels(slack, harness.ann, harness.bob)
    messages = {
        name: add_message(slack, id_, harness.bob, f"budget of={name}=") for name, id_ in channels.items()
    }
    allowed_ids = [id_ for name, id_ in channels.items() if not name.startswith("unlisted")]
    await start_bot(settings={"allowed_channels": ",".join(allowed_ids)})
    commands = "".join(
        call_tool("read_channel", channel=message.channel, latest=f"{float(message.ts) + 0.001:.6f}")
        + call_tool("read_thread", link=build_link(slack, message))
        for message in messages.values()
    )
    commands += call_tool("read_channel", channel="no-such-channel") + call_tool(
        "search_slack", question="budget"
    )

    for destination, expected_sources in READABLE_SOURCES.items():
        prompt_count = len(harness.model.prompts)
        *results, missing_result, _ = await run_tools(harness, commands, channel=channels[destination])

        assert missing_result == ACCESS_DENIED
        for index, result in enumerate(results):
            source = list(messages)[index // 2]
            is_expected = f"of={source}=" in result if source in expected_sources else result == ACCESS_DENIED
            assert is_expected, f"{source} from {destination}: {result}"
        search_input = "".join(p.text for p in harness.model.prompts[prompt_count:] if not p.tools)
        found_sources = {name for name in channels if f"of={name}=" in search_input}
        assert found_sources == expected_sources & SEARCHABLE_SOURCES, destination


async def test_the_rule_follows_changes_of_membership(harness, start_bot, slack, fake_model):
    ann, bob = harness.ann, harness.bob
    colleagues = [slack.add_user(f"Colleague {index}") for index in range(1100)]
    team = slack.add_channel("team", private=True, members=[ann, bob, *colleagues])
    add_message(slack, team, bob, "the offer is 90k")
    add_message(slack, harness.channel, bob, "lunch at noon")
    await start_bot()
    read_general = call_tool("read_channel", channel="#general")

    assert "lunch at noon" in (await run_tools(harness, read_general, channel=team))[0]
    assert sum(call.method == "users.info" for call in slack.calls) < 10
    slack.channels[team].members += [slack.add_user(f"New colleague {index}") for index in range(30)]
    assert "lunch at noon" in (await run_tools(harness, read_general, channel=team))[0]
    slack.channels[team].members.append(slack.add_user("Gus", guest=True))
    assert await run_tools(harness, read_general, channel=team) == [ACCESS_DENIED]

    # A task's output falls back to its requester's DM, whoever steers it.
    await harness.start_conversation(start_task(block_model("start")), channel=team)
    task = await harness.wait_for_task(channel=team)
    await fake_model.wait_until_blocked("start")
    slack.channels[team].members.remove(ann)
    await task.send_message(call_tool("read_channel", channel="here"), user=bob)
    fake_model.release("start")
    await task.wait_for_reply("may not be read here")
    assert not any("90k" in prompt.text for prompt in harness.model.prompts)


async def test_a_workspace_larger_than_the_user_cache_is_not_refused(harness, start_bot, slack, monkeypatch):
    monkeypatch.setattr(users, "MAX_CACHED_USER_COUNT", 50)
    colleagues = [slack.add_user(f"Colleague {index}") for index in range(100)]
    team = slack.add_channel("team", members=[harness.ann, *colleagues[:30]])
    add_message(slack, harness.channel, harness.bob, "lunch at noon")
    await start_bot()

    [result] = await run_tools(harness, call_tool("read_channel", channel="general"), channel=team)

    assert "lunch at noon" in result


@pytest.mark.parametrize("is_org_install", [False, True])
async def test_on_grid_a_channel_is_public_only_in_its_workspace(harness, start_bot, slack, is_org_install):
    slack.enterprise_id, slack.is_org_install = "E0ORGANISATION", is_org_install
    ann, sibling = harness.ann, slack.add_user("Sam", sibling=True)
    add_message(slack, slack.add_channel("local", members=[ann]), ann, "lunch at noon")
    mixed_channel = slack.add_channel("mixed", members=[ann, sibling])
    org_wide_channel = slack.add_channel("org-wide", members=[ann])  # Sam can read it without joining
    slack.channels[org_wide_channel].is_org_shared = True
    await start_bot()
    read_local = call_tool("read_channel", channel="local")

    assert "lunch at noon" in (await run_tools(harness, read_local, channel=slack.open_dm(ann)))[0]
    assert await run_tools(harness, read_local, channel=mixed_channel) == [ACCESS_DENIED]
    assert await run_tools(harness, read_local, channel=org_wide_channel) == [ACCESS_DENIED]
    assert await run_tools(harness, read_local, user=sibling, channel=slack.open_dm(sibling)) == [
        ACCESS_DENIED
    ]
    [result] = await run_tools(
        harness, call_tool("read_channel", channel="here"), user=sibling, channel=mixed_channel
    )
    assert "#mixed" in result
