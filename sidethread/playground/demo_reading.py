"""The part of the demo's script that reads a channel, and then each of its threads."""

import re

from langchain_core.messages import ToolCall, ToolMessage

from agents.testing import Prompt, call

_ENTRY = re.compile(r"^(?P<author>\w+) \(U\w+\), .*?, (?P<link>http\S+).*\n  (?P<text>.*)", re.MULTILINE)
_MAX_MESSAGE_COUNT = 5


def respond_to_slack_results(prompt: Prompt, last_result: ToolMessage) -> str | list[ToolCall]:
    channel_result = next(message for message in reversed(prompt.messages) if message.name == "read_channel")
    if getattr(channel_result, "status", "") == "error":
        return (
            "I cannot read that channel from here. A private one is read only inside it, or in a member’s DM."
        )
    entries = list(_ENTRY.finditer(channel_result.text))[-_MAX_MESSAGE_COUNT:]
    thread_links = [entry["link"] for entry in entries if "(replies: " in entry[0]]
    if thread_links and last_result is channel_result:
        return [call("read_thread", link=link) for link in thread_links]
    threads = [list(_ENTRY.finditer(message.text)) for message in prompt.new if message.name == "read_thread"]
    last_replies = {thread[0]["link"]: thread[-1] for thread in threads if len(thread) > 1}
    lines = []
    for entry in entries:
        lines.append(f"- {_format_entry(entry)}")
        if last_reply := last_replies.get(entry["link"]):
            lines.append(f"  - Last reply, from {_format_entry(last_reply)}")
    return "\n".join(["A model would summarise these. As a script, I can only list them:", "", *lines])


def _format_entry(entry: re.Match[str]) -> str:
    return f"[{entry['author']}]({entry['link']}): {entry['text']}"
