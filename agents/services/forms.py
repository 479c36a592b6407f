"""The form that an MCP server asks a person to fill in: its fields, and the values of what was typed."""

import math
import re
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from agents.core.errors import UserFacingError
from agents.services.argument_validation import InvalidArgumentError, validate_value

MAX_FIELD_COUNT = 90  # a Slack modal has at most 100 blocks
_LIMIT_KEYWORDS = {"minimum", "maximum", "min_length", "max_length"}
_BOOLEAN_BY_WORD = {
    **dict.fromkeys(("yes", "y", "true", "ok", "okay", "approve"), True),
    **dict.fromkeys(("no", "n", "false", "reject"), False),
}
_EXPECTED_INPUT = {
    "boolean": "yes or no",
    "integer": "a whole number, such as 12",
    "number": "a number, such as 12 or 12.5",
    "date": "a date, such as 2027-01-31",
    "date-time": "a time with its offset, such as 2027-01-31 09:00+01:00",
    "email": "an email address",
    "uri": "an address, such as https://example.com",
}
_PATTERN_BY_FORMAT = {"email": r"[^@\s]+@[^@\s]+", "uri": r"[A-Za-z][A-Za-z0-9+.-]*:\S+"}


class _SchemaModel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, defer_build=True)


class _Option(_SchemaModel):
    const: str
    title: str = ""


class _Choices(_SchemaModel):
    enum: list[str | int] = []
    enum_names: list[str] = []
    one_of: list[_Option] = []
    any_of: list[_Option] = []

    def get_values_by_title(self) -> dict[str, str | int]:
        titles = dict(zip(self.enum, self.enum_names, strict=False))
        return {titles.get(value, str(value)): value for value in self.enum} | {
            option.title or option.const: option.const for option in (*self.one_of, *self.any_of)
        }


class FormField(_Choices):
    """One property of an elicitation's `requestedSchema`."""

    type: Literal["string", "number", "integer", "boolean", "array"] = "string"
    title: str = ""
    description: str = ""
    default: Any = None
    format: str = ""
    minimum: int | float | None = None
    maximum: int | float | None = None
    min_length: int | None = Field(default=None, ge=0)
    max_length: int | None = Field(default=None, ge=0)
    min_items: int = 0
    max_items: int | None = None
    items: _Choices | None = None
    is_required: bool = False

    @property
    def choices(self) -> dict[str, str | int]:
        return (self.items or self).get_values_by_title()

    def describe_expected_input(self) -> str:
        """Return an empty string for free text."""
        if self.choices:
            quantity = "any of these, with commas between" if self.type == "array" else "one of"
            return f"Enter {quantity}: {', '.join(self.choices)}."
        expected = _EXPECTED_INPUT.get(self.type) or _EXPECTED_INPUT.get(self.format)
        return f"Enter {expected}." if expected else ""

    def format_default(self) -> str:
        if isinstance(self.default, bool):
            return "yes" if self.default else "no"
        titles = {str(value): title for title, value in self.choices.items()}
        values = self.default if isinstance(self.default, list) else [self.default]
        return ", ".join(titles.get(str(value), str(value)) for value in values if value is not None)

    def parse_value(self, text: str) -> Any:
        """Raises `UserFacingError` if `text` is not a valid value."""
        try:
            value = self._parse_list(text) if self.type == "array" else self._parse_scalar(text)
        except KeyError, ValueError:
            raise UserFacingError(self.describe_expected_input()) from None
        validate_value(value, self.model_dump(include=_LIMIT_KEYWORDS, by_alias=True, exclude_none=True))
        return value

    def _parse_list(self, text: str) -> list[Any]:
        parts = [part.strip() for part in re.split("[,;\n]", text) if part.strip()]
        values = list(dict.fromkeys(map(self._parse_scalar, parts)))
        if len(values) < self.min_items:
            raise UserFacingError(f"Choose at least {self.min_items}.")
        if self.max_items is not None and len(values) > self.max_items:
            raise UserFacingError(f"Choose at most {self.max_items}.")
        return values

    def _parse_scalar(self, text: str) -> Any:
        if choices := self.choices:
            values = {str(value): value for value in choices.values()} | choices
            if text in values:
                return values[text]
            return {_normalize_word(word): value for word, value in values.items()}[_normalize_word(text)]
        if self.type == "boolean":
            return _BOOLEAN_BY_WORD[_normalize_word(text)]
        if self.type in ("integer", "number"):
            return int(text) if self.type == "integer" else _parse_finite_float(text)
        if self.format == "date":
            return date.fromisoformat(text).isoformat()
        if self.format == "date-time":
            return _parse_aware_datetime(text).isoformat()
        if (pattern := _PATTERN_BY_FORMAT.get(self.format)) and not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} does not have the format {self.format}")
        return text


class _Form(_SchemaModel):
    properties: dict[str, FormField] = Field(default={}, max_length=MAX_FIELD_COUNT)
    required: list[str] = []


def list_form_fields(schema: Mapping[str, Any] | None) -> dict[str, FormField]:
    """Return the fields by name. Raises `ValidationError` unless `schema` is a flat form."""
    form = _Form.model_validate(schema or {})
    return {
        name: field.model_copy(update={"title": field.title or name, "is_required": name in form.required})
        for name, field in form.properties.items()
    }


def parse_form(schema: Mapping[str, Any] | None, texts: Mapping[str, str]) -> dict[str, Any]:
    """Convert `texts`, which is by field name. An optional field with no text is omitted."""
    values = {}
    for name, field in list_form_fields(schema).items():
        if text := texts.get(name, "").strip():
            try:
                values[name] = field.parse_value(text)
            except UserFacingError as error:
                raise InvalidArgumentError(name, str(error)) from None
        elif field.is_required:
            raise InvalidArgumentError(name, "This is required, so it cannot be empty.")
    return values


def parse_form_reply(schema: Mapping[str, Any] | None, reply: str) -> dict[str, Any]:
    """A typed `reply` can fill in only a form with one field."""
    name, *other_names = list_form_fields(schema)
    if other_names:
        raise UserFacingError("That question has several parts. Press Answer to fill them in.")
    return parse_form(schema, {name: reply})


def _normalize_word(text: str) -> str:
    return " ".join(text.strip(" .!`*_").casefold().split())


def _parse_finite_float(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


def _parse_aware_datetime(text: str) -> datetime:
    if (value := datetime.fromisoformat(text)).tzinfo is None:
        raise ValueError(f"{text} has no UTC offset")
    return value
