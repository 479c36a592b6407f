import json
import re
import stat
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml

from agents.core.errors import ConfigurationError
from agents.project.loader import load_agent
from agents.testing import ScriptedModel, call
from sidethread.settings import Settings
from tests.support.harness import InProcessHarness

PROJECT_FILES = {
    *("agent.py", "instructions.md", "test_agent.py", ".env", ".gitignore", "manifest.yml", "pyproject.toml"),
    *("Procfile", "Dockerfile", ".dockerignore", "compose.yml"),
}


def test_committed_manifest_matches_the_command_output(run_command):
    assert (Path(__file__).parents[3] / "manifest.yml").read_text() == run_command("manifest")


@pytest.mark.parametrize("url", ["https://bot.example.com/", "https://bot.example.com/slack/events"])
def test_http_manifest_sets_every_request_url_and_disables_socket_mode(run_command, url):
    manifest = yaml.safe_load(
        run_command("manifest", "--name", "Café: #1", "--command", "Jobs", "--url", url)
    )
    [slash_command], settings = manifest["features"]["slash_commands"], manifest["settings"]
    assert (manifest["display_information"]["name"], slash_command["command"]) == ("Café: #1", "/jobs")
    assert settings["socket_mode_enabled"] is False
    request_urls = {
        slash_command["url"],
        *(settings[part]["request_url"] for part in ("event_subscriptions", "interactivity")),
    }
    assert request_urls == {"https://bot.example.com/slack/events"}


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--name", " "),
        ("--name", "n" * 36),
        ("--command", "my tasks"),
        ("--command", "c" * 32),
        ("--url", "example.com"),
    ],
)
def test_invalid_manifest_argument_is_rejected_before_any_file_is_written(
    run_command, project_directory, flag, value
):
    with pytest.raises(ConfigurationError, match=f"^{flag} must"):
        run_command("init", flag, value)
    assert list(project_directory.iterdir()) == []


def test_init_writes_a_project_with_a_private_env_and_links_to_its_manifest(run_command, project_directory):
    output = run_command("init", "my bot", "--name", "Release Helper")
    project = project_directory / "my bot"
    assert {path.name for path in project.iterdir()} == PROJECT_FILES
    assert stat.S_IMODE((project / ".env").stat().st_mode) == 0o600
    assert "cd 'my bot'" in output and "your .gitignore" not in output
    encoded_manifest = re.search(r"https://api\.slack\.com/apps\?new_app=1&manifest_json=(\S+)$", output)[1]
    assert json.loads(unquote(encoded_manifest)) == yaml.safe_load((project / "manifest.yml").read_text())
    assert Settings.load(project).model_fields_set == set()


def test_init_for_http_requires_the_signing_secret(run_command, project_directory):
    assert "SLACK_SIGNING_SECRET" in run_command("init", "--url", "https://bot.example.com")
    assert "SLACK_APP_TOKEN" not in (project_directory / ".env").read_text()
    assert Settings.load(project_directory).port == 3000


def test_init_overwrites_no_file_and_warns_about_unignored_secrets(run_command, project_directory):
    for name in PROJECT_FILES:
        (project_directory / name).write_text("mine\n")
    output = run_command("init")
    assert {(project_directory / name).read_text() for name in PROJECT_FILES} == {"mine\n"}
    assert output.count("already there") == len(PROJECT_FILES)
    assert "Add .env and .sidethread/ to your .gitignore" in output


def test_init_reports_an_unwritable_directory(run_command, project_directory):
    (project_directory / "taken").touch()
    with pytest.raises(ConfigurationError, match=r"Cannot write the project.*taken"):
        run_command("init", "taken")


async def test_generated_agent_loads_its_instructions_and_requires_approval(
    run_command, project_directory, slack
):
    def script(prompt):
        assert "log of decisions" in prompt.system
        return prompt.text if prompt.after_tools else call("record_decision", decision="Ship on Friday")

    run_command("init")
    harness = InProcessHarness(slack, project_directory, {})
    harness.agent = load_agent(project_directory).model_copy(update={"model": ScriptedModel(script)})
    await harness.start_service()
    try:
        conversation = await harness.start_conversation("note it")
        request = await conversation.wait_for_reply("Ship on Friday")
        assert not (project_directory / "decisions.md").exists()
        await slack.click_button(harness.ann, request, "Approve")
        await conversation.wait_for_reply("Recorded.")
    finally:
        await harness.stop()
    assert f"({harness.ann}): Ship on Friday" in (project_directory / "decisions.md").read_text()
