"""What Steps shows of one person's account, and what `sidethread erase` does to it."""

import asyncio
import os
import pty

import pytest

from agents.core.steps import IS_PRIVATE_KEY
from agents.db.oauth import list_connections
from agents.db.threads import list_threads
from agents.services.steps import list_visible_steps
from agents.tools.mcp.resource_tools import build_resource_tools
from tests.integration.oauth.conftest import WHOAMI, connect_user, on_default_setup
from tests.support.fake_model import start_task
from tests.support.oauth.fixtures import ENCRYPTION_KEY
from tests.support.processes import COMMAND, Process, build_environment


class TerminalProcess(Process):
    """A command whose stdin is a pseudo-terminal."""

    async def _create_process(self):
        self._master_fd, self._slave_fd = pty.openpty()
        return await asyncio.create_subprocess_exec(
            COMMAND,
            *self.arguments,
            cwd=self.directory,
            env=build_environment(self.settings),
            stdin=self._slave_fd,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )

    async def __aenter__(self):
        return await self.spawn()

    async def __aexit__(self, *_):
        await self.kill()
        os.close(self._master_fd)
        os.close(self._slave_fd)

    def send_line(self, text):
        os.write(self._master_fd, f"{text}\n".encode())


def test_resource_tools_mark_their_steps_as_private():
    assert [tool.metadata[IS_PRIVATE_KEY] for tool in build_resource_tools(None, ["tracker"])] == [True, True]


@on_default_setup
async def test_steps_hide_an_account_s_results_from_others_including_a_steered_task_s_requester(start_bot):
    bot = await start_bot()

    async def read_steps(thread_id, viewer_id):
        return str(await bot.database.read(list_visible_steps, thread_id, viewer_id, 100))

    await connect_user(bot, bot.bob, "bob")
    await (await bot.start_conversation(start_task(WHOAMI), bot.bob)).wait_for_reply("Report")
    own_task = await bot.wait_for_task()
    await bot.wait_until_idle()
    assert "account of bob" in await read_steps(own_task.id, bot.bob)
    assert "account of bob" not in await read_steps(own_task.id, bot.ann)

    await (await bot.start_conversation(start_task("public-text"), bot.ann)).wait_for_reply("Report")
    steered_task = await bot.wait_for_task("public-text")
    await steered_task.send_message(WHOAMI, user=bot.bob, mention=True)
    await steered_task.wait_for_reply("account of bob")
    await bot.wait_until_idle()
    requester_text = await read_steps(steered_task.id, bot.ann)
    assert "public-text" in requester_text
    assert "account of bob" not in requester_text


@pytest.mark.slow
@on_default_setup
async def test_erase_asks_again_about_new_data_and_revokes_the_tokens(start_bot, authorization):
    bot = await start_bot()
    await connect_user(bot, bot.ann, "ann")
    await bot.wait_until_idle()
    assert any(token.is_refresh_valid for token in authorization.tokens)

    settings = {"data_dir": "data", "encryption_key": ENCRYPTION_KEY}
    async with TerminalProcess(bot.project_directory, "erase", "--user", bot.ann, **settings) as process:
        await process.wait_for_output("Erase? [y/N]")
        await (await bot.start_conversation(start_task("late"))).wait_for_reply("Report")
        task = await bot.wait_for_task()
        await bot.wait_until_idle()
        process.send_line(" Yes")
        await process.wait_for_output("steps in them: 2")
        assert await bot.database.read(list_connections, bot.ann)
        process.send_line("y")
        assert await process.wait_for_exit() == 0, process.output

    assert not await bot.database.read(list_threads, [task.id])
    assert not await bot.database.read(list_connections, bot.ann)
    assert not any(token.is_access_valid or token.is_refresh_valid for token in authorization.tokens)
