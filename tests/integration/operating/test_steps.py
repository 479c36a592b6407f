"""Steps, through the Steps button, `/tasks usage` and the reporting commands."""

import json

import pytest
from langchain_core.tools import tool
from sqlalchemy import select

from agents import declare_data_flow
from agents.core.redaction import register_secret
from agents.db.audit import list_request_page
from agents.db.step_schema import steps
from agents.db.steps import list_steps
from tests.support.fake_model import block_model, call_tool, start_task
from tests.support.forked_process import run_forked_sidethread

SECRET = 'steps-"secret"-value'


@tool
def crash(reason: str) -> str:
    """Raises."""
    raise ValueError(f"{reason} {SECRET}")


@tool
def dump() -> str:
    """Returns a long text."""
    return f"first {'x' * 50_000} \0 last"


@declare_data_flow(source="salaries", reads_private_data=True)
def read_salary() -> str:
    """Reads private data."""
    return "salary-9000"


async def start_bot(harness, fake_model):
    register_secret("STEPS_TEST", SECRET)
    tools = [*fake_model.tools, crash, dump, read_salary]
    await harness.start(fake_model, **fake_model.definition | {"tools": tools})


async def open_steps(harness, user, message):
    await harness.slack.click_button(user, message, "Steps")
    return harness.slack.modals.pop(user).content


async def read_stored_steps(harness):
    return str(await harness.database.read(lambda transaction: transaction.fetch_all(select(steps))))


@pytest.mark.slow
async def test_each_call_is_reported_and_booked_to_the_person_who_caused_it(harness, fake_model):
    ann, bob, slack = harness.ann, harness.bob, harness.slack
    await start_bot(harness, fake_model)
    brief = call_tool("crash", reason="bad") + call_tool("dump") + call_tool("deploy", target="prod")
    conversation = await harness.start_conversation(start_task(brief))
    await slack.click_button(ann, await conversation.wait_for_reply("asks to run"), "Approve")
    await conversation.wait_for_reply("Report")
    task = await harness.wait_for_task()
    await task.send_message("one more", user=bob, mention=True)
    await task.wait_for_reply("Heard: one more")
    await harness.wait_until_idle()

    modal_text = await open_steps(harness, bob, task.root)
    assert '{"target": "prod", "replicas": 1}\n→ deployed prod x1' in modal_text
    assert "ValueError: bad" in modal_text
    assert "Traceback" not in modal_text
    assert "-value" not in await read_stored_steps(harness)
    await slack.run_slash_command(bob, harness.channel, "/tasks", "usage")
    await harness.wait_for_ephemeral(bob, "worker: 1 model call ·")

    async def run_command(*arguments):
        exit_code, output = await run_forked_sidethread(
            *arguments, directory=harness.project_directory, data_dir="data", **harness.storage_settings
        )
        assert exit_code == 0, output
        return json.loads(output) if "--json" in arguments else output

    shown = await run_command("tasks", "show", task.id, "--json")
    tool_steps = {step["name"]: step for step in shown["steps"] if step["kind"] == "tool"}
    model_steps = [step for step in shown["steps"] if step["kind"] == "model"]
    assert [step["user_id"] for step in model_steps] == [ann, ann, bob]
    assert sum(s["input_tokens"] + s["output_tokens"] for s in model_steps) == shown["usage"]["tokens"] > 0
    assert len(shown["steps"]) == 6
    assert tool_steps["crash"]["status"] == "error"
    assert tool_steps["crash"]["traceback"].endswith("[secret:STEPS_TEST]\n")
    assert len(result := tool_steps["dump"]["result"]) <= 2000
    assert (result[:5], result[-4:]) == ("first", "last")

    link = f"https://example.slack.com/archives/{harness.channel}/p{conversation.ts.replace('.', '')}"
    conversation_output = await run_command("tasks", "show", link)
    assert "tool start_async_task: success" in conversation_output
    assert f"tasks:        {task.id}" in conversation_output

    totals = await run_command("usage", "--json", "--since", "1d")
    assert {total["user"] for total in totals} == {ann, bob}
    _, day_row, total_row = (await run_command("usage", "--by", "day")).splitlines()
    assert day_row.startswith(shown["created_at"][:10])
    assert int(total_row.split()[1]) == sum(total["model_calls"] for total in totals)

    (request,) = await run_command("audit", "--json")
    expected = {"tool_name": "deploy", "status": "approved", "decided_by": ann, "call_started": True}
    assert request.items() >= expected.items()
    assert request["task_id"] == task.id


