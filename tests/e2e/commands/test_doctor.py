import json
import os
import re
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from sidethread.commands.doctor import print_report
from sidethread.service import run_service
from sidethread.settings import Settings
from tests.integration.mcp_servers.conftest import SERVER_SCRIPT
from tests.support.fake_provider import Call, Failure, FakeProvider
from tests.support.git_host import GitHost
from tests.support.processes import run_sidethread
from tests.support.servers import find_free_port


@pytest.fixture
async def provider():
    async with FakeProvider(
        lambda request: Call("ping", {"word": "hello"}) if "ping" in request.tools else "Hi."
    ) as server:
        yield server


@pytest.fixture
def valid_settings(workspace, provider):
    return {**workspace.slack_settings, "model": "openai:gpt-5.5", "openai_base_url": provider.openai_url}


@pytest.fixture
def run_doctor(project_directory, valid_settings, capsys):
    """Return a function that runs the checks and returns each output line by subject."""

    async def run_with_overrides(**overrides):
        os.environ.update({name.upper(): value for name, value in (valid_settings | overrides).items()})
        passed = await print_report(project_directory)
        lines = [re.split(r" {2,}", line) for line in capsys.readouterr().out.splitlines()[:-2]]
        assert passed == all(status != "FAIL" for status, _, _ in lines)
        return {subject: f"{status} {detail}" for status, subject, detail in lines}

    return run_with_overrides


def filter_failures(lines):
    return {subject: line for subject, line in lines.items() if line.startswith("FAIL")}


def write_agent(project_directory, fields):
    (project_directory / "agent.py").write_text(
        f"from agents import define_deep_agent\nagent = define_deep_agent({fields})"
    )


async def test_valid_configuration_passes_and_no_file_is_written(project_directory, run_doctor, slack):
    write_agent(project_directory, "")
    lines = await run_doctor()
    assert set(lines) == {
        "Settings",
        "Bot token",
        "Scopes",
        "Views",
        "Socket Mode",
        "Database",
        "Redis",
        "Agent",
        "Sandbox",
        "Model",
        "Window",
    }
    assert filter_failures(lines) == {}
    assert lines["Views"].startswith("ok")
    assert {call.method for call in slack.calls} == {"auth.test", "blocks.validate", "apps.connections.open"}
    assert [path.name for path in project_directory.iterdir()] == ["agent.py"]


async def test_doctor_opens_no_socket_beside_a_running_bot(project_directory, valid_settings, workspace):
    slack, connection_counts = workspace.slack, set()
    os.environ.update({name.upper(): value for name, value in valid_settings.items()})
    async with run_service(Settings.load(project_directory), "run", project_directory):
        await slack.wait_for_connections()
        slack.on_change(lambda: connection_counts.add(slack.connection_count))
        exit_code, output = await run_sidethread("doctor", directory=project_directory, **valid_settings)
        await (await workspace.start_conversation("hello")).wait_for_reply("Hi.")
    assert exit_code == 0 and "tables are up to date" in output, output
    assert max(connection_counts) == 1


async def test_empty_configuration_lists_every_missing_setting(project_directory):
    exit_code, output = await run_sidethread("doctor", directory=project_directory)
    assert exit_code == 1
    assert "SLACK_BOT_TOKEN is not set" in output and "No model is set" in output and "2 to fix" in output


@pytest.mark.parametrize(
    ("overrides", "subject", "expected_fix"),
    [
        ({"slack_bot_token": "xapp-1", "slack_app_token": "xoxb-1"}, "Settings", "swapped?"),
        ({"slack_bot_token": "xoxb-old"}, "Bot token", "Bot User OAuth Token"),
        ({"slack_bot_token": "xoxe.xoxb-1-s3cret"}, "Settings", "token rotation"),
        ({"slack_bot_token": "xoxe-1-s3cret"}, "Settings", "token rotation"),
        ({"slack_app_token": "xapp-old"}, "Socket Mode", "connections:write"),
        ({"slack_app_token": ""}, "Slack", "SLACK_APP_TOKEN is not set"),
        (
            {"database_url": "postgres://ann:hunter2-s3cret@127.0.0.1:{closed}/x"},
            "Database",
            "Check DATABASE_URL",
        ),
        ({"data_dir": "agent.py/data"}, "Database", "DATA_DIR"),
        ({"redis_url": "redis://:hunter2-s3cret@127.0.0.1:{closed}"}, "Redis", "Check REDIS_URL"),
        ({"model": "anthropic:claude"}, "Model", "ANTHROPIC_API_KEY is not set"),
        ({"openai_base_url": "http://127.0.0.1:{closed}"}, "Model", "base URL"),
    ],
)
async def test_each_failure_is_reported_alone_with_its_fix(
    project_directory, run_doctor, overrides, subject, expected_fix
):
    write_agent(project_directory, "")
    failures = filter_failures(
        await run_doctor(**{name: value.format(closed=find_free_port()) for name, value in overrides.items()})
    )
    assert list(failures) == [subject]
    assert expected_fix in failures[subject] and "s3cret" not in failures[subject]


async def test_expired_token_is_explained_as_token_rotation(run_doctor, slack):
    slack.inject_failure("auth.test", "token_expired")
    assert "leave token rotation off" in filter_failures(await run_doctor())["Bot token"]


@pytest.mark.parametrize(
    ("block_type", "expected_line"),
    [
        ("plan", r"warn Slack refuses the task summary, .*plan \[json-pointer:/blocks/0/type\]"),
        ("input", r"FAIL Slack refuses the Answer form .*input \[json-pointer:/blocks/\d/type\]"),
    ],
)
async def test_rejected_view_is_named_with_its_pointer(run_doctor, slack, block_type, expected_line):
    slack.unsupported_block_types = {block_type}
    assert re.match(expected_line, (await run_doctor())["Views"])


