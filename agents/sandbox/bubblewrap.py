"""A local `Sandbox`, isolated with Linux namespaces by bubblewrap."""

import asyncio
import copy
import json
import os
import shutil
import signal
import sys
import tempfile
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AsyncExitStack, ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, Self

from agents.core.data_packages import list_installed_data_packages
from agents.core.errors import UpstreamError, UserFacingError
from agents.sandbox import mounts
from agents.sandbox.allow_list import HostAllowList
from agents.sandbox.base import CommandResult, SandboxLimits, Workspace
from agents.sandbox.cancellation import run_shielded
from agents.sandbox.guest.serialization import PIECE_BYTES
from agents.sandbox.guest_protocol import (
    GRACE_PERIOD_SECONDS,
    TRANSFER_TIMEOUT_SECONDS,
    build_guest_program,
    encode_request_header,
    receive_response,
)
from agents.sandbox.memory_workspace import MemoryWorkspace
from agents.sandbox.mounts import NOBODY_ID, BindMount
from agents.sandbox.network import build_network_environment, build_network_files, run_proxy
from agents.sandbox.proxy import AllowListProxy
from agents.sandbox.seccomp import build_seccomp_filter
from agents.sandbox.skill_files import SKILLS_DIRECTORY, copy_skill_files

GUEST_PROGRAM_PATH = "/run/guest.pyz"
EXIT_TIMEOUT_SECONDS = 2
ISOLATION_OPTIONS = (
    *("--unshare-all", "--unshare-user", "--hostname", "sandbox"),
    *("--cap-drop", "ALL", "--new-session", "--as-pid-1", "--die-with-parent"),
)
# Root is exempt from RLIMIT_NPROC and owns the system's files, even in a user namespace. So under root,
# bubblewrap creates the mounts, which may need root's access, and `setpriv` then changes the real user.
SETPRIV_CAPABILITY_OPTIONS = (
    "--cap-add",
    "CAP_SETUID",
    "--cap-add",
    "CAP_SETGID",
    "--cap-add",
    "CAP_SETPCAP",
)
DROP_PRIVILEGES_COMMAND = (
    *("setpriv", f"--reuid={NOBODY_ID}", f"--regid={NOBODY_ID}", "--clear-groups"),
    *("--inh-caps=-all", "--bounding-set=-all", "--pdeathsig=KILL"),
)


