"""A request or response is a header's length, the header as JSON, and the files' concatenated contents."""

from __future__ import annotations

import json
import struct
from collections.abc import Iterator, Mapping
from typing import IO, Any

HEADER_LENGTH = struct.Struct("!I")
PIECE_BYTES = 256 * 1024


def encode_header(fields: Mapping[str, Any]) -> bytes:
    header = json.dumps(fields).encode()
    return HEADER_LENGTH.pack(len(header)) + header


def read_header(stream: IO[bytes]) -> Any:
    [length] = HEADER_LENGTH.unpack(stream.read(HEADER_LENGTH.size))
    return json.loads(stream.read(length))


def read_pieces(stream: IO[bytes], size_bytes: int) -> Iterator[bytes]:
    """Yield exactly the next `size_bytes` of `stream`."""
    while size_bytes:
        piece = stream.read(min(size_bytes, PIECE_BYTES))
        if not piece:
            raise EOFError(f"The stream ended {size_bytes} bytes early.")
        size_bytes -= len(piece)
        yield piece
