"""An approval request shows exactly the values that the tool will receive."""

from datetime import date
from typing import Annotated

import pytest
import yaml
from langchain.tools import ToolRuntime
from langchain_core.tools import tool
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from agents.core.entities import InputRequest
from agents.graph.tool_arguments import resolve_arguments
from bot.views.input_requests import render_request_body


@tool
def refund(dollars: float, runtime: ToolRuntime, due: date | None = None, notify: bool = True) -> str:
    """Has defaults and an injected argument."""


@tool
def charge(cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)]) -> str:
    """Has a validator that must run only once."""


@tool
def sign_in(password: SecretStr) -> str:
    """Has a value that does not serialise to itself."""


@tool
def search(query: str, **kwargs) -> str:
    """Has a variadic parameter."""


class CopyArguments(BaseModel):
    source: str = Field(alias="from")
    overwrite: bool = True


@tool(args_schema=CopyArguments)
def copy(source, overwrite) -> str:
    """Has an alias."""


@pytest.mark.parametrize(
    ("agent_tool", "args", "expected"),
    [
        (refund, {"dollars": "1_000", "dry_run": True}, {"dollars": 1000.0, "due": None, "notify": True}),
        (
            refund,
            {"dollars": 1, "due": 0, "notify": "off"},
            {"dollars": 1, "due": "1970-01-01", "notify": False},
        ),
        (refund, {"dollars": "many"}, {"dollars": "many"}),
        (charge, {"cents": 5}, {"cents": 5}),
        (sign_in, {"password": "hunter2"}, {"password": "hunter2"}),
        (search, {"query": "a"}, {"query": "a"}),
        (copy, {"from": "a"}, {"from": "a", "overwrite": True}),
    ],
)
def test_arguments_are_resolved_without_changing_what_the_tool_receives(agent_tool, args, expected):
    assert resolve_arguments(agent_tool, args) == expected


@pytest.mark.parametrize(
    "value",
    [
        "report\u202efdp.exe",
        "report\\u202efdp.exe",
        "a\\\u200bb",
        "line\nhidden\U000e0041\n",
        "rm\u00a0-rf\u3164",
        "a\rb\x1b[2K",
        "a\u2028b\x85",
        "caf\udce9",
        " padded ",
        "true",
        "x" * 50_000 + "\u202e",
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_shown_text_has_no_invisible_character_and_parses_to_the_arguments(value):
    args = {"value": value, "nested": [{value[:20]: 1}]}
    identifiers = dict.fromkeys(["id", "thread_id", "conversation_id", "requester_id", "idempotency_key"], "")
    request = InputRequest(kind="approval", args=args, number=1, created_at=0, next_timer_at=0, **identifiers)
    text = render_request_body(request).text  # also the content of the file that holds long arguments
    assert text.isascii()
    assert text.replace("\n", "").isprintable()
    assert yaml.safe_load(text) == args
