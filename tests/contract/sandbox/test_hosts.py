"""Bubblewrap under different host configurations."""

import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from agents.sandbox import diagnose_bubblewrap

PROJECT_DIRECTORY = Path(__file__).parents[3]
PYTHON_PREFIX = Path(sys.base_prefix)


def build_non_root_command_prefix():
    """Python may be installed in a directory that only root can access, so the prefix remounts it."""
    if os.getuid() != 0:
        return []
    command = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", Path.home(), "--perms", "1777", "--tmpfs", "/tmp"]
    for directory in (PYTHON_PREFIX, Path(sys.prefix), PROJECT_DIRECTORY):
        command += ["--dir", directory, "--ro-bind", directory, directory]
    return [*command, "setpriv", "--reuid=54321", "--regid=54321", "--clear-groups", "--inh-caps=-all"]


def test_confinement_tests_pass_as_a_non_root_user():
    pytest_command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    # These tests need neither the root conftest.py nor the other plugins, which are slow to import.
    pytest_command += ["--confcutdir=tests/contract/sandbox", "--disable-plugin-autoload"]
    pytest_command += ["-p", "asyncio", "-p", "timeout"]
    pytest_command += [f"tests/contract/sandbox/test_{name}.py" for name in ("confinement", "work_tree")]
    process = subprocess.run(
        [*build_non_root_command_prefix(), *pytest_command],
        cwd=PROJECT_DIRECTORY,
        env={"PATH": os.environ["PATH"], "HOME": "/tmp"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.parametrize("venv_path", [".venv", "."])
def test_venv_in_the_project_exposes_no_other_project_files(tmp_path, venv_path):
    venv.create(tmp_path / venv_path, symlinks=True)
    (tmp_path / ".env").write_text("KEY=private")
    (tmp_path / "agent.py").touch()
    source = (
        "import asyncio, sys; from agents.sandbox import BubblewrapSandbox, MemoryWorkspace;"
        "print(asyncio.run(BubblewrapSandbox().run(sys.argv[1], MemoryWorkspace({}), 30)).output)"
    )
    command = f"python -c 'import sys; print(sys.prefix)'; ls -A {tmp_path}"
    prefix, *visible_entries = subprocess.check_output(
        [tmp_path / venv_path / "bin/python", "-c", source, command],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(PROJECT_DIRECTORY), *sys.path])},
        text=True,
    ).split()
    assert Path(prefix) == tmp_path / venv_path
    assert set(visible_entries) <= {".venv", "bin", "lib", "lib64", "pyvenv.cfg"}


async def test_missing_bubblewrap_is_diagnosed_with_a_fix(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    diagnosis = await diagnose_bubblewrap()
    assert "not installed" in diagnosis
    assert "apt install bubblewrap" in diagnosis


async def test_denied_user_namespaces_are_diagnosed_with_a_fix(monkeypatch, tmp_path):
    (tmp_path / "bwrap").write_text(
        "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1"
    )
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    diagnosis = await diagnose_bubblewrap()
    assert "No permissions to create new namespace" in diagnosis
    assert "AppArmor" in diagnosis
