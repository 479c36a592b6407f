"""The peers: Deep Agents on `langgraph dev`, Aegra and langhost, each in its own virtual environment."""

import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from benchmarks.environment import open_environment
from benchmarks.processes import PROJECTS_DIRECTORY, ManagedProcess, System, get_server_pid
from benchmarks.report import log_progress
from tests.support.servers import Postgres, Redis, find_free_port

PACKAGES = {
    "langgraph": [
        "langgraph-cli[inmem]==0.4.40",
        "langgraph-api[inmem]==0.20.8",
        "langgraph-runtime-inmem==0.36.7",
    ],
    "aegra": ["aegra-api==0.11.0"],
    "langhost": ["langhost==0.11.1.post1", "langgraph-api==0.11.1"],
}
JOB_SLOT_COUNT = 200

_PROJECT_DIRECTORY = PROJECTS_DIRECTORY / "peer"
_VIRTUALENVS_DIRECTORY = Path(__file__).parent / ".work"
_AGENT_SERVER_FLAGS = [
    "--no-browser",
    "--allow-blocking",
    f"--n-jobs-per-worker={JOB_SLOT_COUNT}",
    "--server-log-level=WARNING",
]
_LOGGING_AND_TELEMETRY_SETTINGS = {
    "LOG_LEVEL": "WARNING",
    "ENV_MODE": "PRODUCTION",
    "LANGSMITH_TRACING": "false",
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
}


def install_peer(peer: str) -> Path:
    """Install `peer` in its virtual environment, and return that environment's bin directory."""
    directory = _VIRTUALENVS_DIRECTORY / peer
    uv = str(Path(sys.executable).parent / "uv")
    if not directory.exists():
        log_progress(f"Installing {peer} in {directory}")
        subprocess.run([uv, "venv", "-q", "-p", sys.executable, directory], check=True)
    requirements = ["-r", str(_PROJECT_DIRECTORY / "requirements.txt"), *PACKAGES[peer]]
    if peer == "langhost":
        requirements += ["--overrides", str(_PROJECT_DIRECTORY / "langhost-overrides.txt")]
    subprocess.run(
        [uv, "pip", "install", "-q", "--compile-bytecode", "-p", directory, *requirements], check=True
    )
    return directory / "bin"


@asynccontextmanager
async def run_langgraph_dev(
    bin_directory: Path, settings: Mapping[str, str], project_directory: Path = _PROJECT_DIRECTORY
) -> AsyncIterator[tuple[str, int]]:
    """Yield the server's URL and pid."""
    port = find_free_port()
    command = [str(bin_directory / "langgraph"), "dev", "--no-reload", *_AGENT_SERVER_FLAGS]
    async with _run_server(command, port, settings, project_directory) as server:
        yield _build_url(port), server.pid


@asynccontextmanager
async def _run_aegra(bin_directory: Path, settings: Mapping[str, str]) -> AsyncIterator[tuple[str, int]]:
    """Run without Redis, Aegra's fastest mode: each job starts immediately, in process, with no limit."""
    port = find_free_port()
    command = [
        str(bin_directory / "uvicorn"),
        "aegra_api.main:app",
        "--no-access-log",
        "--timeout-keep-alive=600",
    ]
    aegra_settings = {"AEGRA_CONFIG": "langgraph.json", "AEGRA_URL": _build_url(port)}
    async with _run_server(command, port, {**settings, **aegra_settings}) as server:
        yield _build_url(port), server.pid


@asynccontextmanager
async def _run_langhost(bin_directory: Path, settings: Mapping[str, str]) -> AsyncIterator[tuple[str, int]]:
    port = find_free_port()
    command = [str(bin_directory / "langhost"), "serve", *_AGENT_SERVER_FLAGS]
    # By default it keeps only 20 connections to Postgres open, and fails beyond 64 to Redis.
    pool_settings = {"PG_POOL_SIZE": "100", "REDIS_MAX_CONNECTIONS": "1000"}
    async with _run_server(command, port, {**settings, **pool_settings}) as server:
        yield _build_url(port), server.pid


@asynccontextmanager
async def run_peer(peer: str, bin_directory: Path) -> AsyncIterator[System]:
    async with AsyncExitStack() as stack:
        environment = await stack.enter_async_context(open_environment())
        environment.slack.events = {"app_mention"}  # the only event that slack_app.py handles
        if peer == "aegra":
            postgres = stack.enter_context(Postgres(durable=True))
            system = System("Aegra", environment, {"Postgres": get_server_pid(postgres)})
            server = _run_aegra(
                bin_directory, environment.settings | {"DATABASE_URL": postgres.create_database()}
            )
        elif peer == "langhost":
            postgres, redis = stack.enter_context(Postgres(durable=True)), stack.enter_context(Redis())
            pids = {"Postgres": get_server_pid(postgres), "Redis": get_server_pid(redis)}
            system = System("langhost", environment, pids)
            storage_settings = {"DATABASE_URI": postgres.create_database(), "REDIS_URI": redis.url}
            server = _run_langhost(bin_directory, environment.settings | storage_settings)
        else:
            system = System("`langgraph dev`", environment)
            server = run_langgraph_dev(bin_directory, environment.settings)
        url, system.pids["server"] = await stack.enter_async_context(server)
        command = [str(bin_directory / "python"), "slack_app.py"]
        app = await stack.enter_async_context(
            _run_process(command, environment.settings | {"SERVER_URL": url})
        )
        await app.wait_until_ready(lambda: environment.slack.connection_count)
        system.pids["Bolt"] = app.pid
        yield system


@asynccontextmanager
async def _run_server(
    command: Sequence[str],
    port: int,
    settings: Mapping[str, str],
    project_directory: Path = _PROJECT_DIRECTORY,
) -> AsyncIterator[ManagedProcess]:
    def is_listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    async with _run_process(command, settings, project_directory) as server:
        await server.wait_until_ready(is_listening)
        yield server


@asynccontextmanager
async def _run_process(
    command: Sequence[str], settings: Mapping[str, str], project_directory: Path = _PROJECT_DIRECTORY
) -> AsyncIterator[ManagedProcess]:
    with tempfile.TemporaryDirectory(prefix="sidethread-bench-") as directory:
        shutil.copytree(project_directory, directory, dirs_exist_ok=True)
        process = ManagedProcess(command, Path(directory), {**settings, **_LOGGING_AND_TELEMETRY_SETTINGS})
        try:
            yield process
        finally:
            await process.stop(timeout=1)


def _build_url(port: int) -> str:
    return f"http://127.0.0.1:{port}"
