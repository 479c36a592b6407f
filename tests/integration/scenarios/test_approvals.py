"""Input requests: who may decide, how, and that a call runs only as approved."""

import asyncio

import pytest

from agents.testing import call
from tests.integration.scenarios.support import DEPLOY, start_task_with_request
from tests.support.fake_model import block_model, call_tool, start_task


@pytest.mark.parametrize("copy_index", [0, 1])
async def test_click_on_either_copy_resolves_both(bot, fake_model, copy_index):
    conversation, task, *copies = await start_task_with_request(bot)
    await task.wait_for_card_text("waiting")
    for copy in copies:
        assert "deploy" in copy.content
        assert "target: prod" in copy.content
        assert f"for <@{bot.ann}>" in copy.content
        assert copy.buttons == ["Approve", "Reject", "Reject with reason", "Edit", "Allow for this task"]
    assert fake_model.executed == []
    await bot.slack.click_button(bot.ann, copies[copy_index], "Approve")
    await conversation.wait_for_reply("Report: Did: deployed prod")
    await bot.slack.wait_until(
        lambda: all(f"Approved by <@{bot.ann}>" in c.content and not c.buttons for c in copies)
    )
    assert fake_model.executed == ["prod"]


@pytest.mark.parametrize(
    ("reply_text", "expected_text"), [(" *Yes!* ", "deployed"), ("No.", "rejected this call")]
)
async def test_typed_decision_in_the_task_thread_resolves_the_request(bot, reply_text, expected_text):
    _, task, *_ = await start_task_with_request(bot)
    await task.send_message(reply_text)
    await task.wait_for_reply(expected_text)


@pytest.mark.parametrize("reply_text", ["REJECT: use staging", "no, use staging"])
async def test_typed_rejection_passes_its_reason_to_the_agent(bot, fake_model, reply_text):
    _, task, copy, _ = await start_task_with_request(bot)
    await task.send_message(reply_text)
    assert "use staging" in (await task.wait_for_reply("rejected this call")).content
    await bot.slack.wait_until(lambda: "Rejected by" in copy.content)
    assert fake_model.executed == []


async def test_task_request_needs_an_explicit_decision_once_the_conversation_has_moved_on(bot, fake_model):
    conversation, *_ = await start_task_with_request(bot)
    await conversation.send_message("can you also draft the notes?")
    await conversation.wait_for_reply("Heard: can you also")
    await conversation.send_message("yes")
    await conversation.wait_for_reply("Heard: yes")
    await bot.wait_for_ephemeral(bot.ann, "Request 1 is still open: reply `approve`")
    assert fake_model.executed == []
    await conversation.send_message("approve")
    await conversation.wait_for_reply("Report: Did: deployed prod")


async def test_decision_sent_before_the_request_is_posted_is_ignored(bot, fake_model):
    conversation = await bot.start_conversation("hello")
    await conversation.wait_for_reply("Heard")
    blocked_post = bot.slack.block_call("chat.postMessage")
    await conversation.send_message(DEPLOY)
    await blocked_post.wait_until_blocked()
    await conversation.send_message("approve")
    blocked_post()
    request = await conversation.wait_for_reply("asks to run")
    await bot.wait_for_ephemeral(bot.ann, "no request waiting")
    assert "Approve" in request.buttons
    assert fake_model.executed == []


async def test_unauthorized_decision_gets_an_ephemeral_error_and_leaves_the_request_open(bot, fake_model):
    _, task, copy, _ = await start_task_with_request(bot)
    await bot.slack.click_button(bot.bob, copy, "Approve")
    await bot.slack.click_button(bot.bob, copy, "Edit")
    await task.send_message("approve", user=bot.bob)
    await bot.slack.wait_until(
        lambda: [f"Only <@{bot.ann}>" in m.content for m in bot.slack.ephemerals] == [True] * 3
    )
    await bot.wait_until_idle()
    assert "Approve" in copy.buttons
    assert fake_model.executed == []
    assert bot.bob not in bot.slack.modals


async def test_approvers_setting_restricts_who_decides(harness, start_bot):
    await start_bot(settings={"approvers": harness.bob})
    conversation, _, copy, _ = await start_task_with_request(harness)
    assert harness.bob in copy.mentions
    await harness.slack.click_button(harness.ann, copy, "Approve")
    await harness.wait_for_ephemeral(harness.ann, f"Only <@{harness.bob}>")
    await harness.slack.click_button(harness.bob, copy, "Approve")
    await conversation.wait_for_reply("Report: Did: deployed")


