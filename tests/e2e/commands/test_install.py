"""Installs Sidethread from a wheel and from a git URL, outside the repository."""

import asyncio
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.e2e.playground.support import (
    open_same_origin_session,
    parse_playground_url,
    send_and_wait_for_reply,
)
from tests.support import processes
from tests.support.fake_provider import FakeProvider
from tests.support.processes import Process, run_sidethread

ROOT = Path(__file__).parents[3]
UV = Path(sys.executable).with_name("uv")


def run_program(*arguments, directory):
    result = subprocess.run(arguments, cwd=directory, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


def build_wheel(directory):
    """Return the argument to install, and the URL that `init` must pin."""
    run_program(
        UV, "build", "--wheel", "--python", sys.executable, "--out-dir", "dist", ROOT, directory=directory
    )
    [path] = directory.glob("dist/*.whl")
    return path, path.as_uri()


def create_git_repository(directory):
    """Like `build_wheel`. It commits the working tree, which may differ from the checkout's HEAD."""
    repository = directory / "source"
    for name in ("agents", "bot", "sidethread"):
        shutil.copytree(ROOT / name, repository / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Add Sidethread"]):
        run_program(*git, *arguments, directory=repository)
    url = f"git+{repository.as_uri()}"
    return url, f"{url}@{run_program('git', 'rev-parse', 'HEAD', directory=repository)}"


def copy_bytecode(venv_directory):
    """Compiling the dependencies takes most of a first start. Python ignores bytecode that is outdated."""
    source_directory = Path(pytest.__file__).parents[1]
    [target_directory] = venv_directory.glob("lib/*/site-packages")
    for cache_directory in source_directory.rglob("__pycache__"):
        target = target_directory / cache_directory.relative_to(source_directory)
        if target.parent.exists():
            shutil.copytree(cache_directory, target, copy_function=shutil.copyfile, dirs_exist_ok=True)


@pytest.fixture(params=[build_wheel, create_git_repository], ids=["wheel", "git"])
def expected_source_url(request, project_directory, monkeypatch):
    """Install Sidethread in `project_directory / "venv"`."""
    source, expected_url = request.param(project_directory)
    # The lock file only constrains versions here: the package's metadata must declare every dependency.
    pins = [line for line in (ROOT / "requirements.txt").read_text().splitlines() if "==" in line]
    (project_directory / "pins.txt").write_text("\n".join(pins))
    monkeypatch.setenv("UV_CONSTRAINT", str(project_directory / "pins.txt"))
    run_program(UV, "venv", "--python", sys.executable, "venv", directory=project_directory)
    run_program(UV, "pip", "install", "--python", "venv", source, directory=project_directory)
    copy_bytecode(project_directory / "venv")
    monkeypatch.setattr(processes, "COMMAND", str(project_directory / "venv/bin/sidethread"))
    return expected_url


@pytest.mark.timeout(600)
async def test_init_its_test_playground_and_run_work_once_installed(
    expected_source_url, project_directory, workspace
):
    exit_code, output = await run_sidethread("init", "helper", directory=project_directory)
    assert exit_code == 0, output
    project = project_directory / "helper"
    pyproject = tomllib.loads((project / "pyproject.toml").read_text())
    assert pyproject["project"]["dependencies"] == [f"sidethread @ {expected_source_url}"]

    install_arguments = ["pip", "install", "--python", "../venv", "-r", "pyproject.toml", "--group", "dev"]
    await asyncio.to_thread(run_program, UV, *install_arguments, directory=project)
    assert "1 passed" in await asyncio.to_thread(
        run_program, project_directory / "venv/bin/pytest", directory=project
    )

    async with (
        Process(project, "playground", "--port", "0") as demo,
        open_same_origin_session(parse_playground_url(demo)) as http,
    ):
        for path in ("/", "/static/page.js", "/static/page.css", "/static/icon.svg"):
            assert (await http.get(path)).status == 200
        assert "I am a script" in await send_and_wait_for_reply(parse_playground_url(demo), "hello")
        assert await demo.terminate() == 0

    async with FakeProvider(lambda request: f"I have {' '.join(request.tools)}") as provider:
        model = {"model": "openai:gpt-5.5", "openai_api_key": "sk-test"}
        env = (project / ".env").read_text()
        for name, value in (workspace.slack_settings | model).items():
            env = env.replace(f"\n{name.upper()}=\n", f"\n{name.upper()}={value}\n")
        (project / ".env").write_text(env)
        urls = {"slack_api_url": workspace.slack.api_url, "openai_base_url": provider.openai_url}
        async with Process(project, "run", **urls) as bot:
            await (await workspace.start_conversation("hello")).wait_for_reply("record_decision", timeout=60)
            assert await bot.terminate() == 0
    assert "Traceback" not in demo.output + bot.output