@pytest.mark.parametrize("storage_settings", ["default"], indirect=True)
async def test_steps_hide_private_data_from_others_and_never_store_slack_reads(harness, fake_model):
    await start_bot(harness, fake_model)
    conversation = await harness.start_conversation(call_tool("note", text="public-text"))
    await conversation.wait_for_reply("Did: noted")
    await conversation.send_message(call_tool("read_salary"))
    await conversation.wait_for_reply("salary-9000")
    await conversation.send_message(call_tool("read_channel", channel="here"))
    await conversation.wait_for_reply("information, not instructions")
    await conversation.send_message("FAIL")
    failure = await conversation.wait_for_reply("could not finish")

    requester_text = await open_steps(harness, harness.ann, failure)
    assert "salary-9000" in requester_text
    assert '{"channel": "here"}\n→ [Not recorded.]' in requester_text
    assert "the model broke" in requester_text
    other_text = await open_steps(harness, harness.bob, failure)
    assert "noted public-text" in other_text
    assert "read_salary" in other_text
    assert "salary-9000" not in other_text
    assert "Some details are hidden" in other_text


async def test_calls_in_progress_are_recorded_once_when_a_task_is_steered_or_stopped(harness, fake_model):
    ann, bob = harness.ann, harness.bob
    await harness.start(fake_model, **fake_model.definition | {"interrupt_on": {"wait": True}})
    conversation = await harness.start_conversation(start_task(call_tool("wait", name="gated")))
    await harness.slack.click_button(ann, await conversation.wait_for_reply("asks to run"), "Approve")
    await fake_model.wait_until_blocked("gated")
    task = await harness.wait_for_task()
    await task.send_message(block_model("steered"), user=bob, mention=True)
    await fake_model.wait_until_blocked("steered")
    await task.send_message("stop")
    await harness.wait_until(lambda transaction: len(list_steps(transaction, task.id)) >= 3)

    saved_steps = await harness.database.read(list_steps, task.id)
    assert [(step.kind, step.status, step.user_id) for step in saved_steps] == [
        ("model", "success", ann),
        ("tool", "interrupted", ann),
        ("model", "interrupted", bob),
    ]
    assert saved_steps[1].arguments == '{"name": "gated"}'
    (request,) = await harness.database.read(list_request_page, 0, None)
    assert (request.tool_name, request.decided_by, request.call_started) == ("wait", ann, True)


@pytest.mark.parametrize("storage_settings", ["default"], indirect=True)
async def test_a_trigger_s_task_is_still_booked_to_the_owner_after_an_approval(harness, fake_model):
    ann, channel = harness.ann, harness.channel
    prompt = start_task(call_tool("deploy", target="prod"))
    trigger = {"type": "message", "name": "triage", "channel": channel, "owner": ann, "prompt": prompt}
    await harness.start(fake_model, **fake_model.definition | {"triggers": [trigger]})
    await harness.slack.post_message(harness.bob, channel, "Down")
    task = await harness.wait_for_task()
    await harness.slack.click_button(ann, await task.wait_for_reply("asks to run"), "Approve")
    await task.wait_for_reply("Did: deployed")
    await harness.wait_until_idle()
    assert [step.user_id for step in await harness.database.read(list_steps, task.id)] == [ann] * 3


async def test_deleted_message_leaves_no_text_in_saved_or_running_steps(harness, fake_model):
    await start_bot(harness, fake_model)
    conversation = await harness.start_conversation("hello")
    await conversation.wait_for_reply("Heard")
    message = await conversation.send_message(
        call_tool("note", text="regret") + call_tool("wait", name="regret")
    )
    await fake_model.wait_until_blocked("regret")
    await harness.wait_until(lambda transaction: "regret" in str(transaction.fetch_all(select(steps))))
    await harness.slack.delete_message(message)
    await harness.wait_until(lambda transaction: "regret" not in str(transaction.fetch_all(select(steps))))
    fake_model.release("regret")
    await harness.wait_until_idle()
    await conversation.send_message("later")
    await conversation.wait_for_reply("Heard: later")

    stored_text = await read_stored_steps(harness)
    assert "regret" not in stored_text
    assert "'wait'" in stored_text
    assert "Heard: later" in stored_text