async def test_wake_up_inherits_the_requester_of_its_task(harness, fake_model):
    async def script(prompt):
        if "<task_result" in prompt.text:
            return call("deploy", target="follow-on")
        return await fake_model(prompt)

    await harness.start(script, **fake_model.definition)
    conversation = await harness.start_conversation("hello")
    await conversation.wait_for_reply("Heard")
    await conversation.send_message(start_task(block_model("slow")), user=harness.bob, mention=True)
    await conversation.wait_for_reply("task_id")
    await conversation.send_message("unrelated", mention=True)
    await conversation.wait_for_reply("Heard: unrelated")
    fake_model.release("slow")
    assert f"for <@{harness.bob}>" in (await conversation.wait_for_reply("follow-on")).content


async def test_parallel_calls_are_decided_individually(bot, fake_model):
    commands = "".join(call_tool("deploy", target=name) for name in ("one", "two", "three")) + call_tool(
        "note", text="free"
    )
    _, task, *_ = await start_task_with_request(bot, commands)
    one, two, three = [await task.wait_for_reply(f"target: {name}") for name in ("one", "two", "three")]
    await task.send_message("approve")
    await task.wait_for_reply("Which request do you mean")
    await bot.slack.click_button(bot.ann, three, "Approve")
    await bot.slack.wait_until(lambda: "three" in fake_model.executed)
    await bot.slack.click_button(bot.ann, one, "Reject")
    await task.send_message(f"approve {two.content.split('Request ')[1][0]}")
    await task.wait_for_reply("Did: deployed two")
    assert sorted(fake_model.executed) == ["free", "three", "two"]


async def test_concurrent_approve_and_reject_record_one_decision(bot, fake_model):
    conversation, _, *copies = await start_task_with_request(bot)
    original_blocks = [copy.blocks for copy in copies]
    await asyncio.gather(
        bot.slack.click_button(bot.ann, copies[0], "Approve", blocks=original_blocks[0]),
        bot.slack.click_button(bot.ann, copies[1], "Reject", blocks=original_blocks[1]),
    )
    await conversation.wait_for_reply("Report")
    await bot.wait_for_ephemeral(bot.ann, "already")
    await bot.wait_until_idle()
    assert all(("Approved" if fake_model.executed else "Rejected") in copy.content for copy in copies)


async def test_duplicate_click_does_not_approve_the_next_call(harness, fake_model):
    async def script(prompt):
        return (
            call("deploy", target="next") if prompt.text == "deployed prod x1" else await fake_model(prompt)
        )

    await harness.start(script, **fake_model.definition)
    _, task, copy, _ = await start_task_with_request(harness)
    original_blocks = copy.blocks
    await harness.slack.click_button(harness.ann, copy, "Approve")
    await task.wait_for_reply("target: next")
    await harness.slack.click_button(harness.ann, copy, "Approve", blocks=original_blocks)
    await harness.restart()
    await harness.wait_until_idle()
    assert fake_model.executed == ["prod"]


async def test_duplicate_yes_does_not_interrupt_the_approved_call(harness, start_bot, fake_model):
    await start_bot(interrupt_on={"wait": True})
    _, task, *_ = await start_task_with_request(harness, call_tool("wait", name="slow"))
    await task.send_message("yes")
    await fake_model.wait_until_blocked("slow")
    await task.send_message("yes")
    await harness.wait_for_ephemeral(harness.ann, "no request waiting")
    fake_model.release("slow")
    await task.wait_for_reply("Did: waited for slow")


async def test_messages_from_other_users_are_deferred_with_one_notice(bot, fake_model):
    _, task, copy, _ = await start_task_with_request(bot)
    await task.send_message("also do this", user=bot.bob, mention=True)
    await task.send_message("and this", user=bot.bob, mention=True)
    await bot.wait_until_idle()
    assert task.count_replies(f"once <@{bot.ann}> has answered") == 1
    assert "Approve" in copy.buttons
    await task.send_message("approve")
    assert "Heard: also do this\nand this" in (await task.wait_for_reply("Did: deployed prod")).content


async def test_enqueued_update_leaves_the_request_open(bot):
    conversation, task, copy, _ = await start_task_with_request(bot, agent="queuer")
    await conversation.send_message(call_tool("update_async_task", task_id=task.id, message="afterwards"))
    await conversation.wait_for_reply("when its current run ends")
    await bot.slack.click_button(bot.ann, copy, "Approve")
    assert "Heard: afterwards" in (await conversation.wait_for_reply("Report: Did: deployed prod")).content


