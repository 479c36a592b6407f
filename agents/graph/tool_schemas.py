"""Shortens tool schemas, which every model request carries."""

from collections.abc import Mapping
from copy import copy
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, create_model


def replace_descriptions(schema: type[BaseModel], descriptions: Mapping[str, str | None]) -> type[BaseModel]:
    """Return a subclass of `schema` with the argument descriptions in `descriptions`. None removes one."""
    fields: dict[str, Any] = {}
    for name in schema.model_fields.keys() & descriptions.keys():
        field = copy(schema.model_fields[name])
        field.description = descriptions[name]
        fields[name] = field.annotation, field
    return create_model(schema.__name__, __base__=schema, **fields)


def build_compact_schema(tool: BaseTool) -> dict[str, Any]:
    """Return the schema of `tool` without its empty defaults: `required` shows that they are optional."""
    schema = convert_to_openai_tool(tool)
    if isinstance(tool.args_schema, type):  # a JSON Schema is sent as its author wrote it
        for argument in schema["function"]["parameters"].get("properties", {}).values():
            _remove_empty_default(argument)
    return schema


def _remove_empty_default(argument: dict[str, Any]) -> None:
    match argument:
        case {"default": None, "anyOf": [alternative, {"type": "null"}]}:
            del argument["default"], argument["anyOf"]
            argument |= alternative | argument
        case {"default": None | ""}:
            del argument["default"]
