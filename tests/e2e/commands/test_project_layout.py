"""`python -m sidethread` in a project that has its own `agents/` package."""

import asyncio
import sys

from tests.support.processes import build_environment


async def test_doctor_loads_the_agent_and_names_unused_files(project_directory):
    (project_directory / "agents").mkdir()
    (project_directory / "agents" / "__init__.py").touch()
    (project_directory / "agents" / "team.py").write_text(
        "SCOUT = {'name': 'scout', 'description': 'Looks.'}"
    )
    (project_directory / "agent.py").write_text(
        "from agents import define_deep_agent\n"
        "from agents.team import SCOUT\n"
        "agent = define_deep_agent(subagents=[SCOUT | {'async': True}])"
    )
    (project_directory / "memory.py").touch()
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "sidethread", "doctor"),
        env=build_environment({}),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output = (await process.communicate())[0].decode()
    assert "agent.py loads, with general-purpose, scout." in output
    assert output.count("memory.py: Managed Deep Agents loads this") == 1
