"""Responses to the slash command."""

from collections.abc import Mapping, Sequence

from agents.api import Memory, Thread
from bot.text import MessagePayload, render_preformatted
from bot.views.blocks import build_context, build_text_message, format_count
from bot.views.tasks import render_task_row

TASKS_PER_PAGE = 20


def format_help(command: str) -> str:
    return f"""\
`{command}` lists this channel's tasks, and `{command} 2` the next page.
`{command} all` lists your own, in every channel and DM.
`{command} cancel id` cancels a task. `{command} cancel all` cancels all of yours in this channel.
`{command} schedules` lists this channel's schedules and your own.
`{command} connections` lists the accounts that you have signed in to.
`{command} usage` shows what your requests have used and cost.
`{command} memory` shows my notes for this channel.
`{command} forget 3` erases one note, and `{command} forget all` all of them."""


def render_task_list(
    tasks: Sequence[Thread], page_number: int, thread_urls: Mapping[str, str], next_page_command: str | None
) -> MessagePayload:
    """`next_page_command` excludes the page number, and is None on the last page."""
    if not tasks:
        return build_text_message("There are no tasks.")
    blocks = [render_task_row(task, thread_urls.get(task.id)) for task in tasks]
    if next_page_command or page_number > 1:
        hint = f"`{next_page_command} {page_number + 1}` shows the next." if next_page_command else ""
        blocks.append(build_context(f"Page {page_number}", hint))
    return MessagePayload(format_count(len(tasks), "task"), blocks)


def render_memory_list(memories: Sequence[Memory], command: str, page_number: int) -> MessagePayload:
    if not memories:
        return build_text_message("I have no notes here.")
    pages = render_preformatted("\n".join(f"{memory.id}. {memory.text}" for memory in memories))
    page_number = max(min(page_number, len(pages)), 1)
    footer = build_context(
        f"`{command} forget {memories[0].id}` erases one, and `{command} forget all` all of them.",
        f"`{command} memory {page_number + 1}` shows more." if page_number < len(pages) else "",
    )
    return MessagePayload("My notes here", [*pages[page_number - 1], footer])
