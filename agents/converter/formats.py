"""Selects a conversion by a file's content, because names are often wrong."""

import io
import unicodedata
import zipfile
from collections.abc import Iterator

from agents.converter.encodings import iter_decoded_text
from agents.converter.images import convert_image
from agents.converter.pdf import iter_pdf_text, render_pdf_page
from agents.converter.protocol import (
    MAX_MEMBER_BYTES,
    MEGABYTE,
    OLE_SIGNATURE,
    PASSWORD_CAUSE,
    PDF_SIGNATURE,
    ZIP_SIGNATURES,
    ConversionError,
    Output,
    build_text_output,
    is_document,
    is_image,
)
from agents.converter.workbooks import iter_workbook_text

_ENCRYPTED_STREAM_NAME = "EncryptedPackage".encode("utf-16-le")
_ZIP_ENCRYPTED_FLAG = 1
_NO_TEXT_NOTE = "[The document has no text. It may have pictures, which are not shown.]"


def convert_content(content: bytes, member_path: str = "") -> Output:
    """`member_path` is a path inside a zip, or a page number of a PDF."""
    if PDF_SIGNATURE.match(content):
        if member_path:
            return render_pdf_page(content, member_path)
        return build_text_output(iter_pdf_text(content))
    if member_path:
        return _convert_zip_member(content, member_path)
    if is_document(content):
        return build_text_output(_iter_document_text(content))
    if is_image(content):
        return convert_image(content)
    return build_text_output(iter_decoded_text(content))


def _iter_document_text(content: bytes) -> Iterator[str]:
    import anydoc

    if content.startswith(OLE_SIGNATURE) and _ENCRYPTED_STREAM_NAME in content:
        raise ConversionError(PASSWORD_CAUSE)
    document_format = anydoc.format_from_bytes(content)
    if document_format in ("xlsx", "ods"):
        yield from iter_workbook_text(content)
    elif document_format:
        try:
            yield anydoc.to_markdown_bytes(content, document_format) or _NO_TEXT_NOTE
        except anydoc.EncryptedError:
            raise ConversionError(PASSWORD_CAUSE) from None
        except anydoc.ResourceLimitError as error:
            raise ConversionError(f"it is too large or complex once expanded ({error})") from None
    elif content.startswith(ZIP_SIGNATURES):
        members = _list_members(_open_zip(content))
        yield f"[A zip. Files: {len(members):,}. To read or search one, append /<name> to this path.]\n"
        yield from (f"{name} ({member.file_size:,} bytes)\n" for name, member in members.items())
    else:
        raise ConversionError("it is damaged, or is not a Word, Excel or PowerPoint file")


def _convert_zip_member(content: bytes, member_path: str) -> Output:
    if not content.startswith(ZIP_SIGNATURES):
        raise ConversionError("only a zip or a PDF has paths inside it")
    archive = _open_zip(content)
    member_path = unicodedata.normalize("NFC", member_path)
    for name, member in _list_members(archive).items():
        if not f"{member_path}/".startswith(f"{name}/"):
            continue
        if member.flag_bits & _ZIP_ENCRYPTED_FLAG:
            raise ConversionError(PASSWORD_CAUSE)
        if member.file_size > MAX_MEMBER_BYTES:
            raise ConversionError(f"it expands to over {MAX_MEMBER_BYTES // MEGABYTE} MB")
        try:
            member_content = archive.read(member)
        except NotImplementedError:
            raise ConversionError("its compression method is not supported") from None
        return convert_content(member_content, member_path[len(name) + 1 :])
    raise ConversionError("the zip has no such file. Read the zip itself for a list")


def _open_zip(content: bytes) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(io.BytesIO(content), metadata_encoding="utf-8")  # macOS does not declare it
    except UnicodeDecodeError:
        return zipfile.ZipFile(io.BytesIO(content))


def _list_members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """By name, in the form that a file tool's path can have."""
    return {
        unicodedata.normalize("NFC", member.filename)
        .replace("\\", "/")
        .removeprefix("./")
        .lstrip("/"): member
        for member in archive.infolist()
        if not member.is_dir() and not member.filename.startswith("__MACOSX/")
    }
