"""Reads `.env` into the process environment."""

import io
import logging
import os
import re
from collections.abc import Collection
from pathlib import Path

from dotenv.parser import parse_stream

from agents.core.errors import ConfigurationError
from agents.core.suggestions import find_closest_name

log = logging.getLogger(__name__)

# Word processors and chat apps replace straight quotes with typographic ones.
QUOTE_CHARACTERS = "\"'“”‘’"
_MIN_NAME_SIMILARITY = 0.88


def load_environment(path: Path, setting_names: Collection[str]) -> None:
    """Export the file at `path` to `os.environ`. A variable that is already non-blank takes precedence.

    `setting_names` are the lowercase field names of `Settings`.
    """
    for name, value in _parse_variables(_read_text(path), setting_names).items():
        if not os.environ.get(name, "").strip():
            os.environ[name] = value
    for name, value in list(os.environ.items()):
        if not _is_known_variable(name, setting_names):
            continue
        if stripped_value := _strip_quotes(value):
            os.environ[name] = stripped_value
        else:
            del os.environ[name]


def _is_known_variable(name: str, setting_names: Collection[str]) -> bool:
    return name.lower() in setting_names or name.upper().endswith(("_API_KEY", "_BASE_URL"))


def _strip_quotes(value: str) -> str:
    """Remove the whitespace and quotes that some hosting platforms leave around `value`."""
    return re.sub(f"^[{QUOTE_CHARACTERS}](.*)[{QUOTE_CHARACTERS}]$", r"\1", value.strip()).strip()


def _read_text(path: Path) -> str:
    if not path.is_file():
        if path.with_name(".env.txt").is_file():  # some editors add the suffix
            raise ConfigurationError("Sidethread does not read '.env.txt'. Rename it to .env.")
        return ""
    encoding_error = ConfigurationError(".env is not UTF-8 text. Save it as UTF-8.")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise encoding_error from None
    except OSError as error:
        raise ConfigurationError(
            f".env cannot be read: {error.strerror}. Check its owner and mode."
        ) from None
    # UTF-16 without a byte order mark decodes as UTF-8, with NUL characters.
    if "\0" in text:
        raise encoding_error
    return text


def _parse_variables(text: str, setting_names: Collection[str]) -> dict[str, str]:
    variables = {}
    for binding in parse_stream(io.StringIO(text)):
        source = binding.original.string
        # The parser reports the line of the first blank line that precedes a binding.
        leading_whitespace = source.removesuffix(source.lstrip())
        line_number = binding.original.line + leading_whitespace.count("\n")
        if binding.error or (binding.key and binding.value is None):
            raise ConfigurationError(
                f".env, line {line_number}: expected NAME=value, with any quotes closed."
            )
        if not binding.key or not binding.value:
            continue
        if _is_known_variable(binding.key, setting_names):
            variables[binding.key.upper()] = binding.value
        else:
            variables[binding.key] = binding.value
            _warn_if_misspelled(binding.key, line_number, setting_names)
    return variables


def _warn_if_misspelled(name: str, line_number: int, setting_names: Collection[str]) -> None:
    """An unknown `name` is not an error, because the project's own tools may read it."""
    if match := find_closest_name(name, setting_names, cutoff=_MIN_NAME_SIMILARITY):
        log.warning(".env, line %d: %s is not a setting. Did you mean %s?", line_number, name, match.upper())
