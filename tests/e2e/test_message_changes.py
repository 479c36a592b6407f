"""An edit and a deletion through the installed command, on a model that binds its thinking blocks."""

from tests.support.fake_provider import FakeProvider
from tests.support.forked_process import ForkedProcess
from tests.support.provider_scripts import get_history_text


async def test_thread_survives_the_removal_of_a_deleted_message(workspace, tmp_path):
    slack = workspace.slack
    async with (
        FakeProvider(lambda request: "Fine.") as provider,
        ForkedProcess(tmp_path, "run", **workspace.slack_settings, **provider.anthropic_settings),
    ):
        conversation = await workspace.start_conversation("refund 900")
        await conversation.wait_for_reply("Fine.", timeout=60)
        deleted = await conversation.send_message("my salary is 61000")
        await conversation.wait_for_reply("Fine.", 2)
        await slack.edit_message(conversation.root, f"<@{slack.bot_user_id}> refund 90 euros")
        await slack.delete_message(deleted)
        for count in (3, 4):
            await conversation.send_message("go on")
            await conversation.wait_for_reply("Fine.", count)

    histories = [get_history_text(request) for request in provider.requests]
    assert ["salary" in history for history in histories] == [False, True, False, False]
    assert "refund 90 euros" in histories[2] and histories[3].startswith(histories[2])
