"""A workbook as one CSV for each sheet.

anydoc also reads workbooks, but it drops hidden rows and sheets, and rounds numbers as they are displayed.
"""

import csv
import io
import itertools
import re
import zipfile
from collections.abc import Iterable, Iterator
from datetime import timedelta

from agents.converter.protocol import MEGABYTE, PASSWORD_CAUSE, ZIP_SIGNATURES, ConversionError

_ROW_BATCH_SIZE = 1000
# A formula whose result is an empty string has the type "str".
_UNCALCULATED_CELL = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def iter_workbook_text(content: bytes) -> Iterator[str]:
    from python_calamine import (
        CalamineError,
        CalamineWorkbook,
        PasswordError,
        SheetTypeEnum,
        SheetVisibleEnum,
    )

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    except PasswordError:
        raise ConversionError(PASSWORD_CAUSE) from None
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    yield f"[A workbook. Sheets: {', '.join(sheet.name for sheet in sheets)}]\n"
    if content.startswith(ZIP_SIGNATURES) and _has_uncalculated_formula(content):
        yield "[Some formulas were saved without their results, so their cells appear empty.]\n"
    for metadata in sheets:
        try:
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
        except CalamineError as error:  # such as a range of over 100 million cells
            raise ConversionError(f"its sheet {metadata.name!r} is damaged or too large ({error})") from None
        visibility = "" if metadata.visible == SheetVisibleEnum.Visible else ", hidden"
        yield f"[Sheet: {metadata.name}{visibility}. Rows: {sheet.end[0] + 1 if sheet.end else 0:,}]\n"
        # `iter_rows` starts at the first row, but at the first column that has a value.
        padding = [""] * (sheet.start[1] if sheet.start else 0)
        rows: Iterable[Iterable[object]] = sheet.iter_rows(preserve_errors=True) if sheet.end else ()
        for batch in itertools.batched(rows, _ROW_BATCH_SIZE, strict=False):
            output = io.StringIO()
            csv.writer(output, lineterminator="\n").writerows(
                [*padding, *map(_format_cell, row)] for row in batch
            )
            yield output.getvalue()
        del sheet, rows  # or two sheets are in memory at once


def _format_cell(value: object) -> object:
    match value:
        case str():
            return value
        case float() if value.is_integer() and abs(value) < 2**53:
            return int(value)
        case float():
            return f"{value:.15g}"  # Excel's precision, which hides binary rounding errors
        case timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds()), 3), 60)
            text = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
            return f"-{text}" if value < timedelta() else text
    return getattr(value, "value", value)  # a `CellError` has its text there


def _has_uncalculated_formula(content: bytes) -> bool:
    """Scripts and some exports write such formulas. A spreadsheet program always saves the results."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    for name in archive.namelist():
        if name.startswith("xl/worksheets/"):
            with archive.open(name) as member:
                while piece := member.read(MEGABYTE):
                    if b"</f>" in piece and _UNCALCULATED_CELL.search(piece):
                        return True
    return False
