"""Decodes text in the encodings that Excel and Notepad save."""

import codecs
import io
import itertools
import re
from collections.abc import Iterator

from agents.converter.protocol import BINARY_CAUSE, MEGABYTE, ConversionError, is_utf16, may_be_text

_DEFAULT_ENCODING = "cp1252"
_LATIN_ENCODINGS = (
    *("cp1250", "cp1252", "cp1254", "cp1257", "cp1258"),
    *("cp850", "mac-roman"),  # Excel's "CSV (MS-DOS)" and "CSV (Macintosh)"
)
_ENCODINGS = (
    *_LATIN_ENCODINGS,
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp874", "cp932", "cp949", "cp1251", "cp1253", "cp1255", "cp1256", "gb18030", "big5"),
)
# Anything but single accented letters. Without it, chardet can still take "CAFÉ" for Arabic.
_NON_LATIN_EVIDENCE = re.compile(rb"[\0\x80-\xbf]|[\xc0-\xff]{2}")
# A few accents fit many code pages about equally, and the default is by far the most common.
_DEFAULT_ENCODING_WEIGHT = 1.5
_MAX_SAMPLE_LINE_COUNT = 5000


def iter_decoded_text(content: bytes) -> Iterator[str]:
    with io.TextIOWrapper(io.BytesIO(content), _detect_encoding(content), errors="replace") as reader:
        while piece := reader.read(MEGABYTE):
            yield piece


def _detect_encoding(content: bytes) -> str:
    import chardet

    if not may_be_text(content):
        raise ConversionError(BINARY_CAUSE)
    sample = _extract_sample(content)
    if content.startswith(codecs.BOM_UTF8) or _is_mostly_utf8(sample):
        return "utf-8-sig"
    encodings = _ENCODINGS if _NON_LATIN_EVIDENCE.search(sample) else _LATIN_ENCODINGS
    candidates = chardet.detect_all(
        sample if is_utf16(content) else _join_distinct_fields(sample),
        ignore_threshold=True,
        include_encodings=encodings,
        compat_names=False,
    )
    scores = {
        encoding: candidate["confidence"] * (_DEFAULT_ENCODING_WEIGHT if encoding == _DEFAULT_ENCODING else 1)
        for candidate in candidates
        if (encoding := candidate["encoding"])
    }
    if not scores:
        raise ConversionError(BINARY_CAUSE)
    return max(scores, key=scores.__getitem__)


def _extract_sample(content: bytes) -> bytes:
    """chardet reads only the start of its input, and the only accent may be on the last line."""
    if is_utf16(content):
        return content[:MEGABYTE]
    lines = (match[0] for match in re.finditer(rb"[^\r\n]+[\r\n]?", content) if not match[0].isascii())
    return b"".join(itertools.islice(lines, _MAX_SAMPLE_LINE_COUNT))[:MEGABYTE].replace(b"\0", b"")


def _join_distinct_fields(sample: bytes) -> bytes:
    """A value that repeats down a column has byte statistics that fit no language."""
    fields = (field for field in re.split(rb"[\r\n\t,;]", sample) if not field.isascii())
    return b"\n".join([*dict.fromkeys(fields), b""])


def _is_mostly_utf8(sample: bytes) -> bool:
    """chardet rules out UTF-8 at one invalid byte, which a truncated log has."""
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(
        sample
    )  # omits an incomplete last character
    non_ascii_count = len(text) - len(text.encode("ascii", errors="ignore"))
    return not sample or (b"\0" not in sample and text.count("\ufffd") * 5 < non_ascii_count)
