"""The playground reloads the project when one of its files is saved."""

from playwright.async_api import expect

from tests.e2e.playground.support import parse_playground_url, send_message
from tests.support.forked_process import ForkedProcess

AGENT = '''
import asyncio
import re
from pathlib import Path

from helpers import labels

from agents import define_deep_agent
from agents.testing import ScriptedModel, call


async def wait_for_release() -> str:
    """Wait until the file `release` exists."""
    print("The tool has started", flush=True)
    while not Path("release").exists():
        await asyncio.sleep(0.05)
    return "released"


def respond(prompt):
    if prompt.after_tools:
        return f"agent-1 {prompt.messages[-1].text}"
    if "wait" in prompt.text:
        return call("wait_for_release")
    texts = [prompt.system, *(message.text for message in prompt.messages)]
    markers = re.findall(r"marker-\\w+", " ".join(texts))
    return " ".join(["agent-1", labels.LABEL, *sorted(set(markers))])


agent = define_deep_agent(model=ScriptedModel(respond), tools=[wait_for_release])
'''


async def test_saved_files_are_reloaded_and_a_load_error_keeps_the_previous_version(page, tmp_path):
    channel, thread, load_error = page.locator("main"), page.locator("aside"), page.locator("#load-error")
    agent_path, labels_path = tmp_path / "agent.py", tmp_path / "helpers/labels.py"
    skill_path = tmp_path / "skills/triage/SKILL.md"
    labels_path.parent.mkdir()
    labels_path.write_text("LABEL = 'label-1'")
    agent_path.write_text(AGENT)

    async def check_reply(text, expected_reply):
        await send_message(thread, text)
        await expect(thread.locator("article[data-author=Ann]").last).to_contain_text(text)
        await expect(thread.locator(".body").last).to_have_text(expected_reply)

    async def save_after_error(path, invalid_text, expected_error, valid_text):
        path.write_text(invalid_text)
        await expect(load_error).to_contain_text(expected_error)
        path.write_text(valid_text)
        await expect(load_error).to_be_hidden()

    async with ForkedProcess(tmp_path, "playground", "--port", "0") as process:
        await page.goto(parse_playground_url(process))
        await send_message(channel, "@Sidethread marker-history")
        await expect(thread).to_contain_text("agent-1 label-1 marker-history")

        agent_path.write_text("agent = (")
        await expect(load_error).to_contain_text("agent.py, line 1: SyntaxError")
        await check_reply("after the error", "agent-1 label-1 marker-history")

        await send_message(thread, "wait")
        await process.wait_for_output("The tool has started")
        await save_after_error(
            agent_path, "raise SystemExit('no key')", "no key", AGENT.replace("agent-1", "agent-2")
        )
        await expect(page.get_by_role("note")).to_contain_text("Reloaded at")
        (tmp_path / "release").touch()
        await expect(thread).to_contain_text("agent-1 released")  # A run ends on the version that began it.

        await save_after_error(labels_path, "LABEL = undefined", "labels.py, line 1", "LABEL = 'label-2'")
        skill_path.parent.mkdir(parents=True)
        await save_after_error(skill_path, "text", "must start with", "---\ndescription: marker-skill\n---\n")
        await check_reply("after the skill", "agent-2 label-2 marker-history marker-skill")

        previous_time = await page.get_by_role("note").locator("time").get_attribute("datetime")
        (tmp_path / "instructions.md").write_text("marker-instructions")
        await expect(page.get_by_role("note").locator("time")).not_to_have_attribute(
            "datetime", previous_time
        )
        await check_reply("finally", "agent-2 label-2 marker-history marker-instructions marker-skill")

        assert await process.terminate() == 0
    assert "Traceback" not in process.output
