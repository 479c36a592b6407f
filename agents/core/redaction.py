"""Keeps the process's secrets out of Slack, logs and model requests."""

import json
import re
from collections.abc import Hashable, Mapping
from typing import Any

from agents.core.credentials import find_credentials
from agents.core.errors import UserFacingError

# A shorter value would match ordinary words.
MIN_SECRET_LENGTH = 8
_DEFAULT_PASSWORDS = {"password", "postgres", "sidethread"}
# Providers quote part of a key that they reject.
_API_KEY_FRAGMENT = re.compile(r"\b(sk-|xox[a-z]-|xapp-|lsv2_)[\w*.-]{6,}")
_PLACEHOLDER = re.compile(r"\[secret:[\w.-]+\]")
_MAX_EXTERNAL_TEXT_LENGTH = 1500
_MAX_ROTATED_SECRET_COUNT = 4  # a long call may return after its token was replaced

_names_by_secret: dict[str, str] = {}
_rotating_secrets_by_owner: dict[Hashable, list[str]] = {}


def register_secret(name: str, value: str) -> None:
    """Make `redact_secrets` replace `value` with `[secret:name]` in this process. The first name is kept."""
    if len(value) >= MIN_SECRET_LENGTH and value not in _DEFAULT_PASSWORDS:
        _names_by_secret.setdefault(value, name)


def register_rotating_secret(name: str, value: str, *, owner: Hashable) -> None:
    """Keep only the latest values of `owner`, so that redaction does not slow down with uptime."""
    register_secret(name, value)
    values = _rotating_secrets_by_owner.setdefault(owner, [])
    if value not in values:
        values.append(value)
    if len(values) > _MAX_ROTATED_SECRET_COUNT:
        _names_by_secret.pop(values.pop(0), None)


def register_environment_secrets(environ: Mapping[str, str]) -> None:
    for value, name in find_credentials(environ.items()).items():
        register_secret(name, value)


def redact_secrets(text: str) -> str:
    return replace_secrets(text, _names_by_secret.copy())  # another thread may register one meanwhile


def redact_strings(value: Any) -> Any:
    """Redact at any depth. Call this before encoding, since JSON's escapes can hide a secret."""
    match value:
        case str():
            return redact_secrets(value)
        case dict():
            return {str(key): redact_strings(item) for key, item in value.items()}
        case list() | tuple():
            return [redact_strings(item) for item in value]
    return value


def replace_secrets(text: str, names_by_secret: Mapping[str, str]) -> str:
    """In one pass, longest first, so that no secret is replaced in part or inside a placeholder."""
    if not (secrets := [secret for secret in names_by_secret if secret in text]):
        return text
    pattern = "|".join(map(re.escape, sorted(secrets, key=len, reverse=True)))
    return re.sub(pattern, lambda match: _format_placeholder(names_by_secret[match[0]]), text)


def reject_placeholders(arguments: object) -> None:
    """Raise `UserFacingError` if a tool call's `arguments` contain a placeholder, at any depth."""
    if match := _PLACEHOLDER.search(json.dumps(arguments, ensure_ascii=False, default=str)):
        raise UserFacingError(
            f"Not run: {match[0]} stands for a hidden secret, and would be used as literal text. "
            "Leave it out. In a file, edit only the text around it."
        )


def _format_placeholder(name: str) -> str:
    return f"[secret:{re.sub(r'[^\w.-]', '_', name)}]"


def format_error(error: BaseException) -> str:
    """Return the type and message of `error`, redacted and truncated."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return redact_external_text(f"{type(error).__name__}: {error}".removesuffix(": "))


def redact_external_text(text: str) -> str:
    """Redact and truncate another service's error message."""
    text = _API_KEY_FRAGMENT.sub(_format_placeholder("api-key"), redact_secrets(text))
    return text[:_MAX_EXTERNAL_TEXT_LENGTH]
