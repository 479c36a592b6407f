"""Connections hang, the disk fills or shutdown stalls. The process reports it, and recovers or exits."""

import asyncio
import shutil
from pathlib import Path

import aiohttp
import psutil
import pytest

from tests.e2e.recovery.conftest import SHORT_LEASE_SECONDS
from tests.support.processes import COMMAND, Process, build_environment
from tests.support.servers import find_free_port
from tests.support.tcp_proxy import TcpProxy

MEGABYTE = 1024 * 1024


async def wait_for_readiness(deployment, *failing_checks):
    """Wait until /readyz reports at least `failing_checks` or, with none, that the process is ready."""

    async def is_reported():
        url = f"http://127.0.0.1:{deployment.settings['port']}/readyz"
        async with aiohttp.request("GET", url) as response:
            checks = await response.json()
        expected_status = 503 if failing_checks else 200
        return response.status == expected_status and not any(checks[name] for name in failing_checks)

    await deployment.slack.wait_until(is_reported, timeout=30, description=f"/readyz with {failing_checks}")


@pytest.fixture
async def proxies(scaled_deployment, postgres, redis):
    async with TcpProxy(postgres.port) as postgres_proxy, TcpProxy(redis.port) as redis_proxy:
        settings = scaled_deployment.settings
        settings["database_url"] = postgres_proxy.rewrite_url(settings["database_url"])
        settings["redis_url"] = redis_proxy.rewrite_url(settings["redis_url"])
        settings |= {"port": find_free_port(), "lease_seconds": SHORT_LEASE_SECONDS}
        yield postgres_proxy, redis_proxy
        for process in scaled_deployment.processes:
            await process.kill()  # asyncio leaks a connection that arrives while its server closes


async def test_hung_postgres_and_redis_connections_show_in_readyz_and_are_replaced(
    scaled_deployment, proxies
):
    postgres_proxy, redis_proxy = proxies
    await scaled_deployment.start("run")
    conversation, _ = await scaled_deployment.start_task("step long")
    await scaled_deployment.wait_for_step("long")
    await conversation.wait_for_reply("On it.")

    listeners = postgres_proxy.hang_connections(b"LISTEN") | redis_proxy.hang_connections(b"SUBSCRIBE")
    for proxy in proxies:
        proxy.hangs_new_connections = True  # until /readyz has been read
        proxy.hang_connections()
    scaled_deployment.release_steps("long", "after")

    await wait_for_readiness(scaled_deployment, "database", "redis")
    for proxy in proxies:
        proxy.hangs_new_connections = False
    await conversation.wait_for_reply("Report: Result: long done", timeout=30)
    await wait_for_readiness(scaled_deployment)
    await conversation.send_message("start helper: step after")
    await conversation.wait_for_reply("Report: Result: after done")
    assert scaled_deployment.count_step_runs("long", "after") == [1, 1]
    assert len(listeners) == 3  # the queue's, the leader's and pub/sub's
    await scaled_deployment.wait_until(
        lambda: listeners.isdisjoint(postgres_proxy.connections | redis_proxy.connections)
    )


async def test_the_connections_of_the_queue_and_of_the_leader_each_show_in_readyz(scaled_deployment, proxies):
    postgres_proxy, _ = proxies
    await scaled_deployment.start("run")
    await (await scaled_deployment.start_conversation("hello")).wait_for_reply("Echo:")

    for first_query in (b"synchronous_commit", b"idle_session_timeout"):
        postgres_proxy.hangs_new_connections = True
        assert len(postgres_proxy.hang_connections(first_query)) == 1
        await wait_for_readiness(scaled_deployment, "database")
        postgres_proxy.hangs_new_connections = False
        await wait_for_readiness(scaled_deployment)


async def test_sigterm_exits_within_its_grace_with_hung_connections_or_a_blocked_event_loop(
    scaled_deployment, proxies
):
    settings = {"shutdown_seconds": 0, "lease_seconds": 60}
    hung = await scaled_deployment.start("slack", **settings)
    blocked = await scaled_deployment.start("worker", port=find_free_port(), **settings)
    await scaled_deployment.start_conversation("start helper: block_loop blocking")
    await scaled_deployment.wait_for_step("blocking")
    for proxy in proxies:
        proxy.hangs_new_connections = True
        proxy.hang_connections()
    await wait_for_readiness(scaled_deployment, "database")

    async with asyncio.timeout(10):  # the default grace is SHUTDOWN_SECONDS and 10 s
        _, exit_code = await asyncio.gather(hung.terminate(), blocked.terminate())

    assert exit_code == 1
    assert "Shutdown did not finish within 8 s" in blocked.output


class SmallDiskProcess(Process):
    """Its `DATA_DIR` is a tmpfs of 42 MB, in its own mount namespace."""

    async def _create_process(self):
        mount = ["--size", str(42 * MEGABYTE), "--tmpfs", self.settings["data_dir"]]
        return await asyncio.create_subprocess_exec(
            *["bwrap", "--die-with-parent", "--dev-bind", "/", "/", *mount, COMMAND, *self.arguments],
            cwd=self.directory,
            env=build_environment(self.settings),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )

    def fill_disk(self):
        """Return the file that occupies the free space."""
        [child] = psutil.Process(self.process.pid).children()
        directory = Path(f"/proc/{child.pid}/root{self.settings['data_dir']}")
        assert shutil.disk_usage(directory).total == 42 * MEGABYTE
        with pytest.raises(OSError, match="No space left"):
            (directory / "filler").write_bytes(bytes(42 * MEGABYTE))
        return directory / "filler"


async def test_an_upload_that_does_not_fit_is_refused_and_a_full_disk_shows_in_readyz_until_space_is_freed(
    deployment,
):
    deployment.settings["port"] = find_free_port()
    bot = SmallDiskProcess(deployment.directory, "run", **deployment.settings)
    deployment.processes.append(bot)
    await bot.start()

    files = [("large.bin", bytes(60 * MEGABYTE)), ("small.bin", bytes(MEGABYTE))]
    conversation = await deployment.start_conversation("hello", files=files)
    await conversation.wait_for_reply("could not read large.bin: The server's disk does not have enough")
    await conversation.wait_for_reply("Echo:")
    assert conversation.count_replies("could not read") == 1
    await wait_for_readiness(deployment)

    filler = bot.fill_disk()
    await wait_for_readiness(deployment, "disk")
    await conversation.send_message("anybody there?", wait=False)
    await wait_for_readiness(deployment, "disk", "database")
    assert "disk is full" in bot.output

    filler.unlink()
    await conversation.wait_for_reply("Echo: anybody there?")
    await wait_for_readiness(deployment)
