"""A gate's `approvers` and `allow_self_approval`."""

import pytest

from agents import define_deep_agent
from agents.core.errors import ConfigurationError
from agents.db.input_requests import list_open_requests_with_approvers, update_request
from tests.support.fake_model import block_model, call_tool, start_task

DEPLOY = call_tool("deploy", target="prod")


async def wait_for_dm(harness, user_id):
    dm = harness.slack.open_dm(user_id)
    return (await harness.slack.wait_until(lambda: harness.slack.list_messages(dm)))[-1]


async def test_only_a_current_member_who_did_not_ask_decides(harness, start_bot, fake_model):
    slack, ann, bob = harness.slack, harness.ann, harness.bob
    cy, admin = slack.add_user("Cy"), slack.add_user("Admin")
    group = slack.add_user_group(ann, bob)
    gate = {"approvers": [group], "allow_self_approval": False}
    await start_bot(interrupt_on={"deploy": gate}, settings={"approvers": admin})
    conversation = await harness.start_conversation(DEPLOY)
    request = await conversation.wait_for_reply("asks to run")
    assert f"<!subteam^{group}>" in request.text

    slack.user_groups[group] = [ann, cy]
    for user_id, label in [(bob, "Approve"), (admin, "Approve"), (ann, "Edit")]:
        await slack.click_button(user_id, request, label)
        await harness.wait_for_ephemeral(user_id, "It is still open")
    assert "deploy" in (await slack.open_home(cy)).content
    assert "deploy" not in (await slack.open_home(admin)).content

    slack.user_groups[group] = [ann, bob]
    await conversation.send_message("approve", user=cy)
    await conversation.send_message("approve", user=ann)
    await harness.wait_for_ephemeral(cy, "It is still open")
    await harness.wait_until_idle()
    assert fake_model.executed == []
    await conversation.send_message("approve", user=bob)
    await conversation.wait_for_reply("deployed prod")
    assert slack.list_messages(slack.open_dm(bob)) == []


async def test_an_approver_outside_the_channel_gets_only_the_call(harness, start_bot):
    slack, ann, bob = harness.slack, harness.ann, harness.bob
    channel = slack.add_channel("layoffs", private=True, members=[ann])
    gate = {"approvers": [bob], "description": "From the confidential plan"}
    settings = {"allowed_users": ann, "allowed_channels": channel}
    await start_bot(interrupt_on={"deploy": gate}, settings=settings)
    conversation = await harness.start_conversation(f"Confidential\n{DEPLOY}", channel=channel)
    copy = await wait_for_dm(harness, bob)
    assert "target: prod" in copy.content
    assert ann in copy.content
    assert "onfidential" not in copy.content
    assert channel not in copy.content
    await slack.click_button(bob, copy, "Approve")
    await conversation.wait_for_reply("deployed prod")
    await slack.wait_until(lambda: "Approved by" in copy.content)


async def test_a_reason_typed_in_the_thread_stays_out_of_an_approvers_dm(harness, start_bot):
    slack, ann, bob = harness.slack, harness.ann, harness.bob
    await start_bot(interrupt_on={"deploy": {"approvers": [ann, bob]}})
    conversation = await harness.start_conversation(DEPLOY, channel=slack.open_dm(ann))
    copy = await wait_for_dm(harness, bob)
    await conversation.send_message("reject: not before the layoffs")
    await conversation.wait_for_reply(f"Rejected by <@{ann}>: not before the layoffs")
    await slack.wait_until(lambda: "Rejected by" in copy.content)
    assert "layoffs" not in copy.content


async def test_a_reminder_mentions_the_group_and_reaches_its_new_member(harness, start_bot):
    slack, bob, cy = harness.slack, harness.bob, harness.slack.add_user("Cy")
    group = slack.add_user_group(bob)
    await start_bot(interrupt_on={"deploy": {"approvers": [group]}})
    conversation = await harness.start_conversation(DEPLOY, channel=slack.open_dm(harness.ann))
    await wait_for_dm(harness, bob)
    slack.user_groups[group] = [bob, cy]
    [request] = await harness.database.read(list_open_requests_with_approvers)
    await harness.database.write(update_request, request, next_timer_at=0)
    assert f"<!subteam^{group}>" in (await conversation.wait_for_reply("is still waiting")).text
    await slack.click_button(cy, await wait_for_dm(harness, cy), "Approve")
    await conversation.wait_for_reply("deployed prod")
    assert len(slack.list_messages(slack.open_dm(bob))) == 1