async def test_unavailable_block_validation_is_only_a_warning(run_doctor, slack):
    slack.inject_failure("blocks.validate", "unknown_method")
    assert re.match("warn Not checked.*unknown_method", (await run_doctor())["Views"])


async def test_a_missing_optional_scope_is_a_warning_that_names_its_feature(run_doctor, slack):
    slack.scopes -= {"search:read.public", "usergroups:read"}
    assert re.match(
        "warn .*search:read.public for searching Slack, usergroups:read for .*reinstall",
        (await run_doctor())["Scopes"],
    )


async def test_missing_scopes_are_listed(run_doctor, slack):
    slack.scopes -= {"files:read", "commands"}
    assert re.match("FAIL The app lacks commands, files:read.*reinstall", (await run_doctor())["Scopes"])


@pytest.mark.parametrize(
    ("reply", "expected_fix"),
    [
        ("Hello!", "can call tools"),
        (Failure(401), "API key"),
        (Failure(404), "model's name"),
        (Failure(429), "quota"),
    ],
)
async def test_model_must_make_a_tool_call(run_doctor, provider, reply, expected_fix):
    provider.respond = lambda request: reply
    assert expected_fix in filter_failures(await run_doctor())["Model"]


async def test_each_model_is_called_once(project_directory, run_doctor, provider):
    write_agent(
        project_directory,
        "subagents=[{'name': n, 'description': '.', 'model': 'openai:small'} for n in 'ab']",
    )
    await run_doctor()
    assert [request.model for request in provider.requests] == ["gpt-5.5", "small"]


async def test_empty_postgres_database_passes_and_is_not_migrated(run_doctor, postgres, redis):
    settings = {"database_url": postgres.create_database(), "redis_url": redis.url}
    for _ in range(2):
        lines = await run_doctor(**settings)
        assert lines["Database"] == "ok Postgres answers. The next start sets up its tables."
    assert lines["Redis"] == "ok It answers."
    assert redis.command("DBSIZE") == 0


async def test_invalid_agent_is_reported_with_its_line_number(project_directory, run_doctor):
    write_agent(project_directory, "tool=[]")
    assert "agent.py, line 2" in filter_failures(await run_doctor())["Agent"]


async def test_missing_sandbox_is_a_warning_that_names_the_package(project_directory, run_doctor):
    assert re.match(
        "warn Agents cannot run commands.*bubblewrap",
        (await run_doctor(path=str(project_directory)))["Sandbox"],
    )


async def test_mcp_servers_are_checked_even_when_no_model_is_set(project_directory, run_doctor):
    servers = {
        "up": {"command": sys.executable, "args": [SERVER_SCRIPT]},
        "typo": {"command": sys.executable, "args": [SERVER_SCRIPT], "excludeTools": ["crashh"]},
        "down": {"command": "not-installed"},
    }
    (project_directory / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    write_agent(project_directory, "mcp_servers=['up', 'typo', 'down']")
    lines = await run_doctor(model="")
    assert set(filter_failures(lines)) == {"MCP down", "Model"}
    assert "not-installed" in lines["MCP down"] and lines["MCP up"].startswith("ok")
    assert re.match("warn .*matches no tool. Did you mean 'crash'", lines["MCP typo"])


async def test_remote_subagent_requires_server_api_key_and_graph(project_directory, run_doctor):
    async def search_assistants(request):
        if request.headers.get("x-api-key") != "right":
            raise web.HTTPUnauthorized
        return web.json_response(
            [{"graph_id": "analyst"}] * ((await request.json())["graph_id"] == "analyst")
        )

    app = web.Application()
    app.router.add_post("/assistants/search", search_assistants)
    async with Server(app) as server:
        valid_subagent = {
            "description": ".",
            "graph_id": "analyst",
            "url": str(server.make_url("")),
            "headers": {"x-api-key": "right"},
        }
        subagents = [
            valid_subagent | {"name": "good"},
            valid_subagent | {"name": "key", "headers": {}},
            valid_subagent | {"name": "graph", "graph_id": "other"},
            valid_subagent | {"name": "gone", "url": f"http://127.0.0.1:{find_free_port()}"},
        ]
        write_agent(project_directory, f"subagents={subagents}")
        lines = await run_doctor()
    assert set(filter_failures(lines)) == {"Remote key", "Remote graph", "Remote gone"}
    assert "API key" in lines["Remote key"]
    assert "no graph named other" in lines["Remote graph"]
    assert "cannot be reached" in lines["Remote gone"]


async def test_unknown_context_window_and_missing_price_are_reported(project_directory, run_doctor):
    write_agent(project_directory, "")
    lines = await run_doctor(model="openai:local-model", max_daily_dollars="1")
    assert lines["Window"].startswith("warn") and "only a guess" in lines["Window"]
    assert lines["Price"].startswith("FAIL") and "MODEL_PRICE" in lines["Price"]
    lines = await run_doctor(model="openai:local-model", context_window_tokens="16k", model_price="0,0")
    assert lines["Window"] == "ok openai:local-model reads 16,000 tokens." and filter_failures(lines) == {}


async def test_each_repository_is_checked_and_no_token_is_printed(project_directory, run_doctor, tmp_path):
    async with GitHost(tmp_path / "host") as git_host:
        git_host.commit_files({"README.md": "Shop"})
        repositories = [
            git_host.build_definition(),
            git_host.build_definition(name="old", token="expired-token"),
        ]
        write_agent(project_directory, f"shell=True, repositories={repositories}")
        lines = await run_doctor()
    assert lines["Repo shop"].startswith("ok It can be read, and its default branch is main.")
    assert "token is missing, wrong or expired" in filter_failures(lines)["Repo old"]
    assert "expired-token" not in str(lines)