class BubblewrapSandbox:
    """Runs a command with its own files, a read-only system, and a network of only the allowed hosts.

    The working directory, the home directory, `DATA_DIR` and `hidden_paths` are not visible to it.
    """

    def __init__(self, limits: SandboxLimits | None = None, *, hidden_paths: Iterable[Path] = ()) -> None:
        self._limits = limits or SandboxLimits()
        self._hidden_paths = tuple(hidden_paths)
        self._bind_mounts: tuple[BindMount, ...] = ()
        self._skill_files: Mapping[str, Path | str] = {}
        self.allow_list = HostAllowList()

    def copy_with_allow_list(self, allow_list: HostAllowList) -> Self:
        sandbox = copy.copy(self)
        sandbox.allow_list = allow_list
        return sandbox

    def copy_with_mounts(self, bind_mounts: Iterable[BindMount]) -> Self:
        sandbox = copy.copy(self)
        sandbox._bind_mounts = (*self._bind_mounts, *bind_mounts)
        return sandbox

    def copy_with_skills(self, skill_files: Mapping[str, Path | str]) -> Self:
        sandbox = copy.copy(self)
        sandbox._skill_files = skill_files
        return sandbox

    def describe_contents(self) -> str:
        """Return what a model should know is there, as sentences with a leading space."""
        description = f" {SKILLS_DIRECTORY} is there too, read-only." if self._skill_files else ""
        if packages := list_installed_data_packages():
            description += f" Python has {', '.join(packages)}."
        return description

    async def run(self, command: str, workspace: Workspace, timeout: float) -> CommandResult:
        header = await asyncio.to_thread(encode_request_header, command, workspace, timeout, self._limits)
        proxy = AllowListProxy(self.allow_list)
        try:
            async with run_proxy(proxy) as proxy_channel_fd, AsyncExitStack() as cleanup:
                async with asyncio.timeout(TRANSFER_TIMEOUT_SECONDS):
                    process = await run_shielded(self._start_process(cleanup, proxy_channel_fd))
                    await _send_request(process, header, workspace.iter_contents())
                async with asyncio.timeout(timeout + GRACE_PERIOD_SECONDS + TRANSFER_TIMEOUT_SECONDS):
                    result = await receive_response(_iter_response(process), workspace, self._limits)
        except TimeoutError:
            raise UpstreamError(
                "The sandbox timed out, and none of the command's changes were kept."
            ) from None
        except OSError as error:
            raise UpstreamError(f"The sandbox could not start: {error}") from error
        return replace(result, output="\n".join(filter(None, [result.output, *proxy.notices])))

    async def _start_process(self, cleanup: AsyncExitStack, proxy_channel_fd: int) -> Process:
        bind_mounts = list(self._bind_mounts)
        if self._skill_files:
            directory = tempfile.TemporaryDirectory(prefix="sidethread-skills-")
            cleanup.push_async_callback(asyncio.to_thread, directory.cleanup)
            bind_mounts.append(
                await asyncio.to_thread(copy_skill_files, self._skill_files, Path(directory.name))
            )
        with ExitStack() as id_map_pipes:
            with _BubblewrapCommandLine() as command_line:
                await asyncio.to_thread(
                    command_line.build_arguments,
                    self._limits,
                    self._hidden_paths,
                    bind_mounts,
                    self.allow_list,
                    proxy_channel_fd,
                    id_map_pipes,
                )
                process = await asyncio.create_subprocess_exec(
                    *command_line.arguments,
                    stdin=PIPE,
                    stdout=PIPE,
                    stderr=PIPE,
                    env=mounts.build_environment() | build_network_environment(self.allow_list),
                    pass_fds=command_line.descriptors,
                    start_new_session=True,
                    limit=PIECE_BYTES,
                )
                cleanup.push_async_callback(lambda: run_shielded(_stop_process(process)))
            await asyncio.to_thread(command_line.write_id_maps)
        return process


class _BubblewrapCommandLine(ExitStack):
    """Bubblewrap's arguments and the file descriptors it inherits. Exiting closes the parent's copies."""

    def __init__(self) -> None:
        super().__init__()
        self.arguments: list[str] = []
        self.descriptors: list[int] = []
        self._info_pipe: BinaryIO | None = None

    def build_arguments(
        self,
        limits: SandboxLimits,
        hidden_paths: Iterable[Path],
        bind_mounts: Iterable[BindMount],
        allow_list: HostAllowList,
        proxy_channel_fd: int,
        id_map_pipes: ExitStack,
    ) -> None:
        """Set `arguments` and `descriptors`. Under root, bubblewrap blocks until `id_map_pipes` is closed."""
        executable = shutil.which("bwrap")
        if not executable:
            raise UserFacingError("bubblewrap is not installed.")
        options, read_only_paths = mounts.build_mount_options(hidden_paths, limits.max_disk_bytes)
        options += mounts.build_bind_options(bind_mounts)
        options += ["--seccomp", self._pass_content(build_seccomp_filter())]
        generated_files = {path: text.encode() for path, text in mounts.ETC_FILES.items()}
        generated_files |= build_network_files(allow_list)
        generated_files[GUEST_PROGRAM_PATH] = build_guest_program("bubblewrap_main")
        for path, content in generated_files.items():
            options += mounts.build_parent_directory_options(Path(path))
            options += ["--perms", "0644", "--file", self._pass_content(content), path]
        for path in read_only_paths:
            options += ["--remount-ro", path]

        self.descriptors.append(proxy_channel_fd)
        guest_command = [sys.executable, "-I", "-S", GUEST_PROGRAM_PATH, str(proxy_channel_fd)]
        if os.getuid() == 0:
            info_read_fd, info_write_fd = os.pipe()
            block_read_fd, block_write_fd = os.pipe()
            self._info_pipe = id_map_pipes.enter_context(os.fdopen(info_read_fd, "rb"))
            id_map_pipes.callback(os.close, block_write_fd)
            options += ["--info-fd", self._pass_descriptor(info_write_fd)]
            options += ["--userns-block-fd", self._pass_descriptor(block_read_fd)]
            options += SETPRIV_CAPABILITY_OPTIONS
            guest_command = [*DROP_PRIVILEGES_COMMAND, *guest_command]
        else:
            options += ["--uid", str(NOBODY_ID), "--gid", str(NOBODY_ID)]
        self.arguments = [executable, *ISOLATION_OPTIONS, *options, "--chdir", "/", "--", *guest_command]

    def write_id_maps(self) -> None:
        """Under root, map both root and nobody into the user namespace. Bubblewrap would map only root."""
        info = self._info_pipe.read() if self._info_pipe else None
        if not info:  # not root, or bubblewrap has failed and reports the cause on stderr
            return
        child_pid = json.loads(info)["child-pid"]
        for file_name in ("uid_map", "gid_map"):
            Path(f"/proc/{child_pid}/{file_name}").write_text(f"0 0 1\n{NOBODY_ID} {NOBODY_ID} 1")

    def _pass_descriptor(self, descriptor: int) -> str:
        self.callback(os.close, descriptor)
        self.descriptors.append(descriptor)
        return str(descriptor)

    def _pass_content(self, content: bytes) -> str:
        with tempfile.TemporaryFile() as file:
            file.write(content)
            file.seek(0)
            return self._pass_descriptor(os.dup(file.fileno()))


