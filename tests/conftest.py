import logging
import os

import pytest

from sidethread.fake_slack import FakeSlack
from sidethread.settings import Settings
from tests.support.database_templates import copy_sqlite_database, migrate_database
from tests.support.fake_model import CommandModel
from tests.support.harness import InProcessHarness, WorkspaceClient
from tests.support.servers import Postgres, Redis
from tests.support.statement_cache import share_compiled_statements

pytest_plugins = ["tests.support.remote.fixtures"]

_PROVIDER_PREFIXES = ("OPENAI_", "ANTHROPIC_", "LANGSMITH_", "LANGCHAIN_", "LANGGRAPH_")


def pytest_configure():
    share_compiled_statements()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Escape lone surrogates in captured logs: xdist cannot serialise them, and would abort the run."""
    report = yield
    report.sections = [
        (title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections
    ]
    return report


@pytest.fixture(autouse=True)
def isolate_environment():
    """Hide the developer's settings and API keys from the test, and restore `os.environ` afterwards."""
    original_environment = dict(os.environ)
    for name in original_environment:
        if name.lower() in Settings.model_fields or name.startswith(_PROVIDER_PREFIXES):
            del os.environ[name]
    yield
    os.environ.clear()
    os.environ.update(original_environment)


@pytest.fixture(scope="session")
def postgres():
    """One server per worker, not per run, because the outage tests stop it."""
    with Postgres() as server:
        yield server


@pytest.fixture
def redis():
    """A server that the test may stop."""
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def shared_redis():
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def postgres_template_url(postgres):
    database_url = postgres.create_database()
    migrate_database(database_url=database_url)
    return database_url


@pytest.fixture(scope="session")
def sqlite_template_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sqlite_template")
    migrate_database(data_dir=directory)
    return directory


@pytest.fixture(params=["default", "scaled"])
def storage_settings(request):
    """No settings for the default set-up; a migrated Postgres database and Redis for the scaled one."""
    if request.param == "default":
        yield {}
        return
    postgres = request.getfixturevalue("postgres")
    redis = request.getfixturevalue("shared_redis")
    database_url = postgres.create_database(request.getfixturevalue("postgres_template_url"))
    yield {"database_url": database_url, "redis_url": redis.url}
    postgres.drop_database(database_url)
    redis.command("FLUSHALL")


@pytest.fixture
async def slack():
    async with FakeSlack(retry_delays=(0, 0.5, 2)) as fake_slack:
        yield fake_slack
    assert fake_slack.violations == []


@pytest.fixture
def workspace(slack):
    """For tests that start the bot as a process."""
    return WorkspaceClient(slack)


@pytest.fixture
def fake_model():
    return CommandModel()


@pytest.fixture
async def harness(slack, tmp_path, storage_settings, sqlite_template_directory, caplog):
    """The bot in this process, on each set-up. An exception logged as an error fails the test."""
    harness = InProcessHarness(slack, tmp_path, storage_settings)
    if "database_url" not in storage_settings:
        copy_sqlite_database(sqlite_template_directory, tmp_path / "data")
    yield harness
    await harness.stop()
    errors = [r for r in caplog.get_records("call") if r.levelno >= logging.ERROR and r.exc_info]
    # This test's loop is open, so this error is about an earlier test's object, now garbage collected.
    errors = [record for record in errors if str(record.exc_info[1]) != "Event loop is closed"]
    assert [(record.getMessage(), record.exc_info[1]) for record in errors] == []
