"""A Slack event is acknowledged only after it is stored."""

import asyncio

from tests.support.fake_model import CommandModel


async def test_event_is_not_acknowledged_until_stored_and_its_retry_is_processed(harness, monkeypatch):
    await harness.start(CommandModel())

    database_available, write = asyncio.Event(), harness.database.write

    async def write_when_available(*arguments, **options):
        await database_available.wait()
        return await write(*arguments, **options)

    monkeypatch.setattr(harness.database, "write", write_when_available)
    conversation = await harness.start_conversation(
        "hello", channel=harness.slack.open_dm(harness.ann), wait=False
    )
    await harness.slack.wait_until(lambda: any(delivery.retry for delivery in harness.slack.deliveries))
    database_available.set()
    await conversation.wait_for_reply("Heard: hello")
    assert harness.slack.deliveries[0].acked_after is None


async def test_events_for_the_bots_own_posts_are_acknowledged(harness):
    await harness.start(CommandModel())
    conversation = await harness.start_conversation("hello")
    await conversation.wait_for_reply("Heard: hello")
    await harness.wait_until_idle()

    await harness.slack.wait_until(
        lambda: all(delivery.acked_after is not None for delivery in harness.slack.deliveries)
    )
