"""Files as people save them give their content, or the cause why not."""

import io
import re
from datetime import date, datetime, time, timedelta

import pytest
from PIL import Image

from agents.converter import formats
from agents.converter.formats import convert_content
from agents.converter.protocol import OLE_SIGNATURE, ConversionError
from tests.support.documents import (
    build_docx,
    build_image,
    build_opendocument,
    build_pdf,
    build_pptx,
    build_workbook,
    build_xls,
    build_zip,
)

GERMAN = "Name;Stadt;Betrag\nMüller;Köln;1.234,50\nSchäfer;Düsseldorf;80,00\nWeiß;München;7,25\n"
FRENCH = "nom;ville;montant\nHélène;Orléans;12 €\nFrançois;Besançon;7 €\n"
POLISH = "imię;miasto\nŁukasz;Łódź\nMałgorzata;Gdańsk\nPaweł;Świnoujście\n"
RUSSIAN = "имя;город\nИван;Москва\nОльга;Новосибирск\n"
JAPANESE = "名前,都市\n田中,東京\n鈴木,大阪\n"
CHINESE = "姓名,城市,金额\n张伟,北京,100\n王芳,上海,200\n"
ROWS = [["region", "day", "total"], ["Köln", date(2024, 2, 1), 1234.567], ["007", None, 3]]
EXPECTED_CSV = "region,day,total\nKöln,2024-02-01,1234.567\n007,,3\n"


def convert_to_text(content, member_path=""):
    output = convert_content(content, member_path)
    assert output.media_type == "text/plain"
    return b"".join(output.pieces).decode()


def convert_to_image(content, member_path=""):
    output = convert_content(content, member_path)
    image = Image.open(io.BytesIO(b"".join(output.pieces)))
    assert output.media_type == image.get_format_mimetype()
    return image


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r"], ids=["lf", "crlf", "cr"])
@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        *((encoding, GERMAN) for encoding in ("utf-8", "utf-8-sig", "cp1252", "cp850", "mac-roman")),
        *((encoding, GERMAN) for encoding in ("utf-16", "utf-16-le", "utf-16-be")),
        ("utf-16-be", "\ufeff" + JAPANESE),
        ("cp1252", FRENCH),
        ("cp1252", "Müller;5\n"),
        ("cp1252", "item,price\ntea,£5\n"),
        ("cp1252", "BMW,1\n" * 50_000 + "Citroën,2\n"),
        ("cp1252", "size,price\n20°C,5 €\n"),
        ("cp1252", "name\nJosé\nO’Brien\n"),
        ("cp1252", "by\nÅrhus\nKøbenhavn\n"),
        ("cp1250", "jméno;město\nJiří;Plzeň\n"),
        ("cp1251", "id,name\n1,Иван\n"),
        ("cp1250", POLISH),
        ("cp1251", RUSSIAN),
        ("cp932", JAPANESE),
        ("gbk", CHINESE),
        ("cp1252", "CAFÉ CRÈME;4\n"),
        ("cp1252", "ÖL;ÄRGER\n"),
        ("cp1252", "Café"),
        ("gbk", "".join(f"{index},北京\n" for index in range(200))),
        ("cp949", "".join(f"{index},서울\n" for index in range(200))),
    ],
    ids=lambda value: value[:9],
)
def test_csv_is_decoded(encoding, text, line_break):
    assert convert_to_text(text.replace("\n", line_break).encode(encoding)) == text.removeprefix("\ufeff")


@pytest.mark.parametrize("damage", [b"\xc3", b"\xff\n"])
def test_utf8_with_one_invalid_byte_stays_utf8(damage):
    assert convert_to_text(GERMAN.encode() * 20 + damage).startswith(GERMAN * 20 + "\ufffd")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_utf8_that_ends_inside_a_character_stays_utf8(encoding):
    assert convert_to_text("Köln\nWeiß".encode(encoding)[:-1]) == "Köln\nWei\ufffd"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_stray_nul_is_dropped(encoding):
    assert convert_to_text(GERMAN.replace("ller", "l\0ler").encode(encoding)) == GERMAN


