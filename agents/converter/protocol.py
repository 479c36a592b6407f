"""What the converter and the process that starts it agree on.

The file is on stdin, and the one argument is the path of a member inside it, or empty. Stdout has a line with
the media type, and then the content. After `EXIT_REFUSED`, stderr has the cause.
"""

import codecs
import re
from collections.abc import Iterable
from typing import NamedTuple

import filetype

MEGABYTE = 1024 * 1024
MAX_CPU_SECONDS = 120
MAX_MEMORY_BYTES = 1024 * MEGABYTE
MAX_MEMBER_BYTES = 100 * MEGABYTE
MAX_OUTPUT_BYTES = 200 * MEGABYTE
EXIT_REFUSED = 3
TEXT_MEDIA_TYPE = "text/plain"
BINARY_CAUSE = "it is not text, an image, a document or a zip"
MEMORY_CAUSE = f"it needs over {MAX_MEMORY_BYTES // MEGABYTE:,} MB of memory"
PASSWORD_CAUSE = "it is encrypted with a password"

PDF_SIGNATURE = re.compile(rb"(?:\xef\xbb\xbf)?\s*%PDF-\d")
ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # the older Office formats, and any encrypted one
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_RTF_SIGNATURE = b"{\\rtf"
_HEADER_BYTES = 8192
_MAX_NUL_FRACTION = 0.05
_CONTROL_BYTE = re.compile(rb"[\x01-\x06\x10-\x19]")
_UTF16_WITHOUT_MARK = re.compile(rb"(?:[\t-~]\0){4}|(?:\0[\t-~]){4}")


class ConversionError(Exception):
    """The message is the cause, as a clause such as "it needs a password"."""


class Output(NamedTuple):
    media_type: str
    pieces: Iterable[bytes]


def build_text_output(pieces: Iterable[str]) -> Output:
    """Malformed fonts produce NULs and lone surrogates, which databases and providers reject."""
    return Output(TEXT_MEDIA_TYPE, (piece.replace("\0", "").encode(errors="replace") for piece in pieces))


def is_document(header: bytes) -> bool:
    """A zip counts as a document."""
    signatures = (*ZIP_SIGNATURES, OLE_SIGNATURE, _RTF_SIGNATURE)
    return header.startswith(signatures) or bool(PDF_SIGNATURE.match(header))


def is_image(header: bytes) -> bool:
    # Some signatures are short enough to start a text: BMP's is "BM".
    return not may_be_text(header) and bool(filetype.is_image(header[:_HEADER_BYTES]))


def is_utf16(header: bytes) -> bool:
    return header.startswith(_UTF16_MARKS) or bool(_UTF16_WITHOUT_MARK.match(header))


def may_be_text(header: bytes) -> bool:
    """Return False if `header` is not the start of a text in any encoding. Exports can have stray NULs."""
    sample = header[:_HEADER_BYTES]
    has_few_nuls = sample.count(0) <= len(sample) * _MAX_NUL_FRACTION
    return is_utf16(sample) or (has_few_nuls and not _CONTROL_BYTE.search(sample))
