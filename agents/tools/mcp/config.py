"""Load and validate the project's `mcp.json`. Any value may be a secret, so no error message includes one."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from pydantic import (
    BaseModel,
    ValidationError,
)

from agents.core.credentials import find_credentials, find_url_passwords
from agents.core.errors import ConfigurationError
from agents.core.oauth_entities import OAuthConfig
from agents.core.redaction import MIN_SECRET_LENGTH
from agents.tools.mcp.config_dialects import (
    IGNORED_FIELDS,
    decode_json_with_comments,
    translate_document,
    translate_entry,
)
from agents.tools.mcp.config_schema import (
    FIELDS_BY_TRANSPORT,
    PATH_VARIABLES,
    ConfigFile,
    OAuthEntry,
    ServerEntry,
    TransportType,
    format_suggestion,
)
from agents.tools.mcp.tool_names import build_tool_prefix

CONFIG_FILE_NAMES = ("mcp.json", ".mcp.json")
COMMON_FIELDS = {"type", "disabled", "description", "include_tools", "exclude_tools"}
# Pydantic's own messages name Python types and model classes, which mean nothing in a JSON file.
MESSAGES_BY_ERROR_TYPE = {
    "bool_type": "must be true or false",
    "dict_type": "must be an object, in braces",
    "list_type": "must be a list, in square brackets",
    "string_type": "must be a string",
    "missing": "is required",
    "model_type": "must be an object, in braces",
}


@dataclass(frozen=True)
class McpServerConfig:
    """A validated server entry, with its variables expanded and its defaults resolved."""

    type: TransportType
    command: str = field(default="", repr=False)
    args: tuple[str, ...] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: Path | None = field(default=None, repr=False)
    url: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    names_by_secret: Mapping[str, str] = field(default_factory=dict, repr=False)
    oauth: OAuthConfig | None = field(default=None, repr=False)
    include_tools: tuple[str, ...] | None = None  # glob patterns; None includes every tool
    exclude_tools: tuple[str, ...] = ()
    ignored_fields: tuple[str, ...] = ()  # of other MCP clients


class McpConfigError(Exception):
    """An invalid `mcp.json`. `load_server_configs` adds the file's path to the message."""


def load_server_configs(project_directory: Path) -> dict[str, McpServerConfig]:
    """Return the enabled servers by name. Raises `ConfigurationError` if the file is invalid."""
    paths = [project_directory / name for name in CONFIG_FILE_NAMES if (project_directory / name).exists()]
    if not paths:
        return {}
    if len(paths) > 1:
        raise ConfigurationError(f"{project_directory} has both {' and '.join(CONFIG_FILE_NAMES)}. Keep one.")
    [path] = paths
    try:
        text = decode_json_with_comments(path.read_bytes())
        document = json.loads(text, object_pairs_hook=_reject_duplicate_keys)
        return _parse_document(translate_document(document), project_directory.absolute())
    except json.JSONDecodeError as error:
        position = f"line {error.lineno}, column {error.colno}"
        raise ConfigurationError(f"{path}, {position}: this is not valid JSON ({error.msg}).") from None
    except UnicodeDecodeError:
        raise ConfigurationError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (McpConfigError, OSError, RecursionError) as error:
        raise ConfigurationError(f"{path}: {error}") from None


def _parse_document(document: object, project_directory: Path) -> dict[str, McpServerConfig]:
    configs: dict[str, McpServerConfig] = {}
    for name, entry in _validate_model(ConfigFile, document).servers.items():
        if isinstance(translated := translate_entry(entry), dict) and translated.get("disabled") is True:
            continue
        for other_name in configs:
            if build_tool_prefix(other_name) == build_tool_prefix(name):
                raise McpConfigError(
                    f"the tools of {other_name!r} and {name!r} would have the same names. Rename one."
                )
        configs[name] = _parse_server(entry, f"mcpServers.{name}", project_directory)
    return configs