def use_1904_dates(workbook):
    workbook.epoch = datetime(1904, 1, 1)


def use_iso_dates(workbook):
    workbook.iso_dates = True


def use_display_formats(workbook):
    workbook.active["B2"].number_format = "dd/mm/yy"
    workbook.active["C2"].number_format = '#,##0 "€"'


def hide_row_and_column(workbook):
    workbook.active.auto_filter.ref = "A1:C3"
    workbook.active.row_dimensions[2].hidden = workbook.active.column_dimensions["C"].hidden = True


def format_empty_cell(workbook):
    workbook.active["XFD1048576"].number_format = "0.00"


def mark_as_template(workbook):
    workbook.template = True


@pytest.mark.parametrize(
    "customize",
    [
        use_1904_dates,
        use_iso_dates,
        use_display_formats,
        hide_row_and_column,
        format_empty_cell,
        mark_as_template,
    ],
)
def test_workbook_has_the_same_values_however_it_is_saved(customize):
    text = convert_to_text(build_workbook(ROWS, customize))
    assert text == f"[A workbook. Sheets: Sales]\n[Sheet: Sales. Rows: 3]\n{EXPECTED_CSV}"


def test_workbook_keeps_sheets_positions_and_cell_types():
    cells = [datetime(2024, 2, 1, 9, 30), time(9, 30), timedelta(hours=30), True, "#DIV/0!", 'a,"b"', 1e15]

    def add_sheets(workbook):
        workbook.create_sheet("Empty")
        sheet = workbook.create_sheet("Übersicht")
        sheet.sheet_state = "hidden"
        sheet["B2"], sheet["C2"] = "title", "=1+1"

    assert convert_to_text(build_workbook([cells], add_sheets)).splitlines() == [
        "[A workbook. Sheets: Sales, Empty, Übersicht]",
        "[Some formulas were saved without their results, so their cells appear empty.]",
        "[Sheet: Sales. Rows: 1]",
        '2024-02-01 09:30:00,09:30:00,30:00:00,True,#DIV/0!,"a,""b""",1000000000000000',
        "[Sheet: Empty. Rows: 0]",
        "[Sheet: Übersicht, hidden. Rows: 2]",
        ",",
        ",title",
    ]


def test_duration_keeps_its_fraction_and_sign():
    text = convert_to_text(build_workbook([[timedelta(seconds=61.5), -timedelta(hours=2)]]))
    assert text.endswith("\n0:01:01.500,-2:00:00\n")


def test_xls_and_ods_keep_names_dates_and_numbers():
    assert convert_to_text(build_xls(ROWS)).endswith(f"[Sheet: Sales. Rows: 3]\n{EXPECTED_CSV}")
    table = """<table:table table:name="Sales"><table:table-row>
        <table:table-cell office:value-type="date" office:date-value="2024-02-01"/>
        <table:table-cell office:value-type="percentage" office:value="0.25"/>
    </table:table-row></table:table>"""
    text = convert_to_text(build_opendocument("spreadsheet", re.sub(r">\s+<", "><", table)))
    assert text.endswith("[Sheet: Sales. Rows: 1]\n2024-02-01,0.25\n")


def test_formula_gives_its_saved_result():
    import xlsxwriter

    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as workbook:
        workbook.add_worksheet("Sums").write_formula("A1", "=0.1+0.2", value=0.1 + 0.2)
    assert convert_to_text(file.getvalue()) == "[A workbook. Sheets: Sums]\n[Sheet: Sums. Rows: 1]\n0.3\n"


