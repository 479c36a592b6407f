"""The documentation's tools and approvals work, and its own tests pass."""

import asyncio
import inspect
import json
import os
import re
from functools import partial

import pytest

from agents.project.loader import load_agent
from agents.testing import ScriptedModel, call
from sidethread.pytest_plugin import start_agent  # noqa: F401
from tests.integration.project.test_docs import PAGES, extract_code_blocks, is_test_code
from tests.support.git_host import GitHost

# By tool name: (args, needs_approval, expected_result).
EXPECTED_CALLS = {
    "deploy": [({"version": "1.2"}, True, "Deployed 1.2")],
    "run_suite": [({"branch": "main"}, False, "All tests passed.")],
    "refund": [
        ({"order": "A", "dollars": 50}, False, "Refunded $50"),
        ({"order": "B", "dollars": "51"}, True, "Refunded $51"),
    ],
    "restart_service": [({"name": "api"}, True, "api")],
    "merge_logs": [({}, False, "/workspace/merged.txt")],
    "get_build": [({"number": 7}, False, "Build 7 passed.")],
    "set_owner": [({"ticket": "T1", "owner": "Ann"}, False, "T1 is assigned to Ann.")],
    "list_customers": [({}, False, "Acme")],
    "search_handbook": [({"query": "leave"}, False, "leave")],
    "get_salary": [({"name": "Ann"}, False, "Ann")],
}


def list_examples():
    """Yield each agent's page and code, with the code of the test that follows it or None."""
    for page in PAGES:
        blocks = extract_code_blocks(page, "python")
        for code, next_code in zip(blocks, [*blocks[1:], ""], strict=False):
            if not is_test_code(code):
                yield page, code, next_code if is_test_code(next_code) else None


@pytest.mark.parametrize(
    "agent_code",
    [
        pytest.param(code, id=f"{page.name}-{match[1]}")
        for page, code, test_code in list_examples()
        if not test_code and (match := re.search(r"\btools=\[(\w+)", code))
    ],
)
def test_each_tool_of_an_example_runs_under_its_approval_rule(start_agent, tmp_path, agent_code):  # noqa: F811
    def script(prompt):
        if match := re.search(r"^!(\w+) (.*)", prompt.text, re.MULTILINE):
            return call(match[1], **json.loads(match[2]))
        return "Done."

    (tmp_path / "agent.py").write_text(agent_code)
    user_groups = {group_id: ["U0APPROVER"] for group_id in re.findall(r'"(S[A-Z0-9]{4,})"', agent_code)}
    agent = start_agent(ScriptedModel(script), project_directory=tmp_path, user_groups=user_groups)
    for name in load_agent(tmp_path).tool_names:
        for args, needs_approval, expected_result in EXPECTED_CALLS[name]:
            text = f"!{name} {json.dumps(args)}"
            conversation = agent.start_conversation(text, channel="C012AB3CD", files={"a.log": "a"})
            if needs_approval:
                assert conversation.tool_calls == []
                conversation.approve_request(user="U0APPROVER" if user_groups else "")
            [tool_call] = conversation.tool_calls
            assert expected_result in tool_call.result


@pytest.mark.parametrize(
    ("agent_code", "test_code", "test_name"),
    [
        pytest.param(code, test_code, name, id=name)
        for _, code, test_code in list_examples()
        for name in re.findall(r"^def (test_\w+)", test_code or "", re.MULTILINE)
    ],
)
async def test_a_documented_test_passes(start_agent, tmp_path, monkeypatch, agent_code, test_code, test_name):  # noqa: F811
    (tmp_path / "agent.py").write_text(agent_code)
    exec(test_code, namespace := {})
    fixtures = {"start_agent": partial(start_agent, project_directory=tmp_path), "monkeypatch": monkeypatch}
    arguments = [fixtures[name] for name in inspect.signature(namespace[test_name]).parameters]
    async with GitHost(tmp_path / "host") as git_host:
        git_host.commit_files({"README.md": "# Shop\n"})
        os.environ.update(SHOP_URL=f"{git_host.url}.git", SHOP_TOKEN=git_host.token)
        await asyncio.to_thread(namespace[test_name], *arguments)  # `git_host` needs this event loop
        assert git_host.list_task_branches() == []
