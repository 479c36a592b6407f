"""Each protocol feature, against the MCP project's reference server."""

import gzip
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.fake_model import WORKER, call_tool, start_task
from tests.support.servers import find_free_port

PACKAGE_DIRECTORY = Path(__file__).parents[2] / "support/mcp_reference"
SCRIPT = PACKAGE_DIRECTORY / "node_modules/@modelcontextprotocol/server-everything/dist/index.js"
INSTRUCTIONS = "Cross-Feature Relationships"
ELICIT = "ref_trigger-elicitation-request"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("mcp_reference"),
    pytest.mark.parametrize("storage_settings", ["default"], indirect=True),
]


@pytest.fixture(scope="session")
def node_path():
    assert SCRIPT.exists(), f"Run `npm ci` in {PACKAGE_DIRECTORY}, as `make test` does."
    return shutil.which("node")


@pytest.fixture(scope="session")
def reference_url(node_path):
    port = find_free_port()
    command = [node_path, "--import", PACKAGE_DIRECTORY / "listen_on_loopback.mjs", SCRIPT, "streamableHttp"]
    with subprocess.Popen(
        command, env={"PORT": str(port)}, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert any("listening" in line for line in process.stderr)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.kill()


@pytest.fixture(params=["stdio", "http"])
def server_entry(request, node_path):
    if request.param == "stdio":
        return {"command": node_path, "args": [str(SCRIPT), "stdio"]}
    return {"url": request.getfixturevalue("reference_url")}


async def test_each_feature_works(harness, fake_model, server_entry, tmp_path):
    entry = server_entry | {"excludeTools": ["get-env", "toggle-*"]}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"ref": entry}}))
    await harness.start(
        fake_model,
        mcp_servers=["ref"],
        subagents=[{**WORKER, "mcp_servers": ["ref"]}],
        interrupt_on={ELICIT: False, "ref_gzip-file-as-resource": False},
    )
    conversation = await harness.start_conversation("hello")
    await conversation.wait_for_reply("Heard: hello")

    async def run_tool(name, /, **arguments):
        reply_count = conversation.count_replies("Did:")
        await conversation.send_message(call_tool(name, **arguments), mention=True)
        await conversation.wait_for_reply("Did:", reply_count + 1)
        return harness.model.prompts[-1].messages[-1]

    async def download_file(path):
        await run_tool("share_file", path=path)
        [file] = await harness.slack.wait_until(
            lambda: [file for post in conversation.posts for file in post.files if path.endswith(file.name)]
        )
        return file.content

    tool_names = harness.model.prompts[-1].tools
    assert {"ref_echo", "read_mcp_instructions", "read_mcp_resource"} <= set(tool_names)
    assert not [name for name in tool_names if name.startswith(("ref_get-env", "ref_toggle"))]

    # Instructions arrive once, as a tool's result.
    assert INSTRUCTIONS in (await run_tool("ref_echo", message="first")).text
    assert (await run_tool("ref_echo", message="second")).text == "Echo: second"
    assert INSTRUCTIONS not in harness.model.prompts[-1].system

    weather = await run_tool("ref_get-structured-content", location="Chicago")
    assert json.loads(weather.text).keys() == {"temperature", "conditions", "humidity"}

    listing = (await run_tool("list_mcp_resources", server="ref")).text
    assert "demo://resource/dynamic/text/{resourceId}" in listing
    assert (document_uri := "demo://resource/static/document/instructions.md") in listing
    assert INSTRUCTIONS in (await run_tool("read_mcp_resource", server="ref", uri=document_uri)).text
    assert (await run_tool("read_mcp_resource", server="ref", uri="demo://missing")).status == "error"

    image = await run_tool("ref_get-tiny-image")
    assert "image" in [block["type"] for block in image.content]
    assert (image_path := "/workspace/ref_get-tiny-image.png") in image.text
    assert (await download_file(image_path)).startswith(b"\x89PNG")
    await run_tool("ref_gzip-file-as-resource", name="a.gz", data="data:,hello", outputType="resource")
    assert gzip.decompress(await download_file("/workspace/a.gz")) == b"hello"

    await conversation.send_message(call_tool(ELICIT), mention=True)
    question = await conversation.wait_for_reply("ref asks: Please provide inputs")
    await harness.slack.click_button(harness.ann, question, "Answer")
    assert "required" in (await harness.slack.submit_modal(harness.ann, {}))["argument:0"]
    inputs = {"argument:0": "Ann Lee", "argument:1": "Yes", "argument:11": "salmon, Trout"}
    assert await harness.slack.submit_modal(harness.ann, inputs) == {}
    await conversation.wait_for_reply("Name: Ann Lee")
    response = json.loads(harness.model.prompts[-1].text.partition("Raw result:")[2])
    expected = {"check": True, "integer": 42, "titledMultipleSelectEnum": ["fish-2", "fish-3"]}
    assert response["content"] | expected == response["content"]

    await conversation.send_message(call_tool(ELICIT), mention=True)
    await harness.slack.click_button(harness.ann, await conversation.wait_for_reply("ref asks", 2), "Decline")
    await conversation.wait_for_reply("User declined")

    long_call = call_tool("ref_trigger-long-running-operation", duration=600, steps=1200)
    await conversation.send_message(start_task(long_call), mention=True)
    await (await harness.wait_for_task()).wait_for_card_text("ref_trigger-long-running-operation (")

    # With the task's call still open, only HTTP shows which call a question belongs to.
    await conversation.send_message(call_tool(ELICIT), mention=True)
    if "url" in server_entry:
        await conversation.wait_for_reply("ref asks", 3)
    else:
        await conversation.wait_for_reply("unclear whose call")
