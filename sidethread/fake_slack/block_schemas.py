"""Schemas of the Block Kit objects that the fake Slack accepts, built from validator combinators.

A JSON Schema validator would take longer than the rest of an API call.
"""

from collections.abc import Callable, Iterator

# Takes a value and its path, and yields an error message for each violation.
Validator = Callable[[object, str], Iterator[str]]


def string(max_length: int | None = None, min_length: int = 1) -> Validator:
    def validate(value: object, path: str) -> Iterator[str]:
        if not isinstance(value, str):
            yield f"{path} must be a string"
        elif len(value) < min_length:
            yield f"{path} is empty"
        elif max_length and len(value) > max_length:
            yield f"{path} has {len(value)} characters; the limit is {max_length}"

    return validate


def of_type(expected_type: type) -> Validator:
    def validate(value: object, path: str) -> Iterator[str]:
        if not isinstance(value, expected_type):
            yield f"{path} must be of type {expected_type.__name__}"

    return validate


def one_of(*allowed: str) -> Validator:
    def validate(value: object, path: str) -> Iterator[str]:
        if value not in allowed:
            yield f"{path} is {value!r}; expected one of {', '.join(allowed)}"

    return validate


def array(
    validate_item: Validator,
    max_length: int | None = None,
    min_length: int = 1,
    unique_key: str | None = None,
) -> Validator:
    def validate(value: object, path: str) -> Iterator[str]:
        if not isinstance(value, list | tuple):
            yield f"{path} must be a list"
            return
        if len(value) < min_length:
            yield f"{path} is empty"
        if max_length and len(value) > max_length:
            yield f"{path} has {len(value)} items; the limit is {max_length}"
        for index, child in enumerate(value):
            yield from validate_item(child, f"{path}[{index}]")
        keys = [str(child[unique_key]) for child in value if isinstance(child, dict) and unique_key in child]
        if len(set(keys)) < len(keys):
            yield f"{path} has the same {unique_key} twice"

    return validate


def record(required: dict[str, Validator], **optional: Validator) -> Validator:
    fields = required | optional

    def validate(value: object, path: str) -> Iterator[str]:
        if not isinstance(value, dict):
            yield f"{path} must be an object"
            return
        yield from (f"{path}.{name} is missing" for name in required if name not in value)
        for name, child in value.items():
            if name in fields:
                yield from fields[name](child, f"{path}.{name}")
            elif name != "type":
                yield f"{path}.{name} is not a known field"

    return validate


def by_type(**validators: Validator) -> Validator:
    def validate(value: object, path: str) -> Iterator[str]:
        type_name = value.get("type") if isinstance(value, dict) else None
        if isinstance(type_name, str) and type_name in validators:
            yield from validators[type_name](value, path)
        else:
            yield f"{path} has type {type_name!r}; expected one of {', '.join(validators)}"

    return validate


BOOLEAN, INTEGER, ID = of_type(bool), of_type(int), string(255)


def _plain_text(max_length: int) -> Validator:
    return by_type(plain_text=record({"text": string(max_length)}, emoji=BOOLEAN))


def _text_object(max_length: int) -> Validator:
    return by_type(
        plain_text=_plain_text(max_length), mrkdwn=record({"text": string(max_length)}, verbatim=BOOLEAN)
    )


_BUTTON = record(
    {"text": _plain_text(75)},
    action_id=ID,
    value=string(2000),
    url=string(3000),
    style=one_of("primary", "danger"),
    accessibility_label=string(75),
    visible_to_user_ids=array(ID),
    confirm=record(
        {
            "title": _plain_text(100),
            "text": _text_object(300),
            "confirm": _plain_text(30),
            "deny": _plain_text(30),
        },
        style=one_of("primary", "danger"),
    ),
)
_STYLE = record({}, bold=BOOLEAN, italic=BOOLEAN, strike=BOOLEAN, code=BOOLEAN, underline=BOOLEAN)
_TEXT_ELEMENT = record({"text": string()}, style=_STYLE)
_LINK_ELEMENT = record({"url": string(3000)}, text=string(), unsafe=BOOLEAN, style=_STYLE)
_INLINE = array(
    by_type(
        text=_TEXT_ELEMENT,
        link=_LINK_ELEMENT,
        emoji=record({"name": ID}, unicode=ID),
        user=record({"user_id": ID}, style=_STYLE),
        usergroup=record({"usergroup_id": ID}, style=_STYLE),
        channel=record({"channel_id": ID}, style=_STYLE),
        broadcast=record({"range": one_of("here", "channel", "everyone")}),
    )
)
_CODE_INLINE = array(by_type(text=_TEXT_ELEMENT, link=_LINK_ELEMENT))
_RICH_SECTION = record({"elements": _INLINE})
_RICH_TEXT_ELEMENT = by_type(
    rich_text_section=_RICH_SECTION,
    rich_text_preformatted=record({"elements": _CODE_INLINE}, border=INTEGER, language=ID),
    rich_text_quote=record({"elements": _INLINE}, border=INTEGER),
    rich_text_list=record(
        {"style": one_of("bullet", "ordered"), "elements": array(by_type(rich_text_section=_RICH_SECTION))},
        indent=INTEGER,
        offset=INTEGER,
        border=INTEGER,
    ),
)
_TEXT_INPUT = record(
    {},
    action_id=ID,
    initial_value=string(3000, min_length=0),
    placeholder=_plain_text(150),
    multiline=BOOLEAN,
    focus_on_load=BOOLEAN,
    min_length=INTEGER,
    max_length=INTEGER,
)
_SECTION = record(
    {},
    text=_text_object(3000),
    fields=array(_text_object(2000), 10),
    accessory=by_type(button=_BUTTON),
    expand=BOOLEAN,
    block_id=ID,
)