async def test_neither_an_edit_nor_an_allowance_bypasses_other_approvers(harness, start_bot, fake_model):
    slack, ann, bob = harness.slack, harness.ann, harness.bob
    lead, group = slack.add_user("Lead"), slack.add_user_group(bob)

    def choose_approvers(request):
        return [lead] if request.tool_call["args"]["target"] == "prod" else [group]

    await start_bot(interrupt_on={"deploy": {"approvers": choose_approvers}})
    conversation = await harness.start_conversation(call_tool("deploy", target="test"))
    await slack.click_button(bob, await conversation.wait_for_reply("asks to run"), "Edit")
    assert await slack.submit_modal(bob, {"argument:0": "prod"}) == {}
    further_request = await conversation.wait_for_reply(f"<@{lead}> can also reply")
    assert fake_model.executed == []
    await slack.click_button(lead, further_request, "Approve")
    assert "A person changed" in (await conversation.wait_for_reply("deployed prod")).content

    await harness.start_conversation(start_task(call_tool("deploy", target="a") + DEPLOY))
    task = await harness.wait_for_task("waiting")
    prod_request = await task.wait_for_reply("target: prod")
    await slack.click_button(bob, await task.wait_for_reply("target: a"), "Allow for this task")
    await harness.wait_until_idle()
    assert fake_model.executed == ["prod", "a"]
    assert "Allowed" not in prod_request.content

    await task.send_message(call_tool("deploy", target="b") + DEPLOY, user=bob)
    await harness.wait_until_ingested()
    await slack.click_button(lead, prod_request, "Reject")
    await slack.wait_until(lambda: "b" in fake_model.executed)
    await task.send_message(call_tool("deploy", target="c"), user=ann)  # she may not approve
    await harness.wait_until_ingested()
    await slack.click_button(lead, await task.wait_for_reply("target: prod", occurrence=2), "Reject")
    await task.wait_for_reply("target: c")
    assert fake_model.executed == ["prod", "a", "b"]


async def test_neither_a_steerer_nor_an_editor_approves_their_own_call(harness, start_bot, fake_model):
    slack, ann, bob = harness.slack, harness.ann, harness.bob
    cy, dan = slack.add_user("Cy"), slack.add_user("Dan")
    await start_bot(interrupt_on={"deploy": {"approvers": [bob, cy, dan], "allow_self_approval": False}})
    await harness.start_conversation(start_task(block_model("slow")))
    await fake_model.wait_until_blocked("slow")
    task = await harness.wait_for_task()
    await task.send_message(DEPLOY, user=bob, mention=True)
    await task.send_message("Thanks", user=ann, mention=True)  # now the requester again
    await harness.wait_until_ingested()
    fake_model.release("slow")
    request = await task.wait_for_reply(f"`deploy` for <@{ann}>")
    await slack.click_button(bob, request, "Approve")
    await harness.wait_for_ephemeral(bob, "It is still open")

    await slack.click_button(cy, request, "Edit")
    assert await slack.submit_modal(cy, {"argument:0": "all"}) == {}
    further_request = await task.wait_for_reply("asks to run", occurrence=2)
    await slack.click_button(cy, further_request, "Approve")
    await harness.wait_for_ephemeral(cy, "It is still open")
    assert fake_model.executed == []
    await slack.click_button(dan, further_request, "Approve")
    await slack.wait_until(lambda: fake_model.executed == ["all"])


async def test_a_gate_without_any_approver_stops_the_start(start_bot):
    with pytest.raises(ConfigurationError, match="nobody can approve deploy"):
        await start_bot(interrupt_on={"deploy": {"allow_self_approval": False}})


async def test_a_call_that_nobody_may_approve_does_not_run(harness, start_bot, fake_model):
    slack = harness.slack
    slack.scopes.remove("usergroups:read")
    gates = {
        "deploy": {"allow_self_approval": False, "approvers": [harness.ann]},
        "note": {"approvers": slack.add_user_group(harness.bob)},
    }
    await start_bot(interrupt_on=gates)
    conversation = await harness.start_conversation(DEPLOY)
    await conversation.wait_for_reply("no other approver is set")
    await conversation.send_message(call_tool("note", text="x"))
    await slack.click_button(harness.ann, await conversation.wait_for_reply("I find nobody"), "Approve")
    await harness.wait_for_ephemeral(harness.ann, "It is still open")
    assert fake_model.executed == []


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ({"approvers": ["@oncall"]}, "neither a member id"),
        ({"approvers": []}, "names nobody"),
        ({"approvers": None}, "must be a list"),
        ({"approver": ["U1"]}, "'approvers'"),
        ({"allow_self_approval": "no"}, "True or False"),
    ],
)
def test_a_mistake_in_a_gate_stops_the_start(gate, message):
    with pytest.raises(ConfigurationError, match=message):
        define_deep_agent(interrupt_on={"execute": gate})
