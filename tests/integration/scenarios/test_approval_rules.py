"""Approval rules, and auto-approval with `Allow for this task`."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware

from tests.integration.scenarios.support import DEPLOY, start_task_with_request
from tests.support.fake_model import WORKER, call_tool, start_task
from tests.support.harness import RecordingModel


async def test_request_offers_only_the_allowed_decisions(harness, start_bot):
    rule = {"allowed_decisions": ["approve", "reject"], "description": "This is production."}
    await start_bot(interrupt_on={"deploy": rule})
    conversation = await harness.start_conversation(DEPLOY)
    request = await conversation.wait_for_reply("This is production.")
    assert request.buttons == ["Approve", "Reject", "Reject with reason"]


@pytest.mark.parametrize("storage_settings", ["default"], indirect=True)
async def test_a_gate_holds_in_compiled_subagents_and_does_not_repeat_their_own(
    harness, start_bot, fake_model
):
    def define_subagent(name, *middleware, is_async=True):
        graph = create_agent(RecordingModel(fake_model), fake_model.tools, middleware=middleware)
        return WORKER | {"name": name, "runnable": graph, "async": is_async}

    own_gates = HumanInTheLoopMiddleware({"deploy": True, "note": True})
    await start_bot(
        subagents=[
            define_subagent("ungated"),
            define_subagent("foreground", is_async=False),
            define_subagent("gated", own_gates),
        ],
        interrupt_on={"deploy": True, "note": {"approvers": [harness.bob]}},
    )
    for command, approvers in [
        (start_task(DEPLOY, "ungated"), [harness.ann]),
        (call_tool("task", subagent_type="foreground", description=DEPLOY), [harness.ann]),
        (start_task(DEPLOY, "gated"), [harness.ann]),
        (start_task(call_tool("note", text="prod"), "gated"), [harness.ann, harness.bob]),
    ]:
        fake_model.executed.clear()
        conversation = await harness.start_conversation(command)
        for occurrence, approver in enumerate(approvers, 1):
            request = await conversation.wait_for_reply("asks to run", occurrence)
            assert fake_model.executed == []
            await harness.slack.click_button(approver, request, "Approve")
        await harness.wait_until_idle()
        assert (fake_model.executed, conversation.count_replies("asks to run")) == (["prod"], len(approvers))


async def test_rejection_applies_after_the_approval_condition_changes(harness, start_bot, fake_model):
    requires_approval = [True]
    await start_bot(interrupt_on={"deploy": {"when": lambda request: requires_approval[0]}})
    conversation = await harness.start_conversation(DEPLOY)
    request = await conversation.wait_for_reply("asks to run")
    requires_approval[0] = False
    await harness.slack.click_button(harness.ann, request, "Reject")
    await conversation.wait_for_reply("rejected this call")
    await conversation.send_message(call_tool("deploy", target="free"))
    await conversation.wait_for_reply("deployed free")
    assert fake_model.executed == ["free"]


async def test_auto_approval_is_scoped_to_one_tool_until_the_task_ends(bot, fake_model):
    conversation, task, *_ = await start_task_with_request(
        bot, DEPLOY + call_tool("deploy", target="refused"), agent="queuer"
    )
    await bot.slack.click_button(bot.ann, await task.wait_for_reply("target: refused"), "Reject")
    await conversation.send_message(
        call_tool("update_async_task", task_id=task.id, message=call_tool("deploy", target="again"))
    )
    await conversation.wait_for_reply("when its current run ends")
    await bot.slack.click_button(bot.ann, await task.wait_for_reply("target: prod"), "Allow for this task")
    await conversation.wait_for_reply("deployed again")
    assert fake_model.executed == ["prod", "again"]
    assert task.count_replies("asks to run") == 2
    await task.send_message(call_tool("deploy", target="reopened"))
    await task.wait_for_reply("target: reopened")


async def test_auto_approval_is_revoked_when_a_non_approver_steers(bot, fake_model):
    _, task, copy, _ = await start_task_with_request(bot, DEPLOY + call_tool("wait", name="slow"))
    await bot.slack.click_button(bot.ann, copy, "Allow for this task")
    await task.send_message(call_tool("deploy", target="bobs"), user=bot.bob, mention=True)
    await task.wait_for_reply("target: bobs")
    assert "bobs" not in fake_model.executed


async def test_subagent_inherits_approval_rules_unless_it_overrides_them_by_name(
    harness, start_bot, fake_model
):
    inheriting_subagent = WORKER | {"interrupt_on": {"note": True}}
    exempt_subagent = WORKER | {"name": "trusted", "interrupt_on": {"deploy": False}}
    await start_bot(subagents=[inheriting_subagent, exempt_subagent])
    conversation = await harness.start_conversation(
        start_task(DEPLOY) + start_task(call_tool("deploy", target="lifted"), agent="trusted")
    )
    await conversation.wait_for_reply("target: prod")
    await conversation.wait_for_reply("Report: Did: deployed lifted")
    assert fake_model.executed == ["lifted"]


async def test_approved_call_interrupted_by_a_restart_needs_a_new_approval(harness, start_bot, fake_model):
    await start_bot(interrupt_on={"wait": True})
    conversation, task, copy, _ = await start_task_with_request(harness, call_tool("wait", name="slow"))
    await harness.slack.click_button(harness.ann, copy, "Allow for this task")
    await fake_model.wait_until_blocked("slow")
    await harness.restart()
    fake_model.release("slow")
    second_request = await conversation.wait_for_reply("its outcome is unknown")
    assert fake_model.executed == []
    await harness.slack.click_button(harness.ann, second_request, "Approve")
    await task.wait_for_reply("Did: waited for slow")
    assert fake_model.executed == ["slow"]
