"""A connection that hangs during the start ends it with an error, so that the platform starts it again."""

import pytest

from agents.core.errors import ConfigurationError
from sidethread import storage
from sidethread.settings import Settings
from tests.support.tcp_proxy import TcpProxy


@pytest.mark.parametrize("storage_settings", ["scaled"], indirect=True)
@pytest.mark.parametrize("query", [b"current_schema", b"sidethread_version", b"idle_session_timeout"])
async def test_start_fails_if_postgres_hangs_in_a_schema_check(
    storage_settings, postgres, monkeypatch, query
):
    monkeypatch.setattr(storage, "SCHEMA_TIMEOUT_SECONDS", 1)
    async with TcpProxy(postgres.port) as proxy:
        proxy.hang_trigger = query
        database_url = proxy.rewrite_url(storage_settings["database_url"])
        settings = Settings(**storage_settings | {"database_url": database_url})

        with pytest.raises(ConfigurationError, match="Check DATABASE_URL"):
            async with storage.open_storage(settings, is_service=True):
                pass
