"""The inspector shows a thread's steps, across a reload of the project."""

from playwright.async_api import expect

from tests.e2e.playground.support import get_button, parse_playground_url, send_message
from tests.support.forked_process import ForkedProcess

AGENT = """
from agents import define_deep_agent
from agents.testing import ScriptedModel, call


def respond(prompt):
    if prompt.after_tools:
        return "The tool failed."
    if "invoice" in prompt.text:
        return call("look_up_invoice", number=7)
    if "break" in prompt.text:
        raise RuntimeError("the model broke")
    return "Hello back."


agent = define_deep_agent(model=ScriptedModel(respond), system_prompt="marker-system", tools=[])
"""
TOOL = '''
def look_up_invoice(number: int) -> str:
    """Look up an invoice."""
    raise LookupError(f"<b>no invoice</b> {number}")
'''


async def test_traceback_of_an_added_tool_is_shown_beside_the_earlier_conversation(page, tmp_path):
    thread, inspector = page.locator("aside"), page.locator("#inspector")
    (tmp_path / "agent.py").write_text(AGENT)
    async with ForkedProcess(tmp_path, "playground", "--port", "0") as process:
        await page.goto(parse_playground_url(process))
        await send_message(page.locator("main"), "@Sidethread marker-earlier")
        await expect(thread).to_contain_text("Hello back.")
        await get_button(thread, "Inspect").click()
        await expect(inspector.locator(".step")).to_have_count(1)

        (tmp_path / "agent.py").write_text(TOOL + AGENT.replace("tools=[]", "tools=[look_up_invoice]"))
        await expect(page.get_by_role("note")).to_contain_text("Reloaded at")
        await send_message(thread, "find the invoice")
        await expect(inspector.locator(".step")).to_have_count(4)

        traceback = inspector.locator("[data-status=error] [data-field=traceback]")
        await expect(traceback).to_be_visible()
        await expect(traceback).to_contain_text('agent.py", line 4, in look_up_invoice')
        await expect(traceback).to_contain_text("LookupError: <b>no invoice</b> 7")
        await expect(thread.get_by_text("Hello back.")).to_be_visible()
        last_step = inspector.locator(".step").last
        await last_step.locator("summary").first.click()
        await last_step.get_by_text("Prompt", exact=True).click()
        for text in ("marker-system", "marker-earlier", "no invoice"):
            await expect(last_step.locator(".prompt pre")).to_contain_text(text)

        await send_message(thread, "break")
        await get_button(thread, "Steps").click()
        await expect(page.locator("dialog")).to_contain_text("the model broke")
        await expect(page.locator("dialog button:visible")).to_have_text(["Close"])
