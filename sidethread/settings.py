"""Settings, from the environment or `.env`. docs/settings.md describes each one."""

import os
import re
from dataclasses import fields
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    conint,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from agents.core.addresses import is_loopback_url
from agents.core.errors import ConfigurationError
from agents.core.policy import ModelPrice, RuntimePolicy
from agents.core.redaction import register_environment_secrets, register_secret
from bot.slack.errors import TOKEN_ROTATION_HINT
from sidethread.environment_file import QUOTE_CHARACTERS, load_environment

Role = Literal["run", "slack", "worker"]
_DEFAULT_POLICY = RuntimePolicy()
_DEPLOYMENT_FIELDS = (
    "database_url",
    "redis_url",
    "data_dir",
    "port",
    "public_url",
    "encryption_key",
    "approvers",
    "allowed_users",
    "allowed_channels",
)
MIN_CONTEXT_WINDOW_TOKENS = 1000
MIN_ENCRYPTION_KEY_LENGTH = 32


def _build_id_list_parser(id_pattern: str, description: str) -> BeforeValidator:
    """Parse a list of Slack ids that match `id_pattern`. Errors name the expected form by `description`."""

    def parse_ids(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        tokens = re.findall(rf"[^\s,;{QUOTE_CHARACTERS}\[\]]+", value)
        slack_ids = [re.sub(r"^<?[@#]?|(\|.*)?>$", "", token) for token in tokens]
        for slack_id in slack_ids:
            # `id_pattern` requires a digit; otherwise a name such as "ursula" would match.
            if not re.fullmatch(id_pattern, slack_id.upper()):
                raise ValueError(f"{slack_id!r} is not {description}")
        if not slack_ids:
            raise ValueError(f"it is set but contains no id. Leave it empty, or give {description}")
        return frozenset(slack_id.upper() for slack_id in slack_ids)

    return BeforeValidator(parse_ids)


def _require_prefix(*prefixes: str) -> AfterValidator:
    def validate_prefix(value: str) -> str:
        if not value.startswith(prefixes):
            hint = _HINT_BY_TOKEN_PREFIX.get(value[:5], "")
            raise ValueError(f"it must start with {' or '.join(prefixes)}{hint}")
        if not re.fullmatch(r"[!-~]+", value):
            raise ValueError("it has a space or a character that is not printable ASCII")
        return value

    return AfterValidator(validate_prefix)


def _parse_context_window(value: Any) -> int | None:
    """Parse `128000`, `128,000`, `128_000`, `128k` or `1M`. The suffix `k` means 1,000, not 1,024."""
    if value is None:
        return None
    text = str(value)
    if re.fullmatch(r"\d+|\d{1,3}([,_\s]\d{3})+", text):
        token_count = int(re.sub(r"\D", "", text))
    elif match := re.fullmatch(r"(\d+(?:\.\d+)?)\s?([km])", text.lower()):
        token_count = int(Decimal(match[1]) * {"k": 1000, "m": 1_000_000}[match[2]])
    else:
        raise ValueError(f"{text!r} is not a token count such as 128000, 128,000 or 128k")
    if token_count < MIN_CONTEXT_WINDOW_TOKENS:
        raise ValueError(f"it must be at least {MIN_CONTEXT_WINDOW_TOKENS:,} tokens, not {token_count}")
    return token_count


def _parse_model_price(value: Any) -> Any:
    """Parse an input and an output price, separated by a comma, slash, semicolon or space."""
    if not isinstance(value, str):
        return value
    expected = "Give dollars per million input and output tokens, such as 3,15 or 0.50/1.50"
    prices = re.split(r"\s*[,/;]\s*|\s+", re.sub(r"\$\s*(?=[\d.])|(?<=\d)\$", "", value))
    for price in prices:
        if re.fullmatch(r"-[\d.]+", price):
            raise ValueError(f"the price {price} is negative. {expected}")
        if price and not re.fullmatch(r"\d+(\.\d+)?|\.\d+", price):
            raise ValueError(f"{price!r} is not a number. {expected}")
    # `0,50` and `1,000` could each be one number or two.
    if re.search(r"(?<![\d.])(0,[1-9]\d*$|\d+,0\d)", value) or (len(prices) > 2 and "," in value):
        raise ValueError(
            f"{value!r} is ambiguous: write two prices, and decimals with a point, not a comma. {expected}"
        )
    if len(prices) != 2 or not all(prices):
        raise ValueError(f"{value!r} is not two prices. {expected}")
    return ModelPrice(*map(float, prices))


def _parse_public_url(value: str) -> str:
    match = re.fullmatch(r"(https?://[\w.:\[\]-]+)((?:/[\w.~-]+)*)/*", value.strip(), re.IGNORECASE)
    if not match:
        raise ValueError("it must be an address such as https://bot.example.com, with no query")
    url = match[1].lower() + match[2]
    if not (url.startswith("https://") or is_loopback_url(url)):
        raise ValueError("it must start with https://, which OAuth requires for any host but localhost")
    return url


def _parse_encryption_keys(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    keys = tuple(re.findall(rf"[^\s,;{QUOTE_CHARACTERS}]+", value))
    if any(len(key) < MIN_ENCRYPTION_KEY_LENGTH for key in keys):
        raise ValueError(
            f"each key must have at least {MIN_ENCRYPTION_KEY_LENGTH} characters. "
            "`openssl rand -hex 32` makes one"
        )
    for key in keys:
        register_secret("ENCRYPTION_KEY", key)
    return keys


UserIds = Annotated[
    frozenset[str],
    NoDecode,
    _build_id_list_parser(
        r"[UW](?=.*\d)[A-Z0-9]+", "a member id such as U012AB3CD (in a profile, choose Copy member ID)"
    ),
]
ChannelIds = Annotated[
    frozenset[str],
    NoDecode,
    _build_id_list_parser(
        r"DM|[CGD](?=.*\d)[A-Z0-9]+", "a channel id such as C012AB3CD (at the end of its details), or DM"
    ),
]
_SWAPPED_TOKENS_HINT = ". Are SLACK_BOT_TOKEN and SLACK_APP_TOKEN swapped?"
_HINT_BY_TOKEN_PREFIX = {
    "xoxb-": _SWAPPED_TOKENS_HINT,
    "xapp-": _SWAPPED_TOKENS_HINT,
    "xoxp-": ". This is a user token, which the bot does not use",
    **dict.fromkeys(("xoxe.", "xoxe-"), f". {TOKEN_ROTATION_HINT}"),
}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True, frozen=True, allow_inf_nan=False)
    is_playground: ClassVar[bool] = False

    slack_bot_token: Annotated[str, _require_prefix("xoxb-")] | None = None
    slack_app_token: Annotated[str, _require_prefix("xapp-")] | None = None
    slack_signing_secret: str | None = None
    slack_api_url: Annotated[str, _require_prefix("https://", "http://")] = "https://slack.com/api/"
    model: str | None = None
    fallback_model: str | None = None
    model_price: Annotated[ModelPrice | None, NoDecode, BeforeValidator(_parse_model_price)] = None
    context_window_tokens: Annotated[int | None, BeforeValidator(_parse_context_window)] = None
    model_idle_timeout_seconds: PositiveFloat = _DEFAULT_POLICY.model_idle_timeout_seconds

    database_url: (
        Annotated[str, _require_prefix("postgresql://", "postgres://", "postgresql+psycopg://")] | None
    ) = None
    redis_url: (
        Annotated[str, _require_prefix("redis://", "rediss://", "valkey://", "valkeys://", "unix://")] | None
    ) = None
    data_dir: Path = Path(".sidethread")
    host: str = "0.0.0.0"
    port: conint(ge=1, le=65535) | None = None  # type: ignore[valid-type]
    public_url: Annotated[str, AfterValidator(_parse_public_url)] | None = None
    encryption_key: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_parse_encryption_keys)] = ()
    log_level: Annotated[Literal["DEBUG", "INFO", "WARNING", "ERROR"], BeforeValidator(str.upper)] = "INFO"

    approvers: UserIds = frozenset()
    allowed_users: UserIds = frozenset()
    allowed_channels: ChannelIds = frozenset()
    messages_per_minute: PositiveInt = 60

    request_expiry_seconds: PositiveFloat = _DEFAULT_POLICY.request_expiry_seconds
    max_model_calls: PositiveInt = _DEFAULT_POLICY.max_model_calls
    max_tokens: PositiveInt = _DEFAULT_POLICY.max_tokens
    max_run_seconds: PositiveFloat = _DEFAULT_POLICY.max_run_seconds
    max_step_seconds: PositiveFloat = _DEFAULT_POLICY.max_step_seconds
    max_tasks_per_conversation: PositiveInt = _DEFAULT_POLICY.max_tasks_per_conversation
    max_wakes: PositiveInt = _DEFAULT_POLICY.max_wakes
    max_task_dollars: PositiveFloat | None = None
    max_daily_dollars: PositiveFloat | None = None
    max_schedule_dollars: PositiveFloat = _DEFAULT_POLICY.max_schedule_dollars
    worker_conversations: PositiveInt = _DEFAULT_POLICY.worker_conversations
    worker_tasks: PositiveInt = _DEFAULT_POLICY.worker_tasks
    model_retries: NonNegativeInt = _DEFAULT_POLICY.model_retries
    retention_days: PositiveFloat | None = None
    sweep_seconds: NonNegativeFloat = _DEFAULT_POLICY.sweep_seconds
    lease_seconds: Annotated[float, Field(ge=1, le=3600)] = _DEFAULT_POLICY.lease_seconds
    shutdown_seconds: NonNegativeFloat = _DEFAULT_POLICY.shutdown_seconds

    @classmethod
    def load(cls, project_directory: Path, **overrides: Any) -> Self:
        """Load the settings, and export `.env` to `os.environ`, where providers and tools read their keys."""
        load_environment(project_directory / ".env", cls.model_fields)
        register_environment_secrets(os.environ)
        try:
            return cls(**overrides)
        except ValidationError as error:
            raise ConfigurationError(_format_validation_error(error)) from None

    @classmethod
    def load_for_playground(cls, project_directory: Path) -> Settings:
        """Load the settings, but use defaults for Slack credentials, storage, the port and access lists."""
        slack_fields = [name for name in cls.model_fields if name.startswith("slack_")]
        defaults = {name: cls.model_fields[name].default for name in [*_DEPLOYMENT_FIELDS, *slack_fields]}
        return _PlaygroundSettings.load(project_directory, shutdown_seconds=0, **defaults)

    @property
    def has_slack_credentials(self) -> bool:
        return bool(self.slack_bot_token or self.slack_app_token or self.slack_signing_secret)

    @property
    def policy(self) -> RuntimePolicy:
        return RuntimePolicy(**{field.name: getattr(self, field.name) for field in fields(RuntimePolicy)})

    @property
    def api_url(self) -> str:
        return self.slack_api_url.rstrip("/") + "/"

    @property
    def pubsub_url(self) -> str | None:
        return self.redis_url and re.sub("^valkey", "redis", self.redis_url)

    def validate_for_role(self, role: Role) -> None:
        """Raise `ConfigurationError` if a setting that `role` requires is missing."""
        if role != "run" and not (self.database_url and self.redis_url):
            raise ConfigurationError(
                f"`sidethread {role}` communicates with the other processes through Postgres and Redis. "
                "Set DATABASE_URL and REDIS_URL, or use `sidethread run`, which needs neither."
            )
        if role == "worker":
            return
        if self.public_url and self.port is None and not self.is_playground:
            raise ConfigurationError("PUBLIC_URL is set but PORT is not, so nothing would answer there.")
        if not self.slack_bot_token:
            raise ConfigurationError(
                "SLACK_BOT_TOKEN is not set. Put your Slack app's Bot User OAuth Token (xoxb-...) in .env. "
                "`sidethread init` shows how to get one, and `sidethread playground` needs none."
            )
        if not (self.slack_app_token or self.slack_signing_secret):
            raise ConfigurationError(
                "SLACK_APP_TOKEN is not set. Put an app-level token (xapp-...) with connections:write "
                "in .env or, to receive events over HTTP, set SLACK_SIGNING_SECRET and PORT."
            )
        if not self.slack_app_token and self.port is None:
            raise ConfigurationError(
                "PORT is not set, and Slack needs one to send events to. Or set SLACK_APP_TOKEN."
            )


class _PlaygroundSettings(Settings):
    is_playground: ClassVar[bool] = True


def _format_validation_error(error: ValidationError) -> str:
    """Name the first invalid setting and the reason. Pydantic's own message would include the value."""
    details = error.errors()[0]
    name = str(details["loc"][0]).upper()
    reason = details["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{name} is wrong: {reason.rstrip('.')}.".replace("?.", "?")
