"""The agent that these tests deploy. It obeys a small command language, and synchronises through files.

To the orchestrator: `start <subagent>: <plan>` on each line, `background <name>`, `stream`, or any text.
A plan is steps such as `step a; deploy b + deploy c`, where `+` joins calls that are made together.
"""

import asyncio
import os
import re
import signal
import time
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware

from agents import define_deep_agent
from agents.runtime.run import current_run
from agents.testing import ScriptedModel, call

MAX_POLLS_PER_SECOND = 500  # of all waiting steps together
waiting_names = []


def log_call(name):
    """Append `name` to the call log, and return whether it is new there."""
    with Path("call_log").open("a+") as call_log:
        call_log.seek(0)
        new = name not in call_log.read().split()
        call_log.write(f"{name} {os.getpid()}\n")
    return new


async def step(name: str) -> str:
    """Wait until the test releases this name."""
    log_call(name)
    waiting_names.append(name)
    try:
        while not Path(f"{name}.released").exists():  # noqa: ASYNC110, ASYNC240
            await asyncio.sleep(max(0.02, len(waiting_names) / MAX_POLLS_PER_SECOND))
    except asyncio.CancelledError:
        log_call(f"{name}-stopped")
        raise
    finally:
        waiting_names.remove(name)
    return f"{name} done"


async def deploy(name: str) -> str:
    """A step that needs approval."""
    return await step(name)


async def migrate(name: str) -> str:
    """A step that needs approval and runs in the background."""
    return await step(name)


async def outlast_crash(name: str) -> str:
    """A step that outlasts any process that is about to crash."""
    await step(name)
    return await asyncio.sleep(2, "lingered")


async def kill_process(name: str) -> str:
    """A step that kills its process."""
    await step(name)
    await asyncio.sleep(0.3)
    os.kill(os.getpid(), signal.SIGKILL)


async def block_loop(name: str) -> str:
    """A step that blocks the event loop until the test releases this name."""
    log_call(name)
    while not Path(f"{name}.released").exists():  # noqa: ASYNC240
        time.sleep(0.02)  # noqa: ASYNC251
    return f"{name} done"


async def freeze_with_lock(name: str) -> str:
    """The first time, freeze the process while it has its conversation locked."""
    if log_call(name):
        await current_run.get().write(lambda *_: os.kill(os.getpid(), signal.SIGSTOP))
    return "seized"


def subagent(prompt):
    start = max(number for number, message in enumerate(prompt.messages) if message.type == "human")
    plan, since = prompt.messages[start].text, prompt.messages[start:]
    plan = re.sub(r"<.*?>", "", plan).strip()
    steps = plan.split("; ")[sum(message.type == "ai" for message in since) :]
    if steps == ["freeze"]:
        if log_call("freeze"):
            os.kill(os.getpid(), signal.SIGSTOP)
    elif steps:
        return [call(tool, name=name) for tool, name in map(str.split, steps[0].split(" + "))]
    return "Result: " + ", ".join(message.text for message in since if message.type == "tool")


async def orchestrator(prompt):
    if orders := re.findall(r"start (\w+): (.*)", prompt.text):
        return [call("start_async_task", subagent_type=kind, description=plan) for kind, plan in orders]
    messages = re.findall(r"<message[^>]*>\n(.*)", prompt.text)
    if found := re.search(r"background (\w+)", " ".join(messages)):
        return call("migrate", name=found[1])
    if "stream" in " ".join(messages):
        return stream()
    if "slowly" in prompt.text:
        await step("answer")
    if "unreported done" in prompt.text:
        await step("report")
    results = re.findall(r"<task_result[^>]*>\n(.*)", prompt.text)
    lines = ["On it."] if prompt.new[0].type == "tool" else []
    return "\n\n".join(
        [*lines, *(f"Report: {text}" for text in results), *(f"Echo: {text}" for text in messages)]
    )


async def stream():
    yield "The beginning, "
    await asyncio.sleep(1.1)  # a quicker answer is not streamed
    yield "the middle "
    await step("stream")
    yield "and the end."


compiled = create_agent(
    ScriptedModel(subagent), [step, deploy], middleware=[HumanInTheLoopMiddleware({"deploy": True})]
)

agent = define_deep_agent(
    name="recovery",
    model=ScriptedModel(orchestrator),
    tools=[step, deploy, migrate, outlast_crash, kill_process, block_loop, freeze_with_lock],
    interrupt_on={"deploy": True, "migrate": True},
    background_tools=["migrate"],
    idempotent_tools=["step", "outlast_crash", "kill_process", "freeze_with_lock"],
    subagents=[
        {"name": "helper", "description": "Works.", "async": True, "model": ScriptedModel(subagent)},
        {"name": "compiled", "description": "Works.", "async": True, "runnable": compiled},
    ],
)