def test_documents_give_their_text():
    assert "Grüße" in convert_to_text(build_docx("Grüße"))
    assert "has no text" in convert_to_text(build_docx(""))
    assert "Grüße" in convert_to_text(build_opendocument("text", "<text:p>Grüße</text:p>"))
    assert "Roadmap" in convert_to_text(build_pptx("Roadmap"))
    assert "Grüße" in convert_to_text(rb"{\rtf1\ansi\ansicpg1252 Gr\'fc\'dfe}")


@pytest.mark.parametrize("password", [None, ""])
def test_pdf_gives_its_text_and_its_pages_as_images(password):
    pdf = build_pdf("Spring", "", password=password)
    assert convert_to_text(pdf).endswith("[Page 1]\nSpring\n[Page 2 has no text: a scan?]\n")
    assert convert_to_image(pdf, "1").convert("L").getextrema()[0] < 50
    assert convert_to_image(pdf, "2").convert("L").getextrema() == (255, 255)


def test_zip_is_listed_and_its_members_are_converted():
    members = {"data/": b"", "data\\Ko\u0308ln.csv": GERMAN.encode("cp1252"), "empty": b""}
    archive = build_zip(members | {"inner.zip": build_zip({"a.xlsx": build_workbook(ROWS)})})
    assert f"\ndata/Köln.csv ({len(GERMAN)} bytes)\nempty (0 bytes)\ninner.zip (" in convert_to_text(archive)
    assert convert_to_text(archive, "data/Köln.csv") == GERMAN
    assert convert_to_text(archive, "empty") == ""
    assert convert_to_text(archive, "inner.zip/a.xlsx").endswith(EXPECTED_CSV)


@pytest.mark.parametrize("image_format", ["PNG", "JPEG", "WEBP"])
def test_small_image_is_unchanged(image_format):
    content = build_image(image_format)
    assert convert_content(content) == (f"image/{image_format.lower()}", [content])


@pytest.mark.parametrize("image_format", ["HEIF", "TIFF", "BMP", "GIF"])
def test_other_image_formats_become_jpeg(image_format):
    image = convert_to_image(build_image(image_format, (64, 32)))
    assert (image.format, image.size) == ("JPEG", (64, 32))
    assert image.getpixel((5, 5)) == pytest.approx((255, 0, 0), abs=5)


def test_large_image_is_scaled_and_upright_on_white():
    exif = Image.Exif()
    exif[0x0112] = 6  # the camera was rotated by 90 degrees
    assert convert_to_image(build_image("JPEG", (4000, 100), exif=exif)).size == (50, 2000)
    transparent_image = build_image("PNG", (4000, 10), "RGBA", (0, 0, 0, 0))
    assert convert_to_image(transparent_image).getpixel((0, 0)) == (255, 255, 255)


def mark_as_encrypted(archive):
    return re.sub(rb"(PK\x01\x02.{4})\0", b"\\1\x01", archive, flags=re.DOTALL)


@pytest.mark.parametrize(
    ("build_content", "member_path", "expected_cause"),
    [
        (lambda: build_pdf("a", password="secret"), "", "password"),
        (lambda: OLE_SIGNATURE + bytes(508) + "EncryptedPackage".encode("utf-16-le"), "", "password"),
        (lambda: mark_as_encrypted(build_zip({"a": b"a"})), "a", "password"),
        (lambda: build_pdf("a"), "2", "pages are 1 to 1"),
        (lambda: build_zip({"a": b"a"}), "ab", "no such file"),
        (lambda: build_zip({"a": bytes(1001)}), "a", "expands to over"),
        (lambda: build_zip({"a": bytes(range(256))}), "a", "not text"),
        (lambda: b"text", "a", "only a zip or a PDF"),
    ],
)
def test_unreadable_file_names_the_cause(build_content, member_path, expected_cause, monkeypatch):
    monkeypatch.setattr(formats, "MAX_MEMBER_BYTES", 1000)
    with pytest.raises(ConversionError, match=expected_cause):
        convert_to_text(build_content(), member_path)
