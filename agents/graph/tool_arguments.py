"""Resolves a call's arguments to the values that its tool will receive."""

from typing import Any

from langchain_core.tools import BaseTool
from pydantic import BaseModel

_VARIADIC_FIELD_NAMES = {"args", "kwargs"}  # LangChain's fields for `*args` and `**kwargs`


def resolve_arguments(tool: BaseTool, args: dict[str, Any]) -> dict[str, Any]:
    """Apply the schema's defaults and type coercion, and drop the arguments that it ignores.

    Return `args` unchanged if they are invalid, or if the resolved form would reach the tool as other values.
    """
    schema: Any = tool.tool_call_schema
    if not (isinstance(schema, type) and issubclass(schema, BaseModel)):
        return args  # a JSON schema, whose tool receives `args` as they are
    declared_schema: Any = tool.args_schema
    if getattr(declared_schema, "model_fields", {}).keys() == schema.model_fields.keys():
        schema = declared_schema  # it has no injected field, and only it has the validators
    try:
        parsed = schema.model_validate(args)
        resolved: dict[str, Any] = parsed.model_dump(
            mode="json", by_alias=True, exclude=_VARIADIC_FIELD_NAMES - args.keys(), warnings=False
        )
        return resolved if dict(schema.model_validate(resolved)) == dict(parsed) else args
    except ValueError:
        return args
