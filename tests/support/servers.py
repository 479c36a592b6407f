"""Real Postgres and Redis servers, started from the machine's own binaries."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psycopg
import redis

_THROWAWAY_OPTIONS = ["-c", "fsync=off", "-c", "autovacuum=off"]


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _wait_until_ready(check_ready, error_types, server_name):
    deadline = time.monotonic() + 30
    while True:
        try:
            return check_ready()
        except error_types as error:
            assert time.monotonic() < deadline, f"{server_name} did not start: {error}"
            time.sleep(0.02)


class Server:
    process = None

    def __enter__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="sidethread-"))
        self.port = find_free_port()
        self.prepare()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.directory)

    def prepare(self):
        """Create the files that the first `start` needs."""

    def restart(self):
        self.stop()
        self.start()


class Redis(Server):
    """Has no persistence, so a restart deletes all keys."""

    def __init__(self, *options):
        self.options = options

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def start(self):
        binary = shutil.which("redis-server")
        assert binary, "These tests need redis-server. On Debian or Ubuntu: apt install redis-server"
        command = [binary, "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *self.options]
        self.process = subprocess.Popen(command, cwd=self.directory, stdout=subprocess.DEVNULL)
        _wait_until_ready(lambda: self.command("PING"), redis.ConnectionError, "Redis")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def command(self, *arguments):
        with redis.Redis("127.0.0.1", self.port, retry=None) as client:
            return client.execute_command(*arguments)


class Postgres(Server):
    def __init__(self, *, durable=False):
        self.durable = durable
        # Postgres refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None

    def prepare(self):
        if self.user:
            shutil.chown(self.directory, self.user)
        options = ["--pgdata=data", "--username=sidethread", "--auth=trust", "--encoding=UTF8", "--locale=C"]
        command = [_find_postgres_binary("initdb"), *options, "--no-sync"]
        subprocess.run(command, cwd=self.directory, user=self.user, check=True, capture_output=True)

    def start(self):
        command = [_find_postgres_binary("postgres"), "-D", "data", "-p", str(self.port), "-h", "127.0.0.1"]
        options = ["-k", "", "-c", "max_connections=200", *([] if self.durable else _THROWAWAY_OPTIONS)]
        self.process = subprocess.Popen(
            [*command, *options], cwd=self.directory, user=self.user, stderr=subprocess.DEVNULL
        )
        _wait_until_ready(
            lambda: psycopg.connect(self.url("postgres")).close(), psycopg.OperationalError, "Postgres"
        )

    def stop(self):
        self.process.send_signal(signal.SIGQUIT)  # immediate shutdown: the next start runs crash recovery
        self.process.wait()

    def url(self, database):
        return f"postgres://sidethread@127.0.0.1:{self.port}/{database}"

    def create_database(self, template_url=None):
        """Return the URL of a new database: empty, or a copy of the one at `template_url`."""
        name = f"test_{uuid.uuid4().hex}"
        template_name = _get_database_name(template_url) if template_url else "template1"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            # Postgres 15 changed the default to WAL_LOG, which takes twice the CPU time.
            strategy = "STRATEGY FILE_COPY" if connection.info.server_version >= 150_000 else ""
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template_name} {strategy}")
        return self.url(name)

    def drop_database(self, database_url):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {_get_database_name(database_url)} WITH (FORCE)")


def _get_database_name(database_url):
    return database_url.rpartition("/")[2]


def _find_postgres_binary(name):
    debian_binaries = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    binary = shutil.which(name) or (debian_binaries and str(debian_binaries[-1]))
    assert binary, "These tests need Postgres. On Debian or Ubuntu: apt install postgresql"
    return binary
