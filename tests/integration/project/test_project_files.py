"""Project files as people save them: each one loads, stops the start with its cause, or is named."""

import json
import sys

import pytest

import agents
from agents.core.errors import ConfigurationError
from agents.project.graphs import load_local_graphs
from agents.project.loader import load_agent
from tests.support.fake_model import CommandModel, call_tool, start_task

AGENT = """
from agents import define_deep_agent
agent = define_deep_agent(subagents=[{"name": "analyst", "description": "Counts.", "graph_id": "analyst"}])
"""
GRAPH = """
from langgraph.graph import MessagesState, StateGraph
{imports}
graph = StateGraph(MessagesState).add_node("answer", lambda _: {{"messages": [("ai", ANSWER)]}})
graph.set_entry_point("answer")
"""


@pytest.fixture
def write_files(tmp_path, monkeypatch):
    monkeypatch.setattr(agents, "__path__", [*agents.__path__])

    def write_project_files(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return write_project_files


def build_graph_config(reference, **fields):
    return json.dumps({"graphs": {"analyst": reference}, **fields})


async def test_skill_variant_is_listed_and_dotfiles_are_hidden_from_every_file_tool(harness, write_files):
    write_files(
        {
            "skills/crm/SKILL.md": "\ufeff\r\n---\r\nname: crm\r\ndescription: Use when: we sell\r\n---\r\n",
            "skills/crm/fields.txt": "PIN is a field.",
            "skills/crm/.env": "PIN=hunter2",
            "skills/.git/config": "PIN=hunter2",
        }
    )
    await harness.start(CommandModel())
    calls = [
        call_tool("read_file", file_path="/skills/crm/fields.txt"),
        call_tool("read_file", file_path="/skills/crm/.env"),
        call_tool("read_file", file_path="/skills/.git/config"),
        call_tool("share_file", path="/skills/crm/.env"),
        call_tool("edit_file", file_path="/skills/crm/.env", old_string="PIN", new_string="A"),
        call_tool("ls", path="/skills"),
        call_tool("ls", path="/skills/crm"),
        call_tool("glob", pattern="**/.*", path="/skills"),
        call_tool("glob", pattern="*.txt"),
        call_tool("grep", pattern="PIN", output_mode="content"),
        call_tool("grep", pattern="PIN", path="/skills/crm/.env", output_mode="content"),
    ]
    await (await harness.start_conversation("".join(calls))).wait_for_reply("Did")
    assert "Use when: we sell" in harness.model.prompts[0].system
    results = [message.text for message in harness.model.prompts[-1].messages if message.type == "tool"]
    assert len(results) == len(calls)
    assert "hunter2" not in "".join(results)
    assert "PIN is a field." in results[0] and "PIN is a field." in results[9]
    assert "/skills/crm/fields.txt" in results[6] and "/skills/crm/fields.txt" in results[8]
    assert not any(".env" in result or ".git" in result for result in results[5:10])


async def test_graph_in_the_projects_own_agents_directory_runs(harness, write_files):
    own_graph_package = sys.modules["agents.graph"]
    imports = "from agents.wording import PREFIX\nfrom .tools import TOTAL\nANSWER = PREFIX + TOTAL"
    write_files(
        {
            "langgraph.json": build_graph_config("./agents/graph.py:graph"),
            "agents/__init__.py": "",
            "agents/graph.py": GRAPH.format(imports=imports),
            "agents/tools.py": "TOTAL = '42'",
            "agents/wording.py": "PREFIX = 'Total: '",
        }
    )
    subagent = {"name": "analyst", "description": "Counts.", "graph_id": "analyst"}
    await harness.start(CommandModel(), subagents=[subagent])
    conversation = await harness.start_conversation(start_task("count", "analyst"))
    await conversation.wait_for_reply("Total: 42")
    assert sys.modules["agents.graph"] is own_graph_package


@pytest.mark.parametrize(
    ("statement", "path"),
    [
        ("from agents.tools import search", "agents/tools.py"),
        ("from agents import researcher", "agents/researcher.py"),
        ("from agents import search", "agents/__init__.py"),
        ("from bot import search", "bot.py"),
    ],
)
def test_import_clash_is_named_with_its_fix(tmp_path, write_files, statement, path):
    write_files({"agent.py": statement + AGENT, path: "search = 1"})
    with pytest.raises(ConfigurationError, match=r"agent\.py, line 1, clashes .* Rename the project's"):
        load_agent(tmp_path)


@pytest.mark.parametrize(
    "config",
    [
        "\ufeff" + build_graph_config("./graphs/analyst.py:graph"),
        build_graph_config(".\\graphs\\analyst.py : graph"),
        build_graph_config("graphs.analyst:graph"),
        build_graph_config({"path": "graphs/analyst.py:graph"}),
        build_graph_config("analyst:graph", dependencies=["./graphs", "langchain"]),
    ],
)
async def test_graph_reference_variant_is_loaded(tmp_path, write_files, config):
    write_files({"agent.py": AGENT, "langgraph.json": config, "graphs/analyst.py": GRAPH.format(imports="")})
    assert "answer" in (await load_local_graphs(tmp_path, load_agent(tmp_path)))["analyst"].nodes


@pytest.mark.parametrize(
    ("files", "expected_message"),
    [
        (
            {"langgraph.json": '{\n"graphs": {},,}'},
            "langgraph.json, line 2, column 14: this is not valid JSON",
        ),
        ({"langgraph.json": '{"graphs": []}'}, "langgraph.json must be like"),
        ({"langgraph.json": build_graph_config("./graph.py")}, "needs a file and a variable"),
        ({"langgraph.json": build_graph_config("./graph.py:graph")}, "there is no Python file ./graph.py"),
        ({"langgraph.json": build_graph_config("./g.py:grph"), "g.py": "graph = 1"}, "Did you mean 'graph'"),
        ({"Instructions.MD": "Be brief."}, "Rename it to instructions.md"),
        ({"mcp.json.txt": "{}"}, "Rename it to mcp.json"),
        ({"agent.py": "from managed_deepagents import define_deep_agent"}, "from `agents`"),
        ({"agent.py": "import agent.state"}, "agent.py hides a package named `agent`"),
    ],
)
async def test_unusable_file_is_reported_with_its_cause(tmp_path, write_files, files, expected_message):
    write_files({"agent.py": AGENT} | files)
    with pytest.raises(ConfigurationError) as raised:
        await load_local_graphs(tmp_path, load_agent(tmp_path))
    assert expected_message in str(raised.value)


async def test_start_names_each_file_that_has_no_effect(harness, write_files, caplog):
    write_files(
        {
            "agent.py": "import channels\nfrom agents import define_deep_agent\n"
            "from agents.testing import ScriptedModel\n"
            "agent = define_deep_agent(model=ScriptedModel(lambda _: 'Hello.'))",
            "channels/__init__.py": "",
            "identity.py": "",
            "memory.py": "",
            "sandbox/__init__.py": "",
            "schedules/digest.py": "",
            "instructions.txt": "Be brief.",
            "skills/release.md": "Tag it first.",
            "mcp.json": json.dumps({"mcpServers": {"wiki": {"command": "wiki"}}}),
            "langgraph.json": build_graph_config("./graph.py:graph"),
            "README.md": "",
        }
    )
    await harness.start()
    warnings = [record.getMessage() for record in caplog.records if record.name == "agents.project.loader"]
    assert sorted(warning.split()[0].rstrip(":") for warning in warnings) == [
        "identity.py",
        "instructions.txt",
        "langgraph.json",
        "mcp.json",
        "memory.py",
        "sandbox",
        "schedules",
        "skills/release.md",
    ]
    assert "`remember`" in caplog.text and "shell=True" in caplog.text
