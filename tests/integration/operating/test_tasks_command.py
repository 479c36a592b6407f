"""`sidethread tasks`, against a running bot."""

import asyncio

import pytest

from tests.support.fake_model import CommandModel, block_model, call_tool, start_task
from tests.support.forked_process import run_forked_sidethread


@pytest.mark.slow
async def test_tasks_command_lists_shows_and_cancels_tasks(harness):
    fake_model = CommandModel()
    await harness.start(fake_model, **fake_model.definition)
    conversation = await harness.start_conversation(
        start_task(call_tool("deploy", target="prod")) + start_task(block_model("slow") + "\x1b[2Jlong job")
    )
    await harness.slack.click_button(harness.ann, await conversation.wait_for_reply("asks to run"), "Approve")
    await conversation.wait_for_reply("Report")
    finished_task, running_task = await harness.wait_for_task("prod"), await harness.wait_for_task("long job")

    async def run_tasks_command(*arguments):
        return await run_forked_sidethread(
            "tasks",
            *arguments,
            directory=harness.project_directory,
            data_dir="data",
            **harness.storage_settings,
        )

    (_, list_output), (_, show_output), missing_result = await asyncio.gather(
        run_tasks_command(),
        run_tasks_command("show", finished_task.id.upper()),
        run_tasks_command("show", "x"),
    )
    assert f"{running_task.id}  running" in list_output
    assert f"{finished_task.id}  success" in list_output
    assert "\x1b" not in list_output
    assert f"approved by {harness.ann} at 20" in show_output
    assert show_output.endswith("Did: deployed prod x1\n")
    assert missing_result == (1, "sidethread: There is no task x. `sidethread tasks` lists them.\n")
    assert await run_tasks_command("cancel", running_task.id) == (0, f"Cancelled {running_task.id}.\n")
    await running_task.wait_for_reply("Cancelled by the operator")
    await conversation.wait_for_reply("Report: A person cancelled")
    await harness.slack.wait_until(lambda: fake_model.cancelled == ["slow"])
