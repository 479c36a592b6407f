"""The built-in coder with a scripted model: it fixes the failing test in `shop` and opens a pull request."""

import asyncio
import os
import sys
from pathlib import Path

from agents import coder, define_deep_agent
from agents.sandbox import BindMount, BubblewrapSandbox
from agents.testing import ScriptedModel, call

UV_PATH = Path(sys.executable).with_name("uv").resolve()
TEST_COMMAND = "cd shop && .venv/bin/python -m unittest"


def orchestrate(prompt):
    if "<task_result" in prompt.text:
        return f"Report: {prompt.text}"
    if prompt.after_tools:
        return "On it."
    return call("start_async_task", subagent_type="coder", description="Fix the failing test in shop.")


async def write_code(prompt):
    if not prompt.after_tools:
        return call("checkout_repository", name="shop")
    if "is checked out" in prompt.text:
        return call("execute", command=TEST_COMMAND)
    if "FAILED (failures=1)" in prompt.text:
        return call("edit_file", file_path="/workspace/shop/cart.py", old_string="max(", new_string="sum(")
    if "replaced" in prompt.text:
        if os.environ.get("HANGS_AFTER_EDIT"):
            Path("edited").touch()  # noqa: ASYNC240
            await asyncio.Event().wait()
        return call("execute", command=TEST_COMMAND)
    if "\nOK\n" in prompt.text:
        return call("open_pull_request", repository="shop", title="Sum the cart", body="The test passes.")
    return prompt.text


index_url = os.environ["PACKAGE_INDEX_URL"]
agent = define_deep_agent(
    model=ScriptedModel(orchestrate),
    subagents=[{**coder, "model": ScriptedModel(write_code)}],
    repositories=[
        {
            "name": "shop",
            "url": os.environ["SHOP_URL"],
            "provider": "github",
            "token": os.environ["SHOP_TOKEN"],
            "setup": f"/opt/uv venv -q && /opt/uv pip install -q --index-url {index_url} -r requirements.txt",
        }
    ],
    sandbox=BubblewrapSandbox().copy_with_mounts([BindMount(UV_PATH, Path("/opt/uv"))]),
    sandbox_allowed_hosts=[os.environ["PACKAGE_INDEX_HOST"]],
)
