import asyncio
from contextlib import asynccontextmanager, closing

import pytest
from deepagents.backends.protocol import FileDownloadResponse

from agents.core.errors import UpstreamError
from agents.sandbox import BackendSandbox
from agents.sandbox.guest.serialization import encode_header
from tests.contract.sandbox.commands import run_in_sandbox
from tests.contract.sandbox.fake_backend import FakeSandboxBackend


@pytest.fixture(params=["sync", "async", "context manager", "async context manager"])
def factory_and_backends(request):
    backends = []

    def create_backend():
        backends.append(FakeSandboxBackend())
        return backends[-1]

    async def create_backend_async():
        return create_backend()

    @asynccontextmanager
    async def open_backend():
        with closing(create_backend()) as backend:
            yield backend

    factories = {
        "sync": create_backend,
        "async": create_backend_async,
        "context manager": lambda: closing(create_backend()),
        "async context manager": open_backend,
    }
    return factories[request.param], backends


async def test_factory_creates_and_closes_one_backend_per_command(factory_and_backends, sleeping_processes):
    factory, backends = factory_and_backends
    sandbox = BackendSandbox(factory)
    assert (await run_in_sandbox(sandbox, "echo hello", {}, 30)).output == "hello\n"
    task = asyncio.create_task(run_in_sandbox(sandbox, sleeping_processes.command, {}, 60))
    await sleeping_processes.wait_for_count(2)
    task.cancel()
    await asyncio.wait([task])
    assert [backend.is_closed for backend in backends] == [True, True]


async def test_workers_sharing_a_backend_cannot_read_each_others_files(backend):
    command = (
        "cp input ~; cp input /tmp/copy-$$; sleep 0.3; grep -rhoa 'secret-[0-9]' /workspace /tmp | sort -u"
    )
    sandboxes = [BackendSandbox(backend), BackendSandbox(backend)]
    results = await asyncio.gather(
        *(
            run_in_sandbox(
                sandboxes[index % 2], command, {"/workspace/input": f"secret-{index}".encode()}, 30
            )
            for index in range(4)
        )
    )
    assert [result.output for result in results] == [f"secret-{index}\n" for index in range(4)]
    assert backend.execute("grep -rl secret- /workspace /tmp").output == ""


async def test_expired_lease_is_cleaned_up_before_the_next_command(backend, monkeypatch):
    execute = backend.execute
    with monkeypatch.context() as patch:
        patch.setattr(
            backend, "execute", lambda command, timeout: execute(command.replace("release", "invalid"))
        )
        await run_in_sandbox(BackendSandbox(backend), "true", {"/workspace/stale": b""}, 30)
    assert execute("ls /workspace").output == "stale\n"
    execute("""sed -i 's/"until": [0-9.]*/"until": 0/' /tmp/sidethread/claim.json""")

    assert (await run_in_sandbox(BackendSandbox(backend), "ls", {}, 30)).output == ""


async def test_command_that_kills_its_supervisor_leaves_no_process_running(backend):
    with pytest.raises(UpstreamError, match="The sandbox failed"):
        await run_in_sandbox(BackendSandbox(backend), "sleep 60 & kill -9 $PPID; wait", {}, 30)
    assert backend.execute("pgrep --runstates S,R -x sleep").output == ""


async def test_non_empty_workspace_is_rejected_and_not_modified(backend):
    backend.execute("mkdir /workspace; echo original >/workspace/existing")
    with pytest.raises(UpstreamError, match="/workspace must be empty"):
        await run_in_sandbox(BackendSandbox(backend), "true", {}, 30)
    assert backend.execute("cat /workspace/existing").output == "original\n"


@pytest.mark.parametrize(
    "response",
    [
        b"not a response",
        encode_header({"entries": {"/memories/notes.md": ["file", 1]}}) + b"x",
        encode_header({"deleted_paths": ["/memories/notes.md"]}),
        encode_header({"entries": {"/workspace/a": ["file", 5]}}) + b"x",
        encode_header({"entries": {"/workspace/a": ["file", -1]}}),
        encode_header({"entries": {"/workspace/a": ["device", 0]}}),
    ],
)
async def test_invalid_response_is_rejected(backend, response):
    parts = iter([response, b""])
    backend.download_files = lambda paths: [FileDownloadResponse(paths[0], next(parts))]
    with pytest.raises(UpstreamError, match="damaged result"):
        await run_in_sandbox(BackendSandbox(backend), "true", {}, 30)


async def test_provider_error_is_reported_without_its_message():
    def create_backend():
        raise ConnectionError("bad key sk-private")

    with pytest.raises(UpstreamError, match="ConnectionError") as error:
        await run_in_sandbox(BackendSandbox(create_backend), "true", {}, 30)
    assert "sk-private" not in str(error.value)
