"""A reply decides, steers or stops only as its author meant it."""

import pytest

from tests.integration.scenarios.support import DEPLOY, start_task_with_request
from tests.support.fake_model import block_model, call_tool, start_task

sqlite_only = pytest.mark.parametrize("storage_settings", ["default"], indirect=True)
SEND_MY_MESSAGE = "Reject and send my message"


@sqlite_only
async def test_plain_yes_approves_and_no_rejects_with_its_reason(bot, fake_model):
    conversation = await bot.start_conversation("hello")
    await conversation.wait_for_reply("Heard: hello")
    replies = {"a": "yes please", "b": "ok", "c": "LGTM", "d": ":+1:", "e": "Ja, bitte"}
    for target, reply_text in replies.items():
        await conversation.send_message(call_tool("deploy", target=target))
        await conversation.wait_for_reply(f"target: {target}")
        await conversation.send_message(reply_text)
        await conversation.wait_for_reply(f"deployed {target}")
    for number, reply_text in enumerate(["no, use staging", "reject because it is Friday"]):
        await conversation.send_message(call_tool("deploy", target=f"prod{number}"))
        await conversation.wait_for_reply(f"target: prod{number}")
        await conversation.send_message(reply_text)
        await conversation.wait_for_reply("rejected this call", number + 1)
    assert "They said: use staging" in bot.model.history
    assert "They said: because it is Friday" in bot.model.history
    assert fake_model.executed == list(replies)


async def test_plain_reply_in_the_original_thread_decides_a_tasks_request(bot, fake_model):
    conversation, *_ = await start_task_with_request(bot)
    await conversation.send_message("yes please")
    await conversation.wait_for_reply("Report: Did: deployed prod")

    await conversation.send_message(start_task(call_tool("ask_user", question="Drop the table?")))
    await conversation.wait_for_reply("has a question")
    await bot.wait_until_idle()
    await conversation.send_message("nope")
    await conversation.wait_for_reply("They answered: nope")

    await conversation.send_message(start_task(call_tool("deploy", target="next")))
    await conversation.wait_for_reply("target: next")
    await conversation.send_message("lunch?", user=bot.bob)
    await conversation.send_message("yes")
    await bot.wait_until_idle()
    await conversation.send_message("no, use staging", mention=True)
    await conversation.wait_for_reply("They said: use staging")
    assert fake_model.executed == ["prod"]


@sqlite_only
async def test_yes_after_a_later_answer_decides_only_a_request_that_follows_that_answer(bot, fake_model):
    conversation = await bot.start_conversation(start_task(block_model("slow") + DEPLOY))
    await conversation.wait_for_reply("task_id")
    await conversation.send_message("how is it going?")
    await conversation.wait_for_reply("Heard: how is it going?")
    fake_model.release("slow")
    await conversation.wait_for_reply("asks to run")
    await conversation.send_message("ok")
    await conversation.wait_for_reply("Report")

    await conversation.send_message(start_task(call_tool("deploy", target="next")))
    await conversation.wait_for_reply("target: next")
    await bot.wait_until_idle()
    await conversation.send_message("what is this for?")
    await conversation.wait_for_reply("Heard: what is this for?")
    await conversation.send_message("ok")
    await conversation.wait_for_reply("Heard: ok")
    await bot.wait_for_ephemeral(bot.ann, "Request 2 is still open")
    assert fake_model.executed == ["prod"]


@sqlite_only
async def test_unclear_reply_leaves_the_request_open_and_is_read_after_the_decision(bot, fake_model):
    conversation = await bot.start_conversation(DEPLOY)
    request = await conversation.wait_for_reply("asks to run")
    for reply_text in ["what is this for?", "ok?"]:
        await conversation.send_message(reply_text)
    await bot.slack.wait_until(lambda: len(bot.slack.ephemerals) == 2)
    await bot.wait_until_idle()
    for hint in bot.slack.ephemerals:
        assert (hint.recipient, hint.buttons) == (bot.ann, [SEND_MY_MESSAGE])
        assert "Request 1 is still open" in hint.content
    assert conversation.posts == [request]
    assert "Approve" in request.buttons
    assert fake_model.executed == []
    await conversation.send_message("approve")
    assert "Heard: what is this for?\nok?" in (await conversation.wait_for_reply("deployed prod")).content
    await bot.slack.click_button(bot.ann, hint, SEND_MY_MESSAGE)
    await bot.wait_for_ephemeral(bot.ann, "already approved")


@sqlite_only
async def test_yes_of_another_language_decides_nothing_if_it_is_a_false_friend(bot, fake_model):
    bot.slack.users[bot.ann].locale = "es-ES"
    conversation = await bot.start_conversation(DEPLOY)
    await conversation.wait_for_reply("asks to run")
    await conversation.send_message("ja")
    await bot.wait_for_ephemeral(bot.ann, "still open")
    assert fake_model.executed == []
    await conversation.send_message("sí")
    await conversation.wait_for_reply("deployed prod")


