"""The converter's entry point. It applies the limits, and reports any failure as a cause."""

import os
import resource
import sys
from contextlib import suppress

from agents.converter.formats import convert_content
from agents.converter.protocol import (
    EXIT_REFUSED,
    MAX_CPU_SECONDS,
    MAX_MEMORY_BYTES,
    MAX_OUTPUT_BYTES,
    MEGABYTE,
    MEMORY_CAUSE,
    ConversionError,
    Output,
)


def main() -> None:
    _apply_limits()
    # Libraries print warnings, which would fill the pipe.
    with os.fdopen(os.dup(sys.stderr.fileno()), "w", errors="replace") as cause_stream:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
        try:
            _write_output(convert_content(sys.stdin.buffer.read(), member_path=sys.argv[1]))
        except BaseException as error:  # a panic in a Rust library is not an `Exception`
            cause_stream.write(_describe_error(error))
            sys.exit(EXIT_REFUSED)


def _apply_limits() -> None:
    for resource_id, limit in (
        (resource.RLIMIT_DATA, MAX_MEMORY_BYTES),
        (resource.RLIMIT_CPU, MAX_CPU_SECONDS),  # ends this process even if its parent has exited
        (resource.RLIMIT_CORE, 0),
    ):
        with suppress(ValueError):  # the hard limit is already lower, or this OS does not support it
            resource.setrlimit(resource_id, (limit, limit))
    os.nice(10)


def _write_output(output: Output) -> None:
    sys.stdout.buffer.write(f"{output.media_type}\n".encode())
    size_bytes = 0
    for piece in output.pieces:
        size_bytes += len(piece)
        if size_bytes > MAX_OUTPUT_BYTES:
            raise ConversionError(f"its text is over the limit of {MAX_OUTPUT_BYTES // MEGABYTE} MB")
        sys.stdout.buffer.write(piece)


def _describe_error(error: BaseException) -> str:
    match error:
        case ConversionError():
            return str(error)[:1000]
        case MemoryError():
            return MEMORY_CAUSE
    return f"it is damaged or incomplete ({str(error)[:200]})"


if __name__ == "__main__":
    main()
