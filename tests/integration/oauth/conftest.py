import pytest

from agents.db.schema import metadata
from tests.support.fake_model import call_tool
from tests.support.oauth.browser import Browser, wait_for_link
from tests.support.oauth.fixtures import (  # noqa: F401
    authorization,
    oauth_settings,
    tracker,
    write_mcp_config,
)

WHOAMI = call_tool("call_mcp_tool", name="tracker_whoami", arguments={})
on_default_setup = pytest.mark.parametrize("storage_settings", ["default"], indirect=True)


@pytest.fixture
def start_bot(harness, fake_model, tracker, oauth_settings):  # noqa: F811
    async def start_with_tracker(oauth="user", **overrides):
        write_mcp_config(harness.project_directory, tracker, oauth)
        definition = fake_model.definition | {"mcp_servers": ["tracker"]} | overrides
        definition["subagents"] = [item | {"mcp_servers": ["tracker"]} for item in definition["subagents"]]
        await harness.start(fake_model, settings=oauth_settings, **definition)
        return harness

    return start_with_tracker


def dump_database(transaction):
    return repr([transaction.fetch_all(table.select()) for table in metadata.sorted_tables])


async def connect_user(bot, user, account, occurrence=1):
    """Sign `user` in as `account`, and return the conversation that asked for it."""
    thread = await bot.start_conversation(WHOAMI, user)
    page = await Browser(account).sign_in(await wait_for_link(bot.slack, user, occurrence))
    assert page.status == 200, page.text
    await thread.wait_for_reply(f"account of {account}")
    return thread