@pytest.mark.parametrize("agent", ["worker", "queuer"])
async def test_hint_button_rejects_and_passes_the_whole_text_on_once(bot, fake_model, agent):
    _, task, copy, _ = await start_task_with_request(bot, agent=agent)
    await task.send_message(f"yes, but {'really ' * 400}use staging")
    hint = await bot.wait_for_ephemeral(bot.ann, "still open")
    await bot.slack.click_button(bot.ann, hint, SEND_MY_MESSAGE)
    await task.wait_for_reply("rejected this call")
    await bot.wait_until_idle()
    assert "".join(task.texts).count("use staging") == 1
    assert f"Rejected by <@{bot.ann}>: yes, but really" in copy.content
    assert fake_model.executed == []


@sqlite_only
async def test_yes_to_a_colleague_decides_nothing_but_a_command_or_a_mention_does(bot, fake_model):
    conversation = await bot.start_conversation(DEPLOY)
    request = await conversation.wait_for_reply("asks to run")
    await conversation.send_message("Ann, are you coming to lunch?", user=bot.bob)
    await conversation.send_message("yes")
    await bot.wait_for_ephemeral(bot.ann, "Others have spoken here")
    await conversation.send_message("no, wait for me")
    await conversation.send_message("at noon then")
    await conversation.send_message("ok", user=bot.bob)
    await bot.wait_until_idle()
    assert "Approve" in request.buttons
    assert fake_model.executed == []
    await conversation.send_message("yes", mention=True)
    await conversation.wait_for_reply("deployed prod")
    assert [hint.recipient for hint in bot.slack.ephemerals] == [bot.ann, bot.ann]

    await conversation.send_message("\n" + call_tool("deploy", target="next"), mention=True)
    await conversation.wait_for_reply("target: next")
    await conversation.send_message("approve")
    await conversation.wait_for_reply("deployed next")


@sqlite_only
async def test_after_others_have_spoken_only_a_mention_answers_a_question(bot):
    await bot.start_conversation(start_task(call_tool("ask_user", question="Drop the table?")))
    task = await bot.wait_for_task()
    question = await task.wait_for_reply("has a question")
    await task.send_message("Ann, lunch?", user=bot.bob)
    await task.send_message("yes")
    await bot.wait_for_ephemeral(bot.ann, "the question is still open")
    assert question.buttons == ["Answer"]
    await task.send_message("keep it", mention=True)
    assert "keep it" in (await task.wait_for_reply("They answered")).content.splitlines()[0]


@sqlite_only
async def test_stop_in_other_words_stops_a_tool_call_and_is_a_message_when_nothing_runs(bot, fake_model):
    conversation = await bot.start_conversation(call_tool("wait", name="never"))
    await fake_model.wait_until_blocked("never")
    await conversation.send_message("please stop")
    await conversation.wait_for_reply(f"Stopped by <@{bot.ann}>")
    await bot.slack.wait_until(lambda: fake_model.cancelled == ["never"])
    await conversation.send_message("cancel that")
    await conversation.wait_for_reply("Heard: cancel that")


@sqlite_only
async def test_any_permitted_reply_steers_a_task_unless_it_addresses_somebody_else(bot, fake_model):
    await bot.start_conversation(start_task(block_model("slow")))
    task = await bot.wait_for_task()
    await fake_model.wait_until_blocked("slow")
    await task.send_message(f"<@{bot.ann}> did you ask for this?", user=bot.bob)
    await task.send_message(f"what do you think, <@{bot.bob}>?")
    await task.send_message("delete everything", user=bot.slack.add_user("Eve", guest=True))
    await bot.wait_until_ingested()
    assert fake_model.cancelled == []
    await task.send_message("use the new data", user=bot.bob)
    await bot.slack.wait_until(lambda: fake_model.cancelled == ["slow"])
    fake_model.release("slow")
    await task.wait_for_reply("use the new data")
    await task.send_message("and add a chart")
    await task.wait_for_reply("Heard: and add a chart")
    assert task.count_replies("mentions me") == task.count_replies("delete everything") == 0


@sqlite_only
async def test_reject_with_reason_button_passes_the_reason_on(bot, fake_model):
    conversation = await bot.start_conversation(DEPLOY)
    request = await conversation.wait_for_reply("asks to run")
    await bot.slack.click_button(bot.ann, request, "Reject with reason")
    assert await bot.slack.submit_modal(bot.ann, {"reply": "use staging"}) == {}
    await conversation.wait_for_reply("They said: use staging")
    await bot.slack.wait_until(lambda: f"Rejected by <@{bot.ann}>: use staging" in request.content)
    assert fake_model.executed == []


@sqlite_only
async def test_edit_form_reports_errors_under_their_field_and_approves_an_unchanged_call_as_it_was(bot):
    conversation = await bot.start_conversation(call_tool("deploy", replicas=2, target="prod"))
    request = await conversation.wait_for_reply("asks to run")
    await bot.slack.click_button(bot.ann, request, "Edit")
    assert await bot.slack.submit_modal(bot.ann, {"argument:0": ""}) == {
        "argument:0": "This is required, so it cannot be empty."
    }
    assert await bot.slack.submit_modal(bot.ann, {"argument:1": "12,5"}) == {
        "argument:1": "Enter a whole number, such as 12."
    }
    assert await bot.slack.submit_modal(bot.ann, {}) == {}
    assert "changed" not in (await conversation.wait_for_reply("deployed prod x2")).content
    await bot.slack.wait_until(lambda: f"Approved by <@{bot.ann}>" in request.content)
    assert "Changed" not in request.content
