"""Helpers for the scripts that drive the fake provider."""

import itertools
import re

import pytest

from tests.support.documents import build_image
from tests.support.fake_provider import Call


def limit_to_apis(*apis):
    return pytest.mark.parametrize("api", apis)


def get_new_turns(request):
    """Return the turns after the model's last response."""
    turns = itertools.takewhile(lambda turn: turn.role != "assistant", reversed(request.messages))
    return list(turns)[::-1]


def get_new_text(request):
    """Return the text of the new turns, without notices."""
    text = "\n".join(turn.text for turn in get_new_turns(request))
    return re.sub(r"<notice>.*?</notice>", "", text, flags=re.DOTALL).strip()


def get_history_text(request):
    return "\n".join(turn.text for turn in request.messages)


def has_tool_results(request):
    return any(turn.role == "tool" for turn in get_new_turns(request))


def is_orchestrator(request):
    return "start_async_task" in request.tools


def is_summary_request(request):
    return "replaced by a summary" in request.messages[-1].text[:200]


def build_start_call(description, subagent_type="general-purpose"):
    return Call("start_async_task", {"subagent_type": subagent_type, "description": description})


def delegate_to(respond_as_subagent, subagent_type="general-purpose"):
    """Return a script whose orchestrator starts one task and reports its result verbatim."""

    def respond(request):
        if not is_orchestrator(request):
            return respond_as_subagent(request)
        if result := re.search(
            r'<task_result [^>]*status="(\w+)"[^>]*>\n(.*)\n</', get_new_text(request), re.DOTALL
        ):
            return f"Report ({result[1]}): {result[2]}"
        return "Started." if has_tool_results(request) else build_start_call("audit", subagent_type)

    return respond


def reply_in_order(*replies):
    """Return a script that gives each reply once, and then repeats the last."""
    remaining = itertools.chain(replies, itertools.repeat(replies[-1]))
    return lambda request: next(remaining)


def build_png(byte_count=0):
    """Return a valid PNG, padded to `byte_count` bytes."""
    return build_image("PNG").ljust(byte_count, b"\0")
