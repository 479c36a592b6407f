"""Socket Mode's reconnection, and the Postgres connections of the pool, the queue and the leader."""

import asyncio
import logging

import psycopg
import pytest
from sqlalchemy import text

from agents.cluster.delivery_leader import AdvisoryLockLeader
from agents.cluster.postgres_driver import ReconnectingDriver, is_takeover_query
from sidethread.settings import Settings
from sidethread.storage import open_storage


@pytest.fixture
def database_url(postgres, postgres_template_url):
    url = postgres.create_database(postgres_template_url)
    yield url
    postgres.drop_database(url)


@pytest.mark.slow
@pytest.mark.parametrize("storage_settings", ["default"], indirect=True)
async def test_a_refused_socket_url_is_replaced_with_a_new_one(harness, caplog):
    slack = harness.slack
    await harness.start(lambda _: "Still here.")
    release_response = slack.block_call("apps.connections.open", stored=True)
    await slack.drop_sockets()
    await release_response.wait_until_blocked()

    slack.expire_socket_urls()
    release_response()

    await slack.wait_for_connections()
    await (await harness.start_conversation("hello")).wait_for_reply("Still here.")
    assert [record.exc_info[1].status for record in caplog.records if record.levelno >= logging.ERROR] == [
        403
    ]
    caplog.clear()


@pytest.mark.parametrize("storage_settings", ["scaled"], indirect=True)
async def test_an_upload_that_fills_the_disk_of_postgres_is_refused(harness):
    await harness.start(lambda _: "Noted.")
    await harness.database.write(
        lambda transaction: transaction.execute(
            text("""
                CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
                CREATE TRIGGER fail BEFORE INSERT ON blob_chunks EXECUTE FUNCTION fail()
            """)
        )
    )

    conversation = await harness.start_conversation("hello", files=[("a.txt", b"text")])

    await conversation.wait_for_reply("could not read a.txt: The server's disk does not have enough")
    await conversation.wait_for_reply("Noted.")


@pytest.mark.slow
async def test_a_transaction_that_is_slower_than_its_timeout_commits_on_a_retry(database_url, monkeypatch):
    monkeypatch.setattr("agents.db.database.get_transaction_timeout", lambda _: 0.6)
    attempts = []

    def sleep_in_postgres(transaction):
        attempts.append(transaction)
        return transaction.fetch_scalar(text("SELECT 1 FROM pg_sleep(1.5)"))

    async with open_storage(Settings(database_url=database_url), is_service=False) as storage:
        assert await asyncio.wait_for(storage.database.write(sleep_in_postgres), 30) == 1
    assert len(attempts) > 1


async def test_a_takeover_query_is_not_resent_after_a_reconnect(database_url):
    async with ReconnectingDriver({"conninfo": database_url}, [], lease_seconds=1) as driver:
        while driver.get_uptime() < 1:
            [backend] = await driver.fetch("SELECT pg_backend_pid() AS pid FROM pg_sleep(0.02)")
        with is_takeover_query.set(True):
            assert await driver.fetch("SELECT 1 AS job") == [{"job": 1}]
            async with await psycopg.AsyncConnection.connect(database_url) as connection:
                await connection.execute("SELECT pg_terminate_backend(%s, 5000)", [backend["pid"]])
            assert await driver.fetch("SELECT 1 AS job") == []
        assert await driver.fetch("SELECT 1 AS job") == [{"job": 1}]


async def test_each_schema_of_a_database_has_its_own_leader(database_url):
    def run_election(schema):
        return AdvisoryLockLeader(
            {"conninfo": database_url, "options": f"-csearch_path={schema}"}, 60
        ).run_election()

    async with await psycopg.AsyncConnection.connect(database_url) as connection:
        await connection.execute("CREATE SCHEMA staging")

    async with (
        run_election("public") as first,
        run_election("public") as second,
        run_election("staging") as other,
    ):
        assert (first.term, second.term, other.term) == (1, None, 1)
