"""The fields of `mcp.json`. Any value may be a secret, so no error message includes one."""

import json
import os
import re
from collections.abc import Collection
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from agents.core.addresses import is_loopback_url
from agents.core.oauth_entities import OAuthConfig
from agents.core.suggestions import find_closest_name

type TransportType = Literal["stdio", "http", "sse"]

FIELDS_BY_TRANSPORT = {
    "stdio": {"command", "args", "env", "cwd"},
    "http": {"url", "headers", "oauth"},
    "sse": {"url", "headers", "oauth"},
}
VARIABLE_PATTERN = re.compile(
    r"\$\{(?:(?:env:)?(?P<name>[A-Za-z_]\w*)(?::-(?P<default>(?:(?!\$\{)[^}])*))?\})?"
)
PATH_VARIABLES = ("workspaceFolder", "userHome")  # of VS Code and Cursor


def _expand_variables(value: object, info: ValidationInfo) -> str:
    """Expand `${NAME}` and `${NAME:-default}`, and add each variable used to the dict `info.context`."""
    if isinstance(value, int | float):  # an unquoted port number or boolean
        return json.dumps(value)
    if not isinstance(value, str):
        raise ValueError("must be a string.")

    def resolve_variable(match: re.Match[str]) -> str:
        assert isinstance(info.context, dict)
        name = match["name"]
        if not name:
            raise ValueError("has a variable that is not written as ${NAME} or ${NAME:-default}.")
        if name in PATH_VARIABLES:
            return str(info.context[name])
        if environment_value := os.environ.get(name, "").strip():
            info.context[name] = environment_value
            return environment_value
        if match["default"] is None:
            suggestion = format_suggestion(name, os.environ.keys() - {name}, cutoff=0.8)
            raise ValueError(f"needs {name}, which is not set in the environment or .env.{suggestion}")
        return match["default"]

    return VARIABLE_PATTERN.sub(resolve_variable, value)


def _validate_header_value(value: str) -> str:
    value = value.strip()
    if not (value.isascii() and value.isprintable()):
        raise ValueError("must be one line of ASCII.")
    return value


type ExpandedString = Annotated[str, BeforeValidator(_expand_variables)]
type HeaderValue = Annotated[ExpandedString, AfterValidator(_validate_header_value)]


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, hide_input_in_errors=True)


class ConfigFile(_StrictModel):
    # Each entry is validated separately: a disabled one is skipped, and each has its own substituted values.
    servers: dict[str, Any] = Field(alias="mcpServers")
    schema_url: Any = Field(default=None, alias="$schema")


class OAuthEntry(_StrictModel):
    mode: Literal["user", "shared"] = "user"
    client_id: ExpandedString = Field(default="", alias="clientId")
    client_secret: ExpandedString = Field(default="", alias="clientSecret")
    scopes: list[ExpandedString] | None = None

    @model_validator(mode="before")
    @classmethod
    def expand_short_form(cls, value: object) -> object:
        return {"mode": value} if isinstance(value, str) else value

    @field_validator("mode", mode="before")
    @classmethod
    def normalize_mode(cls, value: object) -> str:
        if (mode := str(value).strip().lower()) not in ("user", "shared"):
            raise ValueError('must be "user" or "shared".')
        return mode

    @field_validator("scopes", mode="before")
    @classmethod
    def split_scopes(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    def build_config(self) -> OAuthConfig:
        return OAuthConfig(
            mode=self.mode,
            client_id=self.client_id.strip(),
            client_secret=self.client_secret.strip(),
            scope=None if self.scopes is None else " ".join(self.scopes),
        )


class ServerEntry(_StrictModel):
    type: TransportType | None = None
    disabled: bool = False
    description: Any = None
    command: ExpandedString = ""
    args: list[ExpandedString] = []
    env: dict[str, ExpandedString] = {}
    cwd: ExpandedString = ""
    url: ExpandedString = ""
    headers: dict[str, HeaderValue] = {}
    oauth: OAuthEntry | None = None
    include_tools: list[str] | None = Field(default=None, alias="includeTools")
    exclude_tools: list[str] = Field(default=[], alias="excludeTools")

    @property
    def transport_type(self) -> TransportType:
        if self.type:
            return self.type
        if self.command:
            return "stdio"
        return "sse" if urlsplit(self.url).path.endswith("/sse") else "http"

    @field_validator("type", mode="before")
    @classmethod
    def normalize_type(cls, value: object) -> str:
        """Accept other clients' spellings, such as `streamable-http`."""
        name = re.sub("^streamable[-_]?", "", str(value).strip().lower())
        name = "stdio" if name == "local" else name
        if name not in FIELDS_BY_TRANSPORT:
            suggestion = format_suggestion(name, FIELDS_BY_TRANSPORT)
            raise ValueError(f"must be one of {', '.join(FIELDS_BY_TRANSPORT)}.{suggestion}")
        return name

    @field_validator("command")
    @classmethod
    def validate_command(cls, command: str) -> str:
        if not command.strip():
            raise ValueError("is empty.")
        return command.strip()

    @field_validator("url")
    @classmethod
    def validate_url(cls, url: str) -> str:
        url = url.strip()
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:  # its message includes part of the URL
            is_valid = False
        if not is_valid:
            raise ValueError("must be an address that starts with http:// or https://.")
        return url

    @model_validator(mode="after")
    def require_command_or_url(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("needs either a 'command' or a 'url'.")
        return self

    @model_validator(mode="after")
    def validate_oauth(self) -> Self:
        if not (self.oauth and self.url):
            return self
        if self.oauth.client_secret and not self.oauth.client_id:
            raise ValueError("has an oauth.clientSecret, but no oauth.clientId.")
        if "authorization" in map(str.lower, self.headers):
            raise ValueError("has both 'oauth' and an Authorization header. Keep one.")
        if not (self.url.lower().startswith("https://") or is_loopback_url(self.url)):
            raise ValueError("has 'oauth', so its url must start with https://.")
        return self


def format_suggestion(name: str, known_names: Collection[str], cutoff: float = 0.6) -> str:
    """Unlike `suggest_name`, never lists `known_names`, which may be all the environment's variables."""
    closest_name = find_closest_name(name, known_names, cutoff=cutoff)
    return f" Did you mean {closest_name!r}?" if closest_name else ""
