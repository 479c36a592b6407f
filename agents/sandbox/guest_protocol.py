"""Host side of the guest program's request and response format. Both are streamed."""

import asyncio
import compileall
import io
import json
import shutil
import tempfile
import zipapp
from collections.abc import AsyncIterator
from dataclasses import asdict
from functools import cache
from pathlib import Path
from py_compile import PycInvalidationMode
from typing import Literal

from pydantic import BaseModel, NonNegativeInt

from agents.core.errors import LimitExceededError, UpstreamError, UserFacingError
from agents.sandbox.base import MIB, CommandResult, SandboxLimits, Workspace
from agents.sandbox.guest.serialization import HEADER_LENGTH, PIECE_BYTES, encode_header
from agents.sandbox.guest.workspace import WORKSPACE, is_storable_path

# Added to the command's timeout, for the guest to write the files and compute the changes.
GRACE_PERIOD_SECONDS = 60
TRANSFER_TIMEOUT_SECONDS = 300  # for the files in each direction
MAX_HEADER_BYTES = 64 * MIB
MAX_SYMLINK_BYTES = 4095
_DAMAGED_MESSAGE = "The sandbox sent back a damaged result, so none of the command's changes were kept."


class _ResponseHeader(BaseModel):
    output: str = ""
    exit_code: int = 0
    entries: dict[str, tuple[Literal["file", "executable", "symlink", "directory"], NonNegativeInt]] = {}
    deleted_paths: list[str] = []
    start_error: str | None = None


@cache
def build_guest_program(entry_module: str) -> bytes:
    """Return the `guest` package as a zipapp that calls `main` in `entry_module`. This function blocks.

    Without the bytecode, each command would compile the package. Another Python version uses the source.
    """
    archive = io.BytesIO()
    with tempfile.TemporaryDirectory() as directory:
        package_directory = Path(directory, "guest")
        package_directory.mkdir()
        for source_path in Path(__file__).with_name("guest").glob("*.py"):
            shutil.copyfile(source_path, package_directory / source_path.name)
        compileall.compile_dir(
            package_directory,
            ddir="guest",
            quiet=1,
            legacy=True,  # zipimport does not read __pycache__
            invalidation_mode=PycInvalidationMode.UNCHECKED_HASH,
        )
        zipapp.create_archive(directory, archive, main=f"guest.{entry_module}:main")
    return archive.getvalue()


def encode_request_header(command: str, workspace: Workspace, timeout: float, limits: SandboxLimits) -> bytes:
    """It is followed by `workspace.iter_contents()`. This function blocks: use a thread."""
    for path in workspace.entries:
        if not is_storable_path(path):
            raise UserFacingError(
                f"{path!r} cannot go into the sandbox: it is not a plain path under {WORKSPACE}/."
            )
    total_bytes = sum(entry.size_bytes for entry in workspace.entries.values())
    if total_bytes > limits.max_disk_bytes:
        raise LimitExceededError(
            f"The files take {total_bytes:,} bytes, and the sandbox holds {limits.max_disk_bytes:,}."
        )
    options = {"command": command, "timeout": timeout, "limits": asdict(limits)}
    return encode_header(options | {"quota": workspace.quota, "entries": workspace.entries})


async def receive_response(
    response: AsyncIterator[bytes], workspace: Workspace, limits: SandboxLimits
) -> CommandResult:
    """Stage the files in `response`, which is untrusted because the guest runs beside the command."""
    reader = _ResponseReader(response)
    [header_length] = HEADER_LENGTH.unpack(await reader.read_bytes(HEADER_LENGTH.size))
    if header_length > MAX_HEADER_BYTES:
        raise UpstreamError(_DAMAGED_MESSAGE)
    header = await asyncio.to_thread(
        _decode_header, await reader.read_bytes(header_length), workspace, limits
    )
    if header.start_error:
        raise UserFacingError(header.start_error)
    for path, (kind, size_bytes) in header.entries.items():
        await workspace.stage_file(path, kind, reader.iter_pieces(size_bytes))
    return CommandResult(header.output, header.exit_code, header.deleted_paths)


class _ResponseReader:
    def __init__(self, response: AsyncIterator[bytes]) -> None:
        self._response = response
        self._buffer = io.BytesIO()

    async def iter_pieces(self, size_bytes: int) -> AsyncIterator[bytes]:
        """Yield exactly the next `size_bytes` of the response."""
        while size_bytes:
            if piece := self._buffer.read(min(size_bytes, PIECE_BYTES)):
                size_bytes -= len(piece)
                yield piece
            elif received := await anext(self._response, b""):
                self._buffer = io.BytesIO(received)
            else:
                raise UpstreamError(_DAMAGED_MESSAGE)

    async def read_bytes(self, size_bytes: int) -> bytes:
        return b"".join([piece async for piece in self.iter_pieces(size_bytes)])


def _decode_header(encoded_header: bytes, workspace: Workspace, limits: SandboxLimits) -> _ResponseHeader:
    try:
        header = _ResponseHeader.model_validate(json.loads(encoded_header))
    except ValueError, RecursionError:
        raise UpstreamError(_DAMAGED_MESSAGE) from None
    quota = workspace.quota
    max_sizes = {"directory": 0, "symlink": MAX_SYMLINK_BYTES}
    is_valid = (
        all(map(is_storable_path, header.entries))
        and all(path in workspace.entries for path in header.deleted_paths)
        and all(size <= max_sizes.get(kind, quota.max_file_bytes) for kind, size in header.entries.values())
        and len(header.entries) <= quota.max_file_count
        and sum(size for _, size in header.entries.values()) <= quota.max_total_bytes
        and len(header.output) <= limits.max_output_bytes + MIB
    )
    if not is_valid:
        raise UpstreamError(_DAMAGED_MESSAGE)
    return header
