"""Adapts a tool's input schema to the subset of JSON Schema that every model provider accepts."""

import hashlib
import json
import re
from itertools import chain, count
from threading import Lock
from typing import Any, NamedTuple
from urllib.parse import unquote

from cachetools import LRUCache, cached

type Schema = dict[str, Any]

MAX_SUBSCHEMA_COUNT = 10_000  # inlining `$ref` can grow a schema exponentially
_MAX_ARGUMENT_NAME_LENGTH = 64
_MAX_CACHED_SCHEMA_COUNT = 10_000
_COMBINATORS = ("allOf", "anyOf", "oneOf")
_SCHEMA_KEYWORDS = ("additionalProperties", "contains", "else", "if", "items", "not", "propertyNames", "then")
_SCHEMA_LIST_KEYWORDS = (*_COMBINATORS, "prefixItems")
_SCHEMA_MAP_KEYWORDS = ("dependentSchemas", "patternProperties", "properties")
_REMOVED_KEYWORDS = ("$defs", "$id", "$ref", "$schema", "definitions")
_REMOVED_ROOT_KEYWORDS = (*_COMBINATORS, "const", "else", "enum", "if", "not", "then")


class UnsupportedSchemaError(Exception):
    """A provider would refuse each request that contains the schema."""


class AdaptedSchema(NamedTuple):
    schema: Schema
    original_names: dict[str, str]  # of the renamed arguments, by their name in `schema`


def adapt_schema(input_schema: Schema) -> AdaptedSchema:
    """The result may accept more than `input_schema`, which the server enforces."""
    try:
        schema = _SchemaNormalizer(input_schema).normalize_schema(input_schema, ("#",))
        _validate_schema(schema)
        return _rename_arguments(_flatten_root(schema))
    except RecursionError:
        raise UnsupportedSchemaError("its input schema is nested too deeply") from None


def _compute_digest(schema: Schema) -> bytes:
    return hashlib.blake2s(json.dumps(schema).encode()).digest()


@cached(LRUCache(_MAX_CACHED_SCHEMA_COUNT), key=_compute_digest, lock=Lock())
def _validate_schema(schema: Schema) -> None:
    """Cached, because it takes milliseconds, and each OAuth token's session lists every tool again."""
    from jsonschema import Draft202012Validator, FormatChecker, SchemaError  # slow to import

    try:
        # No format is checked, because a valid `pattern` need not compile in Python.
        Draft202012Validator.check_schema(schema, format_checker=FormatChecker(()))
    except SchemaError as error:
        location = ".".join(map(str, error.absolute_path))
        raise UnsupportedSchemaError(f"its input schema is invalid at {location}") from None


class _SchemaNormalizer:
    """Inlines references, and rewrites the constructs of earlier drafts."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._subschema_count = 0

    def normalize_schema(self, schema: Any, open_references: tuple[str, ...]) -> Any:
        if not isinstance(schema, dict):
            return schema
        self._subschema_count += 1
        if self._subschema_count > MAX_SUBSCHEMA_COUNT:
            raise UnsupportedSchemaError(f"its input schema has over {MAX_SUBSCHEMA_COUNT:,} subschemas")
        reference = schema.get("$ref")
        schema = {
            keyword: value
            for keyword, value in schema.items()
            if keyword not in _REMOVED_KEYWORDS and (value is not None or keyword in ("const", "default"))
        }
        if isinstance(reference, str) and reference not in open_references:
            target = self._resolve_reference(reference)
            return self.normalize_schema(target | schema, (*open_references, reference))
        _upgrade_keywords(schema)
        for keyword, value in schema.items():
            if keyword in _SCHEMA_KEYWORDS:
                schema[keyword] = self.normalize_schema(value, open_references)
            elif keyword in _SCHEMA_LIST_KEYWORDS and isinstance(value, list):
                schema[keyword] = [self.normalize_schema(item, open_references) for item in value]
            elif keyword in _SCHEMA_MAP_KEYWORDS and isinstance(value, dict):
                schema[keyword] = {
                    name: self.normalize_schema(item, open_references) for name, item in value.items()
                }
        return schema

    def _resolve_reference(self, reference: str) -> Schema:
        """A dangling or external `reference` resolves to the schema that accepts any value."""
        target: Any = self._root if reference.startswith("#/") else None
        for part in unquote(reference).split("/")[1:]:
            if isinstance(target, list):
                target = {str(index): item for index, item in enumerate(target)}
            key = part.replace("~1", "/").replace("~0", "~")
            target = target.get(key) if isinstance(target, dict) else None
        return target if isinstance(target, dict) else {}


def _upgrade_keywords(schema: Schema) -> None:
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    for keyword, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(keyword), bool) and schema.pop(keyword) and bound in schema:
            schema[keyword] = schema.pop(bound)
    declared_type = schema.get("type")
    if declared_type == "array" or (isinstance(declared_type, list) and "array" in declared_type):
        schema.setdefault("items", {})  # OpenAI requires it


def _flatten_root(schema: Schema) -> Schema:
    """Merge the branches of a root combinator, which Anthropic and OpenAI refuse, into one object."""
    variants_by_name = {name: [value] for name, value in schema.get("properties", {}).items()}
    required_names = list(schema.get("required", ()))
    for combinator in _COMBINATORS:
        branches = [_flatten_root(item) for item in schema.get(combinator, ()) if isinstance(item, dict)]
        for branch in branches:
            for name, value in branch["properties"].items():
                if value not in variants_by_name.setdefault(name, []):
                    variants_by_name[name].append(value)
            required_names += [
                name
                for name in branch.get("required", ())
                if combinator == "allOf" or all(name in other.get("required", ()) for other in branches)
            ]
    flattened = {keyword: value for keyword, value in schema.items() if keyword not in _REMOVED_ROOT_KEYWORDS}
    flattened["type"] = "object"
    flattened["properties"] = {
        name: variants[0] if len(variants) == 1 else {"anyOf": variants}
        for name, variants in variants_by_name.items()
    }
    if required_names:
        flattened["required"] = list(dict.fromkeys(required_names))
    return flattened


def _rename_arguments(schema: Schema) -> AdaptedSchema:
    """Anthropic refuses an argument name such as `$top` or `filter[state]`."""
    properties = schema["properties"]
    new_names: dict[str, str] = {}
    used_names = set(properties)
    for name in properties:
        if not re.fullmatch(rf"[A-Za-z0-9_.-]{{1,{_MAX_ARGUMENT_NAME_LENGTH}}}", name):
            stem = re.sub("[^A-Za-z0-9_-]", "_", name)[: _MAX_ARGUMENT_NAME_LENGTH - 6] or "_"
            candidates = chain([stem], (f"{stem}{number}" for number in count(2)))
            new_names[name] = next(candidate for candidate in candidates if candidate not in used_names)
            used_names.add(new_names[name])
    schema["properties"] = {new_names.get(name, name): value for name, value in properties.items()}
    if "required" in schema:
        schema["required"] = [new_names.get(name, name) for name in schema["required"]]
    return AdaptedSchema(schema, {new_name: name for name, new_name in new_names.items()})
