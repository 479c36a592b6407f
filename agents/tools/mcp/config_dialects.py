"""Translates the `mcp.json` dialects of other MCP clients to ours."""

import json
import re
from typing import Any

# They configure another client's prompts and timeouts. Ignoring one never permits a call.
IGNORED_FIELDS = frozenset({"alwaysAllow", "autoApprove", "dev", "gallery", "timeout", "trust", "version"})
_IGNORED_TOP_LEVEL_FIELDS = frozenset({"globalShortcut", "inputs", "preferences"})
_FIELDS_BY_ALIAS = {
    "disabledTools": "excludeTools",
    "httpUrl": "url",
    "serverUrl": "url",
    "tools": "includeTools",
    "transport": "type",
    "transportType": "type",
}
_STRING = r'(?P<string>"(?:\\.|[^"\\\n])*+")'
_COMMENT_PATTERN = re.compile(rf"{_STRING}|//[^\n]*|/\*(?s:.*?)\*/")
_TRAILING_COMMA_PATTERN = re.compile(rf"{_STRING}|,(?=\s*[}}\]])")


def decode_json_with_comments(content: bytes) -> str:
    """Replace comments and trailing commas with spaces, which keeps the positions in error messages."""
    text = content.decode(json.detect_encoding(content))
    for pattern in (_COMMENT_PATTERN, _TRAILING_COMMA_PATTERN):
        text = pattern.sub(lambda match: match["string"] or re.sub(r"\S", " ", match[0]), text)
    return text


def translate_document(document: object) -> object:
    if not isinstance(document, dict):
        return document
    return _translate_fields(document, {"servers": "mcpServers"}, _IGNORED_TOP_LEVEL_FIELDS)


def translate_entry(entry: object) -> object:
    if not isinstance(entry, dict):
        return entry
    entry = _translate_fields(entry, _FIELDS_BY_ALIAS, IGNORED_FIELDS)
    if isinstance(entry.get("enabled"), bool) and "disabled" not in entry:
        entry["disabled"] = not entry.pop("enabled")
    return entry


def _translate_fields(
    fields: dict[str, Any], names_by_alias: dict[str, str], ignored_names: frozenset[str]
) -> dict[str, Any]:
    """An alias beside the field that it stands for is kept, so that validation reports it."""
    translated = {name: value for name, value in fields.items() if name not in ignored_names}
    for alias, name in names_by_alias.items():
        if alias in translated and name not in translated:
            translated[name] = translated.pop(alias)
    return translated
