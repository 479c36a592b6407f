"""One entry of `repositories` in `define_deep_agent`."""

import base64
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator
from yarl import URL

from agents.core.redaction import register_secret
from agents.core.suggestions import suggest_name
from agents.services.files import WORKSPACE_PATH

type Provider = Literal["github", "gitlab", "git"]

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


class RepositoryDefinition(BaseModel):
    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, defer_build=True)

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")
    url: str
    token: str = Field("", repr=False, pattern=r"^[!-~]*$")
    setup: str = ""
    channels: tuple[Annotated[str, Field(pattern=r"^[CDG][A-Z0-9]+$")], ...] | None = None
    declared_provider: Provider | None = Field(None, alias="provider")

    @property
    def provider(self) -> Provider:
        if self.declared_provider:
            return self.declared_provider
        host = URL(self.url).host or ""
        if host.startswith("github.") or host.endswith(".ghe.com"):
            return "github"
        return "gitlab" if host.startswith("gitlab.") else "git"

    @property
    def project_path(self) -> str:
        return URL(self.url).path.strip("/").removesuffix(".git")

    @property
    def git_url(self) -> str:
        """GitLab redirects a URL without `.git`, and git is told to follow no redirect."""
        return self.url if self.provider == "git" else f"{self.url.removesuffix('.git')}.git"

    @property
    def workspace_path(self) -> str:
        return f"{WORKSPACE_PATH}/{self.name}"

    @property
    def bearer_token(self) -> str:
        """`token` without any username."""
        return self.token.rpartition(":")[2]

    @property
    def basic_credentials(self) -> str:
        username = "oauth2" if self.provider == "gitlab" else "x-access-token"
        # Other hosts check the username, so their token may be given as `username:token`.
        pair = self.token if ":" in self.token else f"{username}:{self.token}"
        return base64.b64encode(pair.encode()).decode()

    def contains_path(self, path: str) -> bool:
        return PurePosixPath(path).is_relative_to(self.workspace_path)

    def get_relative_path(self, path: str) -> str:
        """Return the empty string for the working copy's root, and for a directory above it."""
        return "/".join(PurePosixPath(path).parts[len(PurePosixPath(self.workspace_path).parts) :])

    def is_usable_in(self, channel_id: str) -> bool:
        return self.channels is None or channel_id in self.channels

    def register_secrets(self) -> None:
        if self.token:
            for value in (self.token, self.bearer_token, self.basic_credentials):
                register_secret(f"{self.name}.token", value)

    @model_validator(mode="before")
    @classmethod
    def _check_field_names(cls, values: Any) -> Any:
        field_names = [field.alias or name for name, field in cls.model_fields.items()]
        for name in values if isinstance(values, Mapping) else ():
            if name not in field_names:
                raise ValueError(f"there is no field {name!r}. {suggest_name(name, field_names)}")
        return values

    @field_validator("url")
    @classmethod
    def _normalize_url(cls, value: str) -> str:
        url = URL(value)
        is_secure = url.scheme == "https" or (url.scheme == "http" and url.host in _LOOPBACK_HOSTS)
        if not (is_secure and url.host and url.path.strip("/")):
            raise ValueError("give the repository's https:// URL. SSH and plain HTTP are not supported.")
        if url.user or url.password:
            raise ValueError("remove the credentials from the URL, and set 'token'.")
        return str(url.with_query(None).with_fragment(None)).rstrip("/")

    @model_validator(mode="after")
    def _check_project_path(self) -> Self:
        is_web_page = {"github": self.project_path.count("/") != 1, "gitlab": "/-/" in self.url}
        if is_web_page.get(self.provider):
            raise ValueError("'url' must end with the repository's owner and name.")
        return self