async def _send_request(process: Process, header: bytes, contents: AsyncIterator[bytes]) -> None:
    """Stdin stays open, because the guest treats EOF as cancellation."""
    assert process.stdin
    piece: bytes | None = header
    # If the guest exits early, its response or its stderr has the cause.
    with suppress(ConnectionError):
        while piece is not None and not process.stdin.is_closing():
            process.stdin.write(piece)
            await process.stdin.drain()
            piece = await anext(contents, None)


async def _iter_response(process: Process) -> AsyncIterator[bytes]:
    assert process.stdout and process.stderr
    while piece := await process.stdout.read(PIECE_BYTES):
        yield piece
    stderr = (await process.stderr.read()).decode(errors="replace").strip()
    if await process.wait() != 0:
        cause = stderr.splitlines()[-1] if stderr else f"exit code {process.returncode}"
        raise UpstreamError(f"The sandbox failed: {cause}")


async def _stop_process(process: Process) -> None:
    """Close stdin before resorting to SIGKILL: bubblewrap then exits only after all its descendants."""
    assert process.stdin
    process.stdin.close()
    try:
        await asyncio.wait_for(_discard_output(process), EXIT_TIMEOUT_SECONDS)
    except TimeoutError:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await _discard_output(process)


async def _discard_output(process: Process) -> None:
    """Return when `process` exits. `communicate` would load the rest of a response into memory."""
    assert process.stdout
    while await process.stdout.read(PIECE_BYTES):
        pass
    await process.communicate()


async def diagnose_bubblewrap() -> str | None:
    """Return None if `BubblewrapSandbox` works on this host, and otherwise the cause and the fix."""
    if sys.platform != "linux":
        return "bubblewrap needs Linux. Run Sidethread in a Linux container, or name another sandbox."
    try:
        result = await BubblewrapSandbox().run("/bin/sh -c true", MemoryWorkspace({}), timeout=20)
    except UserFacingError as error:
        return f"{str(error).rstrip('.')}. {_suggest_fix(str(error))}"
    return f"The sandbox cannot run a shell: {result.output}" if result.exit_code else None


def _suggest_fix(cause: str) -> str:
    if "not installed" in cause or "Unknown option" in cause:
        return "Install a recent bubblewrap, as with `apt install bubblewrap`."
    if "setpriv" in cause:
        return (
            "Under root the sandbox needs `setpriv` from util-linux, and a Python that all users can read. "
            "Provide those, or run Sidethread as an ordinary user."
        )
    return (
        "The sandbox needs user namespaces. On Ubuntu, give bwrap an AppArmor profile that allows `userns`. "
        "In Docker, set `--security-opt` to `seccomp=unconfined`, `apparmor=unconfined` and "
        "`systempaths=unconfined`. Or name another sandbox."
    )
