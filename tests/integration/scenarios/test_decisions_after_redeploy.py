"""A decision holds whatever a redeploy changes in the agent's definition."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware

from agents.db.schema import input_requests
from tests.integration.scenarios.support import DEPLOY
from tests.support.fake_model import WORKER, call_tool, start_task
from tests.support.harness import RecordingModel

pytestmark = pytest.mark.parametrize("storage_settings", ["default"], indirect=True)


async def edit_target(harness, request, target):
    await harness.slack.click_button(harness.ann, request, "Edit")
    assert not await harness.slack.submit_modal(harness.ann, {"argument:0": target})


@pytest.mark.parametrize(
    "change",
    [
        {"interrupt_on": {}},
        {"interrupt_on": {}, "background_tools": ["deploy"]},
        {"interrupt_on": {"deploy": {"when": lambda request: False}}},
    ],
    ids=["gate removed", "moved to background_tools", "when changed"],
)
async def test_rejected_edited_and_open_requests_hold(harness, start_bot, fake_model, change):
    await start_bot()
    targets = ["rejected", "unedited", "undecided"]
    conversation = await harness.start_conversation("".join(call_tool("deploy", target=t) for t in targets))
    rejected, edited, undecided = [await conversation.wait_for_reply(f"target: {t}") for t in targets]
    await harness.wait_until_idle()
    await harness.stop()
    await start_bot(**change)

    await harness.slack.click_button(harness.ann, rejected, "Reject")
    await edit_target(harness, edited, "edited")
    await harness.slack.wait_until(lambda: fake_model.executed)
    await harness.wait_until_idle()
    assert fake_model.executed == ["edited"]

    await harness.slack.click_button(harness.ann, undecided, "Approve")
    await conversation.wait_for_reply("rejected this call")
    await harness.wait_until_idle()
    assert (fake_model.executed, harness.list_task_cards()) == (["edited", "undecided"], [])


async def test_expired_call_does_not_run_after_its_subagent_is_exempted(harness, start_bot, fake_model):
    await start_bot()
    conversation = await harness.start_conversation(start_task(DEPLOY))
    await conversation.wait_for_reply("asks to run")
    await harness.wait_until_idle()
    await harness.stop()
    await start_bot(subagents=[WORKER | {"interrupt_on": {"deploy": False}}])
    await harness.database.write(
        lambda transaction: transaction.execute(input_requests.update().values(created_at=0, next_timer_at=0))
    )
    await conversation.wait_for_reply("expired with no answer, so it did not run")
    assert fake_model.executed == []


@pytest.mark.parametrize("is_compiled", [True, False])
async def test_decisions_hold_after_a_graph_removes_its_own_gate(harness, start_bot, fake_model, is_compiled):
    async def start_with_gate(tool_name):
        middleware = [HumanInTheLoopMiddleware({tool_name: True})]
        fields = {"middleware": middleware}
        if is_compiled:
            fields = {"runnable": create_agent(RecordingModel(fake_model), fake_model.tools, **fields)}
        await start_bot(subagents=[WORKER | fields], interrupt_on={})

    await start_with_gate("deploy")
    conversation = await harness.start_conversation(
        start_task(DEPLOY + DEPLOY + call_tool("deploy", target="a"))
    )
    approved, rejected, edited = [await conversation.wait_for_reply("asks to run", n) for n in (1, 2, 3)]
    await harness.wait_until_idle()
    await harness.stop()
    await start_with_gate("wait")

    await harness.slack.click_button(harness.ann, approved, "Approve")
    await harness.slack.click_button(harness.ann, rejected, "Reject")
    await edit_target(harness, edited, "edited")
    await conversation.wait_for_reply("rejected this call")
    assert sorted(fake_model.executed) == ["edited", "prod"]


async def test_request_and_condition_see_the_arguments_that_the_tool_receives(harness, start_bot):
    async def drop_table(name: str, is_dry_run: bool = False, batch_size: int = 100) -> str:
        """Drop a table."""
        return f"received {name} {is_dry_run!r} {batch_size!r}"

    rule = {"when": lambda request: not request.tool_call["args"]["is_dry_run"]}
    await start_bot(tools=[drop_table], interrupt_on={"drop_table": rule})
    conversation = await harness.start_conversation(
        call_tool("drop_table", name="orders", is_dry_run="no", simulate=True)
    )
    request = await conversation.wait_for_reply("name: orders\nis_dry_run: false\nbatch_size: 100")
    assert "simulate" not in request.content
    await harness.slack.click_button(harness.ann, request, "Approve")
    await conversation.wait_for_reply("received orders False 100")
