"""The agent under test. Its model is `tests.chaos.recording_model`, behind a provider on loopback."""

import asyncio
import os
import signal
import time
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelRetryMiddleware
from langchain_openai import ChatOpenAI

from agents import define_deep_agent


async def wait_seconds(seconds: float) -> str:
    """Take a while."""
    await asyncio.sleep(seconds)
    return "worked"


async def deploy_job(job: str, seconds: float) -> str:
    """Do what must not be done twice."""
    await asyncio.to_thread(_append_to_call_log, job)
    await asyncio.sleep(seconds)
    return "deployed"


async def send_invoice(job: str, seconds: float, fault: str) -> str:
    """Do what must not be done twice, with no approval. `fault` strikes after the side effect."""
    await asyncio.to_thread(_append_to_call_log, f"invoice-{job}")
    if fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault == "redeploy":
        os.kill(os.getpid(), signal.SIGTERM)
        await asyncio.Event().wait()
    elif fault == "blocked event loop":
        time.sleep(1.5 * float(os.environ["LEASE_SECONDS"]))  # noqa: ASYNC251
    await asyncio.sleep(seconds)
    return "invoiced"


def _append_to_call_log(name):
    with Path("call_log").open("a") as call_log:
        call_log.write(f"{name}\n")


compiled = create_agent(
    ChatOpenAI(model="chaos", api_key="none", use_responses_api=False),
    [wait_seconds, deploy_job, send_invoice],
    middleware=[
        HumanInTheLoopMiddleware({"deploy_job": True}),
        ModelRetryMiddleware(max_retries=12, on_failure="error"),
    ],
)

agent = define_deep_agent(
    name="chaos",
    model="openai:chaos",
    tools=[wait_seconds, deploy_job, send_invoice],
    idempotent_tools=["wait_seconds"],
    interrupt_on={"deploy_job": True},
    triggers=[
        {
            "type": "schedule",
            "name": "tick",
            "channel": os.environ["TICK_CHANNEL"],
            "owner": os.environ["TICK_OWNER"],
            "prompt": "tick",
            "cron": "* * * * *",
        }
    ],
    subagents=[
        {"name": "interrupting", "description": "Works.", "async": True},
        {"name": "queueing", "description": "Works.", "async": True, "update_strategy": "enqueue"},
        {"name": "compiled", "description": "Works.", "async": True, "runnable": compiled},
    ],
)
