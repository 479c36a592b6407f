"""Set-ups that must start, and those that must be refused with the fix."""

import asyncio
import subprocess

import psycopg
import pytest

from agents.cluster.queue_schema import is_queue_schema_current, upgrade_queue_schema
from tests.support.servers import Redis, find_free_port

_SELECT_LOCK_WAITERS = (
    "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
)


async def get_startup_error(deployment, role, **settings):
    process = await deployment.create_process(role, **settings).spawn()
    assert await process.wait_for_exit() == 1
    return process.output


async def test_processes_that_start_together_on_an_empty_database_migrate_it_once(
    scaled_deployment, postgres
):
    scaled_deployment.settings["database_url"] = postgres.create_database()
    # An uncommitted table of the same name holds them all up at the start of their migrations.
    async with await psycopg.AsyncConnection.connect(scaled_deployment.settings["database_url"]) as blocker:
        await blocker.execute("CREATE TABLE sidethread_version (unfinished int)")
        starting = asyncio.ensure_future(scaled_deployment.start("slack", "slack", "worker", "run"))

        async def all_wait():
            return len(await scaled_deployment.execute_sql(_SELECT_LOCK_WAITERS)) == 4

        await scaled_deployment.wait_until(all_wait, "four processes to wait")
        await blocker.rollback()
    await starting

    assert len(await scaled_deployment.execute_sql("SELECT * FROM sidethread_version")) == 1
    await (await scaled_deployment.start_conversation("hello")).wait_for_reply("Echo:")


async def test_concurrent_starts_install_and_upgrade_the_queue_schema(scaled_deployment, postgres):
    scaled_deployment.settings["database_url"] = postgres.create_database()
    parameters = {"conninfo": scaled_deployment.settings["database_url"]}
    await asyncio.gather(*(upgrade_queue_schema(parameters, 60) for _ in range(6)))
    await scaled_deployment.execute_sql(
        "ALTER TABLE pgqueuer DROP COLUMN cancel_requested"
    )  # as in an older PGQueuer
    assert not await is_queue_schema_current(parameters, 60)

    await scaled_deployment.start("slack", "worker", "run")

    assert await is_queue_schema_current(parameters, 60)
    await (await scaled_deployment.start_conversation("hello")).wait_for_reply("Echo:")


async def test_a_database_from_a_newer_version_is_refused_and_left_alone(storage_settings, deployment):
    deployment.settings |= storage_settings
    await (await deployment.start("run")).terminate()
    await deployment.execute_sql("UPDATE sidethread_version SET version_num = '9999'")

    output = await get_startup_error(deployment, "run")

    assert "newer Sidethread" in output
    assert "Upgrade Sidethread" in output
    assert await deployment.execute_sql("SELECT version_num FROM sidethread_version") == [("9999",)]


@pytest.mark.parametrize("role", ["slack", "worker"])
async def test_half_a_deployment_is_refused_without_both_postgres_and_redis(scaled_deployment, role):
    for missing in ("database_url", "redis_url"):
        assert "Set DATABASE_URL and REDIS_URL" in await get_startup_error(
            scaled_deployment, role, **{missing: ""}
        )


async def test_a_second_process_on_one_data_directory_is_refused_and_the_first_goes_on(deployment):
    await deployment.start("run")
    conversation, _ = await deployment.start_task("step a")
    await deployment.wait_for_step("a")

    assert "give this one its own DATA_DIR" in await get_startup_error(deployment, "run")

    deployment.release_steps("a")
    await conversation.wait_for_reply("Report: Result: a done")
    assert deployment.count_step_runs("a") == [1]


async def test_a_service_that_cannot_be_reached_is_named_without_its_password(scaled_deployment):
    for setting, scheme in {"database_url": "postgres", "redis_url": "redis"}.items():
        url = f"{scheme}://ann:hunter2hunter2@127.0.0.1:{find_free_port()}/0"
        output = await get_startup_error(scaled_deployment, "slack", **{setting: url})
        assert f"Check {setting.upper()}" in output
        assert "hunter2" not in output


@pytest.fixture
def tls_redis(tmp_path):
    """Its URL, and the certificate that it signed for itself."""
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", find_free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=redis -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    files = "--tls-cert-file", certificate, "--tls-key-file", key
    with Redis("--tls-port", str(port), "--tls-auth-clients", "no", *files):
        yield f"rediss://127.0.0.1:{port}/0", certificate


async def test_redis_works_over_tls_and_only_with_a_trusted_certificate(tls_redis, scaled_deployment):
    url, certificate = tls_redis
    assert "certificate verify failed" in await get_startup_error(scaled_deployment, "slack", redis_url=url)

    await scaled_deployment.start(
        "slack", "worker", redis_url=f"{url}?ssl_ca_certs={certificate}", sweep_seconds=0
    )
    scaled_deployment.release_steps("a")

    await (await scaled_deployment.start_conversation("start helper: step a")).wait_for_reply(
        "Report: Result: a done"
    )
