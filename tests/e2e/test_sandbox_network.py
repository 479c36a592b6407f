"""`sandbox_allowed_hosts` and the workspace functions, through the installed command."""

from tests.support.fake_provider import Call, FakeProvider
from tests.support.forked_process import ForkedProcess
from tests.support.package_index import PackageIndex
from tests.support.provider_scripts import get_new_text

AGENT = '''\
from agents import define_deep_agent, read_workspace_file


async def sum_prices() -> str:
    """Sum the downloaded prices."""
    return f"Total: {{sum(map(int, (await read_workspace_file('prices.txt')).split()))}}"


agent = define_deep_agent(
    tools=[sum_prices], shell=True, interrupt_on={{"execute": False}}, sandbox_allowed_hosts=["{host}"]
)
'''
DOWNLOAD_COMMAND = """python -c 'import urllib.request as r; r.urlretrieve("{url}", "prices.txt")'"""


async def test_command_downloads_only_from_an_allowed_host_and_a_tool_reads_the_file(workspace, tmp_path):
    with PackageIndex() as allowed_server, PackageIndex("127.0.0.2") as other_server:
        urls = [server.add_response("/prices", b"40 2") for server in (allowed_server, other_server)]
        (tmp_path / "agent.py").write_text(AGENT.format(host=allowed_server.host_entry))

        def respond(request):
            text = get_new_text(request)
            if "sandbox_allowed_hosts" in text:
                return Call("sum_prices", {})
            if "Total" in text:
                return text
            return Call("execute", {"command": "; ".join(DOWNLOAD_COMMAND.format(url=url) for url in urls)})

        async with (
            FakeProvider(respond) as provider,
            ForkedProcess(tmp_path, "run", **workspace.slack_settings, **provider.anthropic_settings),
        ):
            conversation = await workspace.start_conversation("Sum the prices")
            await conversation.wait_for_reply("Total: 42", timeout=60)
    assert other_server.requests == []
