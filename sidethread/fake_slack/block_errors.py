"""The `blocks.validate` method, and the JSON pointers by which Slack locates an invalid field."""

import json
import re
from collections.abc import Iterator

from sidethread.fake_slack import block_schemas
from sidethread.fake_slack.entities import ApiArguments, FakeApiError
from sidethread.fake_slack.message_text import Json
from sidethread.fake_slack.workspace import Workspace

MAX_PAYLOAD_LENGTH = 100_000
# A schema error starts with the path of its field, such as `blocks[0].text`.
_SCHEMA_ERROR = re.compile(r"(?P<path>(?:blocks|view|message|chunks)(?:\[\d+\]|\.\w+)*) (?P<problem>.*)")
_SCHEMAS = {
    "blocks": block_schemas.MESSAGE_BLOCKS,
    "message": block_schemas.record({"blocks": block_schemas.MESSAGE_BLOCKS}, text=block_schemas.string()),
    "view": block_schemas.by_type(**block_schemas.VIEWS),
}


def validate_blocks(slack: Workspace, args: ApiArguments) -> Json:
    """Check shapes only, and not the total size of a message."""
    names = args.keys() & _SCHEMAS
    if len(names) != 1:
        raise FakeApiError("invalid_arguments", "must provide exactly one of `blocks`, `view`, or `message`")
    name = names.pop()
    payload = args[name]
    if len(json.dumps(payload)) > MAX_PAYLOAD_LENGTH:
        raise FakeApiError("invalid_arguments", f"{name} is over {MAX_PAYLOAD_LENGTH} characters")
    blocks, path = (payload, name) if name == "blocks" else (payload.get("blocks"), f"{name}.blocks")
    errors = [*_SCHEMAS[name](payload, name)] or [*_find_unsupported_blocks(slack, blocks, path)]
    if errors:
        entries = [
            {"code": "failed_constraint", "message": problem, "pointer": pointer.removeprefix(f"/{name}")}
            for pointer, problem in map(_split_error, errors)
        ]
        raise FakeApiError(f"invalid_{name}", errors=entries)
    return {}


def reject_unsupported_blocks(slack: Workspace, blocks: list[Json]) -> None:
    if errors := [*_find_unsupported_blocks(slack, blocks, "blocks")]:
        raise FakeApiError("invalid_blocks", **build_error_fields(errors))


def build_error_fields(errors: list[str]) -> Json:
    """Return the fields that explain an `ok: false` response."""
    messages = [
        f"[ERROR] {problem} [json-pointer:{pointer}]" if pointer else f"[ERROR] {problem}"
        for pointer, problem in map(_split_error, errors)
    ]
    return {"response_metadata": {"messages": messages}}


def _find_unsupported_blocks(slack: Workspace, blocks: list[Json], path: str) -> Iterator[str]:
    for index, block in enumerate(blocks):
        if block["type"] in slack.unsupported_block_types:
            yield f"{path}[{index}].type unsupported type: {block['type']}"


def _split_error(error: str) -> tuple[str, str]:
    """Return the JSON pointer in `error`, or an empty string, and the rest."""
    if match := _SCHEMA_ERROR.fullmatch(error):
        return "/" + "/".join(re.findall(r"\w+", match["path"])), match["problem"]
    return "", error