def _validate_section(value: object, path: str) -> Iterator[str]:
    yield from _SECTION(value, path)
    if isinstance(value, dict) and "text" not in value and "fields" not in value:
        yield f"{path} needs text or fields"


_RICH_TEXT = record({"elements": array(_RICH_TEXT_ELEMENT)}, block_id=ID)
_TASK_STATUS = one_of("pending", "in_progress", "complete", "error")
_TASK_CARD = record(
    {"task_id": ID, "title": string(), "status": _TASK_STATUS},
    details=by_type(rich_text=_RICH_TEXT),
    output=by_type(rich_text=_RICH_TEXT),
    sources=array(by_type(url=record({"url": string(3000), "text": string()}))),
    block_id=ID,
)
_PLAN = record({"title": string()}, tasks=array(_TASK_CARD, 50, unique_key="task_id"), block_id=ID)
_TABLE_CELL = by_type(raw_text=record({"text": string()}), rich_text=_RICH_TEXT)
_TABLE = record(
    {"rows": array(array(_TABLE_CELL, 20), 100)},
    column_settings=array(record({}, align=one_of("left", "center", "right"), is_wrapped=BOOLEAN), 20),
    block_id=ID,
)
_COMMON_BLOCKS: dict[str, Validator] = {
    "section": _validate_section,
    "context": record({"elements": array(_text_object(3000), 10)}, block_id=ID),
    "actions": record({"elements": array(by_type(button=_BUTTON), 25, unique_key="action_id")}, block_id=ID),
    "divider": record({}, block_id=ID),
    "header": record({"text": _plain_text(150)}, block_id=ID),
    "rich_text": _RICH_TEXT,
    "input": record(
        {"label": _plain_text(2000), "element": by_type(plain_text_input=_TEXT_INPUT)},
        hint=_plain_text(2000),
        optional=BOOLEAN,
        dispatch_action=BOOLEAN,
        block_id=ID,
    ),
}
_MESSAGE_BLOCK = by_type(
    **_COMMON_BLOCKS, markdown=record({"text": string()}, block_id=ID), plan=_PLAN, table=_TABLE
)

MESSAGE_BLOCKS = array(_MESSAGE_BLOCK, 50, min_length=0, unique_key="block_id")
VIEW_BLOCKS = array(by_type(**_COMMON_BLOCKS), 100, min_length=0, unique_key="block_id")

_COMMON_VIEW_FIELDS = {
    "private_metadata": string(3000, min_length=0),
    "callback_id": string(255, min_length=0),
    "external_id": ID,
}
VIEWS = {
    "home": by_type(home=record({"blocks": VIEW_BLOCKS}, **_COMMON_VIEW_FIELDS)),
    "modal": by_type(
        modal=record(
            {"title": _plain_text(24), "blocks": VIEW_BLOCKS},
            submit=_plain_text(24),
            close=_plain_text(24),
            clear_on_close=BOOLEAN,
            notify_on_close=BOOLEAN,
            **_COMMON_VIEW_FIELDS,
        )
    ),
}
CHUNKS = array(
    by_type(
        markdown_text=record({"text": string(12_000, min_length=0)}),
        plan_update=record({"title": string(256)}),
        blocks=record({"blocks": MESSAGE_BLOCKS}),
        task_update=record(
            {"id": ID, "title": string(256), "status": _TASK_STATUS},
            details=string(256),
            output=string(256),
            sources=of_type(list),
        ),
    ),
    min_length=0,
)
