"""`read_file` and `grep` on a large workbook. The converter runs under its usual memory limit."""

import asyncio
import io
import zipfile
from contextlib import suppress
from datetime import date

import psutil

from benchmarks.options import Options
from benchmarks.processes import BYTES_PER_MEGABYTE
from benchmarks.report import Column
from benchmarks.scale.large_files import call_tools, upload_files
from benchmarks.scale.operations import measure_operation
from benchmarks.sidethread_system import run_sidethread
from tests.support.documents import build_workbook
from tests.support.fake_provider import Call

_SHEET_PATH = "xl/worksheets/sheet1.xml"


async def measure_large_workbook(setup: str, options: Options) -> Column:
    column: Column = {}
    # Generated first, because that blocks the event loop of the fake Slack.
    workbooks = {
        count: _generate_workbook(count) for count in options.select_size((100_000, 1_000_000), (5_000,))
    }
    async with run_sidethread(setup, options) as system:
        for row_count, workbook in workbooks.items():
            name = f"{row_count:,} rows"
            thread = system.environment.create_thread()
            await upload_files(thread, [("orders.xlsx", workbook)])
            last_order = f"order-{row_count},"
            read = Call("read_file", {"file_path": "/workspace/orders.xlsx", "offset": row_count - 8})
            grep = Call("grep", {"pattern": last_order, "output_mode": "content"})
            converter_sizes = [0]
            sampler = asyncio.create_task(_sample_child_memory(system.pids["run"], converter_sizes))
            for step, call in (("first read", read), ("second read", read), ("grep", grep)):
                operation = call_tools(thread, [call], last_order)
                column |= await measure_operation(system, f"{name}, {step}", operation, reply_interval=0.2)
            sampler.cancel()
            sizes = (len(workbook) / BYTES_PER_MEGABYTE, max(converter_sizes) / BYTES_PER_MEGABYTE)
            column[f"{name}: file MB, converter's peak MB"] = "{:.0f}, {:.0f}".format(*sizes)
    return column


async def _sample_child_memory(pid: int, sizes: list[int]) -> None:
    while True:
        with suppress(psutil.NoSuchProcess):
            children = psutil.Process(pid).children()
            sizes += [child.memory_info().rss for child in children if "agents.converter" in child.cmdline()]
        await asyncio.sleep(0.1)


def _generate_workbook(row_count: int) -> bytes:
    """Each row has two texts, a date and three numbers. openpyxl would take minutes to write them."""
    template = zipfile.ZipFile(io.BytesIO(build_workbook([[date(2024, 1, 1)]])))  # defines the date style
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name in template.namelist():
            if name != _SHEET_PATH:
                archive.writestr(name, template.read(name))
        with archive.open(_SHEET_PATH, "w") as sheet:
            sheet.write(b"<worksheet><sheetData>")
            sheet.writelines(_format_row(number).encode() for number in range(1, row_count + 1))
            sheet.write(b"</sheetData></worksheet>")
    return output.getvalue()


def _format_row(number: int) -> str:
    return (
        f'<row r="{number}"><c r="A{number}" t="inlineStr"><is><t>order-{number}</t></is></c>'
        f'<c r="B{number}" t="inlineStr"><is><t>Customer {number % 5000}</t></is></c>'
        f'<c r="C{number}" s="1"><v>{45_000 + number % 700}</v></c><c r="D{number}"><v>{number % 17}</v></c>'
        f'<c r="E{number}"><v>{number % 9973 / 100}</v></c><c r="F{number}"><v>{number / 7}</v></c></row>'
    )
