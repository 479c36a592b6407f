"""`read_file` and `grep` on uploads that are not UTF-8 text, through the real converter process."""

import base64
import io
from datetime import date

import pytest
from PIL import Image

from agents.db.schema import blob_chunks
from agents.services import blobs, conversion, file_reading
from tests.integration.scenarios.test_workspace import edit_file, start_workspace
from tests.support.documents import build_docx, build_image, build_pdf, build_workbook, build_zip
from tests.support.fake_model import call_tool

pytestmark = pytest.mark.slow
sqlite_only = pytest.mark.parametrize("storage_settings", ["default"], indirect=True)

CSV_TEXT = "Name;Stadt\r\nMüller;Köln\r\n"


def read_file(name, **options):
    return call_tool("read_file", file_path=f"/workspace/{name}", **options)


def grep(pattern, **options):
    return call_tool("grep", pattern=pattern, output_mode="content", **options)


@pytest.fixture
async def bot(harness, start_bot):
    """Changing an upload would otherwise need an approval."""
    await start_bot(interrupt_on={"edit_file": False, "delete": False})
    return harness


@pytest.fixture
def converted_sources(monkeypatch):
    sources, run_converter = [], conversion._run_converter

    async def record_source(database, source):
        sources.append(source)
        return await run_converter(database, source)

    monkeypatch.setattr(conversion, "_run_converter", record_source)
    return sources


async def test_documents_are_read_and_searched_with_one_conversion_each(bot, converted_sources):
    files = {
        "sales.xlsx": build_workbook([["Müller", date(2024, 2, 1), 1234.5]]),
        "letter.docx": build_docx("Dear Müller"),
        "ansi.csv": CSV_TEXT.encode("cp1252"),
        "unicode.csv": CSV_TEXT.encode("utf-16"),
        "large.pdf": build_pdf("Spring", "Neap", padding_bytes=8 * 2**20),
        "plain.csv": CSV_TEXT.encode(),
        "logo.png": build_image("PNG"),
        "data.bin": bytes(range(256)),
    }
    _, run_tool = await start_workspace(bot, files.items())
    assert "[Sheet: Sales. Rows: 1]\nMüller,2024-02-01,1234.5" in await run_tool(read_file("sales.xlsx") * 3)
    matches = await run_tool(grep("Müller"))
    assert (matches.count("Müller"), "not searched" in matches) == (5, False)
    for name in ("ansi.csv", "unicode.csv", "plain.csv"):
        assert await run_tool(read_file(name)) == "@@ lines 1-2 of 2 @@\nName;Stadt\nMüller;Köln"
    assert "Dear Müller" in await run_tool(read_file("letter.docx"))
    pdf_window = await run_tool(read_file("large.pdf", offset=1, limit=2))
    assert pdf_window == "@@ lines 2-3 of 5 | next offset 3 @@\n[Page 1]\nSpring"
    assert len(converted_sources) == 5

    assert "not stored as UTF-8" in await run_tool(edit_file("ansi.csv", "Stadt", "Größe"))
    assert "not stored as UTF-8" in await run_tool(edit_file("unicode.csv", "S", "City"))
    await run_tool(edit_file("ansi.csv", "Stadt", "City"))
    assert "Name;City\nMüller;Köln" in await run_tool(read_file("ansi.csv"))


async def test_converted_text_is_deleted_with_its_file(bot, monkeypatch):
    async def list_stored_words():
        await blobs.delete_expired_blobs(bot.database)
        chunks = await bot.database.read(lambda transaction: transaction.fetch_all(blob_chunks.select()))
        return [word for word in (b"Quokka", b"Wombat") if any(word in chunk.data for chunk in chunks)]

    monkeypatch.setattr(blobs, "GRACE_PERIOD_SECONDS", 0)
    files = {"a.txt": "Quokka".encode("utf-16"), "b.txt": "Wombat".encode("utf-16")}
    _, run_tool = await start_workspace(bot, files.items())
    await run_tool(grep("a"))
    assert await list_stored_words() == [b"Quokka", b"Wombat"]

    await run_tool(call_tool("delete", file_path="/workspace/a.txt"))

    assert await list_stored_words() == [b"Wombat"]


@sqlite_only
async def test_image_type_comes_from_its_content(bot):
    files = {
        "IMG_1.HEIC": build_image("HEIF", (2400, 120)),
        "photo.png": build_image("JPEG"),
        "scan.pdf": build_pdf(""),
        "notes.png": b"not an image",
    }
    _, run_tool = await start_workspace(bot, files.items())
    for name, expected_size in (
        ("IMG_1.HEIC", (2000, 100)),
        ("photo.png", (8, 8)),
        ("scan.pdf/1", (1999, 1999)),
    ):
        await run_tool(read_file(name))
        [block] = [m for m in bot.model.prompts[-1].messages if m.type == "tool"][-1].content_blocks
        image = Image.open(io.BytesIO(base64.b64decode(block["base64"])))
        assert (block["type"], block["mime_type"], image.format) == ("image", "image/jpeg", "JPEG")
        assert image.size == expected_size
    assert "not an image" in await run_tool(read_file("notes.png"))


@sqlite_only
async def test_zip_member_is_read_and_searched(bot):
    _, run_tool = await start_workspace(bot, [("a.zip", build_zip({"in/a.csv": CSV_TEXT}))])
    assert "Müller;Köln" in await run_tool(read_file("a.zip/in/a.csv"))
    assert "2: Müller;Köln" in await run_tool(grep("Köln", path="/workspace/a.zip/in/a.csv"))
    assert "a.zip: to search a file inside a zip" in await run_tool(grep("Köln"))


@sqlite_only
async def test_damaged_files_and_limits_name_the_cause(bot, monkeypatch):
    def add_distant_cell(workbook):
        workbook.active["CA1000000"] = 1

    files = {
        "cut.xlsx": build_workbook([[1]])[:2000],
        "locked.pdf": build_pdf("a", password="secret"),
        "sparse.xlsx": build_workbook([[1]], add_distant_cell),
    }
    _, run_tool = await start_workspace(bot, files.items())
    with monkeypatch.context() as patch:
        patch.setattr(conversion, "TIMEOUT_SECONDS", 0.001)
        assert "takes over" in await run_tool(read_file("cut.xlsx"))
    monkeypatch.setattr(file_reading, "MAX_CONVERSIONS_PER_SEARCH", 2)
    assert "sparse.xlsx: a search converts 2 files" in await run_tool(grep("a"))
    causes = await run_tool(grep("a"))
    assert "cut.xlsx: it is damaged" in causes
    assert "locked.pdf: it is encrypted with a password" in causes
    assert "sparse.xlsx: it needs over 1,024 MB of memory" in causes


@sqlite_only
async def test_long_text_is_read_in_whole_lines(bot):
    _, run_tool = await start_workspace(bot, [("a.log", (b"x" * 999 + b"\n") * 100 + b"y" * 90_000)])
    assert (await run_tool(read_file("a.log"))).startswith("@@ lines 1-78 of 101 | next offset 78 @@\n")
    long_line = await run_tool(read_file("a.log", offset=100))
    assert long_line.startswith("@@ lines 101-101 of 101 @@\nyyy")
    assert long_line.endswith("y\n[This line is truncated. grep can search the rest.]")
