import pytest

from sidethread.fake_slack import Message

on_sqlite_only = pytest.mark.parametrize("storage_settings", ["default"], indirect=True)


def add_message(slack, channel, user, text, ts=None, **fields):
    """Add a message with no event."""
    message = Message(channel, ts or slack.generate_ts(), user, text, **fields)
    slack.restore_message(message)
    return message


def build_link(slack, message):
    return f"{slack.url}/archives/{message.channel}/p{message.ts.replace('.', '')}"


async def run_tools(bot, commands, conversation=None, **options):
    """Send `commands` as a mention, and return the text of each result, as the model received it."""
    if conversation:
        await conversation.send_message(commands, mention=True, **options)
    else:
        await bot.start_conversation(commands, **options)
    await bot.wait_until_idle(60)
    return [message.text for message in bot.model.prompts[-1].new if message.type == "tool"]
