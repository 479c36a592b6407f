"""The documentation's examples, settings and links are valid."""

import os
import re
from pathlib import Path

import pytest

from sidethread.settings import Settings
from tests.support.fake_provider import FakeProvider

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def is_test_code(code):
    """test_docs_examples.py runs these."""
    return "\ndef test_" in code


@pytest.mark.parametrize(
    ("page", "example_index"),
    [
        (page, example_index)
        for page in PAGES
        for example_index, code in enumerate(extract_code_blocks(page, "python"))
        if not is_test_code(code)
    ],
    ids=lambda value: getattr(value, "name", value),
)
async def test_example_runs_as_an_agent_and_answers(harness, page, example_index):
    code = extract_code_blocks(page, "python")[example_index]
    (harness.project_directory / "agent.py").write_text(code)
    for mcp_config in extract_code_blocks(page, "json"):
        # Point at a closed loopback port: the example must work with its MCP server down.
        (harness.project_directory / "mcp.json").write_text(
            mcp_config.replace("https://mcp.example.com", "http://127.0.0.1:1")
        )
    async with FakeProvider(lambda request: "Hello from the model.") as provider:
        os.environ.update(CI_WEBHOOK_SECRET="a secret for the example")
        os.environ.update(SHOP_URL="http://127.0.0.1:1/shop", SHOP_TOKEN="token-for-the-example")
        os.environ.update(OPENAI_BASE_URL=provider.openai_url, TICKETS_TOKEN="t", ANALYST_TOKEN="t")
        await harness.start(settings={"model": "openai:gpt-5.5"})
        conversation = await harness.start_conversation("hello")
        await conversation.wait_for_reply("Files:" if "ScriptedModel" in code else "Hello from the model.")


def test_every_setting_is_listed_with_its_default():
    rows = {
        name: line
        for line in (ROOT / "docs/settings.md").read_text().splitlines()
        for name in re.findall(r"^\| `(\w+)`", line)
    }
    for name, field in Settings.model_fields.items():
        default = rows[name.upper()].split("|")[2].strip(" `")
        if isinstance(field.default, int | float):
            assert float(default) == field.default, name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_and_anchors_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
