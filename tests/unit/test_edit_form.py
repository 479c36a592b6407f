"""What the Edit form makes of each input, and how an edit is shown."""

from dataclasses import replace

import pytest

from agents.api import InputRequest, InvalidArgumentError
from agents.services.argument_validation import validate_value
from bot.views.argument_changes import render_argument_changes
from bot.views.modals import get_argument_names, parse_edited_arguments

PROPERTIES = {
    "amount": {"type": "number", "minimum": 1},
    "is_urgent": {"type": "boolean"},
    "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    "limit": {"anyOf": [{"type": "integer", "maximum": 9}, {"type": "null"}]},
    "region": {"type": "string", "enum": ["eu", "us"]},
    "tags": {"type": "array", "items": {"type": "string"}},
}
REQUEST = InputRequest(
    kind="approval",
    idempotency_key="key",
    id="id",
    thread_id="thread",
    conversation_id="thread",
    number=1,
    requester_id="U1",
    created_at=0,
    next_timer_at=0,
    args={"amount": 900, "is_urgent": False, "note": None, "region": "eu"},
    args_schema={"type": "object", "properties": PROPERTIES, "required": ["amount"]},
)


def submit_form(name, text):
    block_id = next(key for key, value in get_argument_names(REQUEST).items() if value == name)
    args = parse_edited_arguments(REQUEST, {block_id: text})
    validate_value(args, REQUEST.args_schema)
    return args


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [("amount", " 12.5 ", 12.5), ("is_urgent", "True", True), ("note", "call first", "call first")],
)
def test_input_is_converted_to_the_arguments_type(name, text, expected):
    assert submit_form(name, text) == {**REQUEST.args, name: expected}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        *(("amount", text, "Enter a number, such as 12 or 12.5.") for text in ("12,5", "NaN", "1e999", "[]")),
        ("amount", " ", "This is required, so it cannot be empty."),
        ("amount", "0", "Enter 1 or more."),
        ("is_urgent", "maybe", "Enter true or false."),
        ("limit", "1.5", "Enter a whole number, such as 12."),
        ("limit", "10", "Enter 9 or less."),
        ("region", "asia", "Enter one of: eu, us."),
        ("tags", "a, b", 'Enter a list, such as ["a", "b"].'),
        ("tags", '["a", 2]', "In 1: Enter text."),
    ],
)
def test_invalid_input_gets_a_plain_error_for_its_own_argument(name, text, message):
    with pytest.raises(InvalidArgumentError) as caught:
        submit_form(name, text)
    assert (caught.value.argument_name, str(caught.value)) == (name, message)


def test_changes_show_only_the_edited_arguments_and_where_a_long_value_differs():
    request = replace(
        REQUEST,
        args={"amount": 900, "region": "eu", "script": "a" * 500 + " rm x", "note": "old"},
        edited_args={"amount": 90, "region": "eu", "script": "a" * 500 + " ls x"},
    )
    [block] = render_argument_changes(request)
    assert block["elements"][0]["text"].splitlines() == [
        "Changed amount: 900 → 90",
        f'script: …{"a" * 14} rm x" → …{"a" * 14} ls x"',
        'note: "old" → (not set)',
    ]
