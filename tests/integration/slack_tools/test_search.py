"""`search_slack`."""

from sqlalchemy import select

from agents.db.schema import threads
from bot.db.schema import action_tokens
from tests.integration.slack_tools.conftest import SEARCH_ANSWER
from tests.integration.slack_tools.support import add_message, build_link, on_sqlite_only, run_tools
from tests.support.fake_model import block_model, call_tool, start_task

SEARCH = call_tool("search_slack", question="Which database?")


def dump_values(transaction):
    tables = action_tokens.metadata.sorted_tables
    return str([tuple(row) for table in tables for row in transaction.fetch_all(select(table))])


async def test_a_task_searches_after_a_restart_and_stores_no_result_or_token(
    harness, start_bot, slack, fake_model
):
    channel = slack.add_channel("backend")
    match = add_message(slack, channel, harness.bob, "The database will be Quokka")
    add_message(slack, channel, harness.ann, "Agreed, Wombat was slower")
    await start_bot()
    user_lookup = slack.block_call("users.info")
    conversation = await harness.start_conversation(start_task(block_model("start") + SEARCH))
    await user_lookup.wait_until_blocked()
    stored_while_pending = await harness.database.read(dump_values)
    user_lookup()
    await fake_model.wait_until_blocked("start")

    await harness.restart()
    fake_model.release("start")
    report = await conversation.wait_for_reply(SEARCH_ANSWER)
    await harness.wait_until_idle()

    assert build_link(slack, match) in report.content
    [search_prompt] = [prompt for prompt in harness.model.prompts if not prompt.tools]
    assert "Quokka" in search_prompt.text
    assert "Wombat" in search_prompt.text
    stored = stored_while_pending + await harness.database.read(dump_values)
    assert "Which database?" in stored_while_pending
    assert "second option" in stored
    [token] = slack.action_tokens
    assert [text for text in ("Quokka", "Wombat", token) if text in stored] == []


@on_sqlite_only
async def test_an_unavailable_search_names_its_cause_and_read_channel(harness, start_bot, slack):
    add_message(slack, harness.channel, harness.bob, "The database will be Quokka")
    await start_bot()
    [no_result] = await run_tools(harness, call_tool("search_slack", question="Who is Numbat?"))
    assert "Nothing was found" in no_result  # although Slack finds the question itself

    conversation = await harness.start_conversation("hello")
    await conversation.wait_for_reply("Heard")
    slack.action_tokens.clear()  # they expire
    await conversation.send_message(SEARCH)
    expired = await conversation.wait_for_reply("Search is unavailable")
    assert "mentions you" in expired.content

    assert SEARCH_ANSWER in (await run_tools(harness, SEARCH, conversation))[0]  # a mention renews the token

    slack.inject_failure("assistant.search.context", "rate_limited")
    [rate_limited] = await run_tools(harness, SEARCH)
    slack.scopes.remove("search:read.public")
    [no_scope] = await run_tools(harness, SEARCH)
    slack.agent_features = False  # no event has a token
    [no_token] = await run_tools(harness, SEARCH)

    assert "limit on searches" in rate_limited
    assert "search:read.public" in no_scope
    assert "mentions you" in no_token
    assert all("Use read_channel" in text for text in (expired.content, rate_limited, no_scope, no_token))


@on_sqlite_only
async def test_the_call_that_reads_the_results_counts_in_usage(harness, start_bot, slack):
    add_message(slack, harness.channel, harness.bob, "The database will be Quokka")
    await start_bot()

    await run_tools(harness, SEARCH)

    [thread] = await harness.database.read(lambda transaction: transaction.fetch_all(select(threads)))
    assert thread.total_usage.calls == len(harness.model.prompts) == 3
