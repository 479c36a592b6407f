"""Validates what a person entered against a JSON Schema, with errors that need no knowledge of one."""

import json
from typing import TYPE_CHECKING, Any

from agents.core.errors import UserFacingError

if TYPE_CHECKING:
    from jsonschema import ValidationError

_TYPE_DESCRIPTIONS = {
    "integer": "a whole number, such as 12",
    "number": "a number, such as 12 or 12.5",
    "boolean": "true or false",
    "string": "text",
    "array": 'a list, such as ["a", "b"]',
    "object": 'names with values, such as {"name": "value"}',
}
_LIMIT_TEMPLATES = {
    "minimum": "Enter {} or more.",
    "maximum": "Enter {} or less.",
    "exclusiveMinimum": "Enter more than {}.",
    "exclusiveMaximum": "Enter less than {}.",
    "minLength": "Enter at least {} characters.",
    "maxLength": "Enter at most {} characters.",
}


class InvalidArgumentError(UserFacingError):
    def __init__(self, argument_name: str, message: str) -> None:
        super().__init__(message)
        self.argument_name = argument_name  # empty if the error concerns no single argument


def validate_value(value: object, schema: dict[str, Any]) -> None:
    """Raise `InvalidArgumentError` unless `value` conforms to `schema`."""
    import jsonschema  # slow to import, and seldom needed
    from referencing import Registry

    try:
        jsonschema.validate(value, schema, registry=Registry())  # an empty registry fetches no `$ref`
    except jsonschema.ValidationError as error:
        path, message = [str(part) for part in error.absolute_path], _describe_error(error)
        if error.validator == "required":
            required_names: Any = error.validator_value
            path.append(next(name for name in required_names if name not in error.instance))  # type: ignore[operator]
        if len(path) > 1:
            message = f"In {'.'.join(path[1:])}: {message}"
        raise InvalidArgumentError(path[0] if path else "", message) from None


def describe_expected_types(type_names: list[str]) -> str:
    """`type_names` are JSON Schema's. Return an empty string if none of them can be described."""
    descriptions = [_TYPE_DESCRIPTIONS[name] for name in type_names if name in _TYPE_DESCRIPTIONS]
    return f"Enter {', or '.join(descriptions)}." if descriptions else ""


def list_schema_types(schema: Any) -> list[str]:
    """Return the types that `schema` or one of its `anyOf` options names."""
    if not isinstance(schema, dict):
        return []
    own_types = schema.get("type", [])
    option_types = [name for option in schema.get("anyOf", ()) for name in list_schema_types(option)]
    return [*([own_types] if isinstance(own_types, str) else own_types), *option_types]


def _describe_error(error: ValidationError) -> str:
    expected: Any = error.validator_value
    # An optional argument is an `anyOf`, and the option that is not null has the useful error.
    options = [option for option in error.context or () if option.validator_value != "null"]
    if len(options) == 1:
        return _describe_error(options[0])
    match error.validator:
        case "required":
            return "This is required, so it cannot be empty."
        case "type" | "anyOf":
            return describe_expected_types(list_schema_types(error.schema)) or error.message
        case "enum":
            choices = (choice if isinstance(choice, str) else json.dumps(choice) for choice in expected)
            return f"Enter one of: {', '.join(choices)}."
        case str(keyword) if keyword in _LIMIT_TEMPLATES:
            return _LIMIT_TEMPLATES[keyword].format(expected)
    return error.message
