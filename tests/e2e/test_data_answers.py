"""A request for a chart ends in a picture in its thread, through the installed command and bubblewrap."""

import io
from datetime import date

from PIL import Image

from tests.support.documents import build_workbook
from tests.support.fake_provider import Call, FakeProvider
from tests.support.forked_process import ForkedProcess
from tests.support.provider_scripts import build_start_call, get_new_text, has_tool_results, is_orchestrator

SKILL = "---\ndescription: Draws charts.\n---\nRun draw.py.\n"
DRAW_SCRIPT = """\
#!/usr/bin/env python3
import docx, pandas, pptx

sales = pandas.read_excel("sales.xlsx", engine="openpyxl")
sales.plot.bar(x="day", y="total", color="#ff0000").figure.savefig("chart.png")
sales.to_excel("copy.xlsx")
docx.Document().save("report.docx")
pptx.Presentation().save("slides.pptx")
print("sum", sales.total.sum())
"""
COMMAND = "/skills/charts/draw.py; ls -A /skills/charts; rm -f /skills/charts/draw.py"


async def test_chart_of_an_uploaded_workbook_is_posted_where_it_was_asked(workspace, tmp_path):
    skill_directory = tmp_path / "skills" / "charts"
    skill_directory.mkdir(parents=True)
    for name, text in {"SKILL.md": SKILL, "draw.py": DRAW_SCRIPT, ".env": "TOKEN=1"}.items():
        (skill_directory / name).write_text(text)
        (skill_directory / name).chmod(0o600)
    command_outputs = []

    def respond(request):
        text = get_new_text(request)
        if is_orchestrator(request):
            return build_start_call("Draw it", "coder") if "Chart this" in text else "Noted."
        if not has_tool_results(request):
            return Call("execute", {"command": COMMAND})
        if "[exit code" not in text:
            return "Here is the chart."
        command_outputs.append(text)
        return Call("share_file", {"path": "/workspace/chart.png"})

    workbook = build_workbook([["day", "total"], [date(2024, 2, 1), 5], [date(2024, 2, 2), 7]])
    slack = workspace.slack
    async with (
        FakeProvider(respond) as provider,
        ForkedProcess(tmp_path, "run", **workspace.slack_settings, **provider.anthropic_settings),
    ):
        await slack.wait_for_connections()
        conversation = await workspace.start_conversation("Chart this", files=[("sales.xlsx", workbook)])
        await slack.click_button(workspace.ann, await conversation.wait_for_reply("draw.py"), "Approve")
        [output] = await slack.wait_until(lambda: command_outputs, timeout=90)
        assert output.startswith("sum 12\nSKILL.md\ndraw.py\n")
        assert "Read-only file system" in output
        [chart] = await slack.wait_until(lambda: [file for post in conversation.posts for file in post.files])
    image = Image.open(io.BytesIO(chart.content)).convert("RGB")
    assert (255, 0, 0) in [color for _, color in image.getcolors(2**24)]