@pytest.mark.parametrize("tool", ["update_async_task", "cancel_async_task"])
async def test_interrupting_update_or_cancel_withdraws_the_request(bot, fake_model, tool):
    conversation, task, *copies = await start_task_with_request(bot)
    original_blocks = copies[0].blocks
    await conversation.send_message(
        call_tool(tool, task_id=task.id, **({"message": "approve"} if "update" in tool else {}))
    )
    await bot.slack.wait_until(lambda: all("Withdrawn" in copy.content for copy in copies))
    await bot.slack.click_button(bot.ann, copies[0], "Approve", blocks=original_blocks)
    await bot.wait_until_idle()
    assert fake_model.executed == []


async def test_edit_validates_the_arguments_and_runs_the_edited_call(bot):
    conversation, _, copy, _ = await start_task_with_request(bot)
    await bot.slack.click_button(bot.ann, copy, "Edit")
    for text in ('"many"', "many"):
        assert "whole number" in (await bot.slack.submit_modal(bot.ann, {"argument:1": text}))["argument:1"]
    assert "required" in (await bot.slack.submit_modal(bot.ann, {"argument:0": ""}))["argument:0"]
    assert await bot.slack.submit_modal(bot.ann, {"argument:0": "staging", "argument:1": "3"}) == {}
    assert "changed the arguments" in (await conversation.wait_for_reply("deployed staging x3")).content
    await bot.slack.wait_until(lambda: "Edited and approved" in copy.content)
    assert 'Changed target: "prod" → "staging"\nreplicas: 1 → 3' in copy.content


@pytest.mark.slow
async def test_request_sends_one_reminder_then_expires_without_running(harness, start_bot, fake_model):
    # The reminder needs a poll in the second half of this period, and polls are more than 2 s apart.
    await start_bot(settings={"request_expiry_seconds": 10})
    conversation, task, copy, _ = await start_task_with_request(harness)
    original_blocks = copy.blocks
    assert harness.ann in (await conversation.wait_for_reply("is still waiting")).mentions
    assert "rejected" not in (await task.wait_for_reply("expired with no answer")).content
    await harness.slack.click_button(harness.ann, copy, "Approve", blocks=original_blocks)
    await harness.wait_for_ephemeral(harness.ann, "expired")
    await harness.wait_until_idle()
    assert "Expired" in copy.content
    assert fake_model.executed == []
    assert conversation.count_replies("is still waiting") == 1


@pytest.mark.parametrize("size", [10_000, 25_000])
async def test_long_arguments_are_shown_in_full_and_can_be_approved(harness, fake_model, size):
    target = "".join(f"{n:09d} " for n in range(size // 10)).strip()
    await harness.start(
        lambda p: "done" if p.after_tools else call("deploy", target=target), **fake_model.definition
    )
    conversation = await harness.start_conversation("go")
    request = await conversation.wait_for_reply("Request 1")
    assert "".join(target.split()) in "".join("".join(conversation.texts).split())
    await harness.slack.click_button(harness.ann, request, "Approve")
    await conversation.wait_for_reply("done")
    assert fake_model.executed == [target]


async def test_oversized_arguments_are_uploaded_as_a_file(harness, fake_model):
    target = "x" * 100_000
    await harness.start(
        lambda p: "done" if p.after_tools else call("deploy", target=target), **fake_model.definition
    )
    conversation = await harness.start_conversation("go")
    await conversation.wait_for_reply("All of it is in the file request-1.txt")
    shared_files = await harness.slack.wait_until(
        lambda: [file for post in conversation.posts for file in post.files]
    )
    assert target.encode() in shared_files[0].content


@pytest.mark.parametrize("by_button", [False, True])
async def test_subagent_question_is_answered_by_reply_or_modal(bot, by_button):
    conversation = await bot.start_conversation(start_task(call_tool("ask_user", question="Which region?")))
    task = await bot.wait_for_task()
    copy = await conversation.wait_for_reply("has a question")
    await task.wait_for_reply("Which region?")
    if by_button:
        await bot.slack.click_button(bot.ann, copy, "Answer")
        assert await bot.slack.submit_modal(bot.ann, {"reply": "no"}) == {}
    else:
        await task.send_message("no")
    await conversation.wait_for_reply("Report: Did: They answered: no")
    await bot.slack.wait_until(lambda: f"Answered by <@{bot.ann}>" in copy.content)
