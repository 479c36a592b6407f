"""Reads a project's text files."""

from pathlib import Path

from agents.core.errors import ConfigurationError


def read_project_text(path: Path, display_name: str) -> str:
    """Return the text without a byte-order mark, and with LF line endings. Errors name `display_name`."""
    encoding_error = ConfigurationError(f"{display_name} is not UTF-8 text. Save it as UTF-8.")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise encoding_error from None
    except OSError as error:
        raise ConfigurationError(f"{display_name} cannot be read: {error.strerror}.") from None
    if "\0" in text:  # UTF-16 without a byte-order mark
        raise encoding_error
    return text


def read_optional_text(path: Path) -> str:
    """Return an empty string if nothing is at `path`. A broken symbolic link is an error."""
    return read_project_text(path, path.name) if path.exists(follow_symlinks=False) else ""