def _parse_server(value: object, json_path: str, project_directory: Path) -> McpServerConfig:
    variables = dict(zip(PATH_VARIABLES, (str(project_directory), str(Path.home())), strict=True))
    entry = _validate_model(ServerEntry, translate_entry(value), json_path, variables)
    assert isinstance(value, dict)
    transport_type = entry.transport_type
    if inapplicable_fields := entry.model_fields_set - COMMON_FIELDS - FIELDS_BY_TRANSPORT[transport_type]:
        field_path = f"{json_path}.{min(inapplicable_fields)}"
        raise McpConfigError(f"{field_path} does not apply to a server of type {transport_type!r}.")
    return McpServerConfig(
        type=transport_type,
        command=entry.command,
        args=tuple(entry.args),
        env=entry.env,
        cwd=project_directory / entry.cwd if transport_type == "stdio" else None,
        url=entry.url,
        headers=entry.headers,
        names_by_secret=_find_secrets(
            entry, {name: variables[name] for name in variables if name not in PATH_VARIABLES}
        ),
        oauth=entry.oauth.build_config() if entry.oauth else None,
        include_tools=None if entry.include_tools is None else tuple(entry.include_tools),
        exclude_tools=tuple(entry.exclude_tools),
        ignored_fields=tuple(name for name in value if name in IGNORED_FIELDS and value[name]),
    )


def _find_secrets(entry: ServerEntry, variables: Mapping[str, str]) -> dict[str, str]:
    """A value is a secret because of its variable, or because of the header or option that receives it."""
    arguments = [part for argument in entry.args for part in argument.split("=", 1)]
    settings = [
        *entry.env.items(),
        *entry.headers.items(),
        ("clientSecret", entry.oauth.client_secret if entry.oauth else ""),
        *parse_qsl(urlsplit(entry.url).query),
        *((option.lstrip("-"), value) for option, value in pairwise(arguments) if option.startswith("-")),
    ]
    names_by_value = {value: name for name, value in variables.items()}
    setting_secrets = find_credentials(settings, is_connection_config=True)
    return find_credentials(variables.items(), is_connection_config=True) | {
        value: names_by_value.get(value, name)
        for value, name in (find_url_passwords("mcp.json", entry.url, *entry.args) | setting_secrets).items()
        if value in names_by_value or len(value) >= MIN_SECRET_LENGTH
    }


def _validate_model[Model: BaseModel](
    model: type[Model], value: object, json_path: str = "", context: object = None
) -> Model:
    try:
        return model.model_validate(value, context=context)
    except ValidationError as error:
        raise McpConfigError(_format_validation_error(error, model, json_path)) from None


def _format_validation_error(error: ValidationError, model: type[BaseModel], json_path: str) -> str:
    """Describe one error by its JSON path and cause. An unknown field is first, since it may cause others."""
    details = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
    if details["type"] == "extra_forbidden":
        if details["loc"][0] == "oauth" and len(details["loc"]) > 1:
            model, json_path = OAuthEntry, f"{json_path}.oauth"
        name = str(details["loc"][-1])
        known_names = sorted(info.alias or field_name for field_name, info in model.model_fields.items())
        hint = format_suggestion(name, known_names) or f" It takes {', '.join(known_names)}."
        return f"{json_path or 'the top level'} has an unknown field {name!r}.{hint}"

    for key in details["loc"]:
        json_path += f"[{key}]" if isinstance(key, int) else f".{key}"
    subject = json_path.removeprefix(".") or "the top level"
    if details["type"] == "value_error":
        return f"{subject} {details['ctx']['error']}"
    message = MESSAGES_BY_ERROR_TYPE.get(details["type"], f"is invalid: {details['msg']}")
    return f"{subject} {message}."


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    json_object: dict[str, Any] = {}
    for key, value in pairs:
        if key in json_object:
            raise McpConfigError(f"{key!r} appears twice in one object.")
        json_object[key] = value
    return json_object
