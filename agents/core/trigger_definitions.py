"""The validated entries of `triggers` in `define_deep_agent`."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, field_validator, model_validator

from agents.core.cron import normalize_cron, normalize_timezone
from agents.core.errors import UserFacingError
from agents.core.suggestions import suggest_name

MIN_WEBHOOK_SECRET_LENGTH = 16


def _build_id_validator(prefixes: str, noun: str) -> AfterValidator:
    def normalize_id(text: str) -> str:
        if not re.fullmatch(f"[{prefixes}][A-Z0-9]+", slack_id := text.strip()):
            raise ValueError(f"{text!r} is not a {noun} id, such as '{prefixes[0]}012AB3CD'.")
        return slack_id

    return AfterValidator(normalize_id)


def _build_validator(normalize: Callable[[str], str]) -> AfterValidator:
    def validate_text(text: str) -> str:
        try:
            return normalize(text)
        except UserFacingError as error:
            raise ValueError(str(error)) from None

    return AfterValidator(validate_text)


_MemberId = Annotated[str, _build_id_validator("UW", "member")]


class _BaseTrigger(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")
    channel: Annotated[str, _build_id_validator("CGD", "channel")]
    prompt: str = Field(pattern=r"\S")

    @model_validator(mode="before")
    @classmethod
    def _check_field_names(cls, values: Any) -> Any:
        for name in values:
            if name not in cls.model_fields:
                raise ValueError(f"there is no field {name!r}. {suggest_name(str(name), cls.model_fields)}")
        return values


class ScheduleTrigger(_BaseTrigger):
    type: Literal["schedule"]
    owner: _MemberId
    cron: Annotated[str, _build_validator(normalize_cron)]
    timezone: Annotated[str, _build_validator(normalize_timezone)] = "UTC"


class MessageTrigger(_BaseTrigger):
    type: Literal["message"]
    owner: _MemberId
    from_bots: Sequence[Annotated[str, _build_id_validator("BAUW", "bot")]] = ()
    pattern: str | None = None

    @field_validator("pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.PatternError as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}.") from None
        return pattern


class ReactionTrigger(_BaseTrigger):
    """It has no owner, because it acts for the person who reacted."""

    type: Literal["reaction"]
    emoji: str

    @field_validator("emoji")
    @classmethod
    def _normalize_emoji(cls, emoji: str) -> str:
        if not re.fullmatch(r"[\w+'-]+", name := emoji.strip().strip(":").lower()):
            raise ValueError(f"{emoji!r} is not the name of an emoji, such as 'ticket'.")
        return name


class WebhookTrigger(_BaseTrigger):
    type: Literal["webhook"]
    owner: _MemberId
    secret: SecretStr

    @field_validator("secret")
    @classmethod
    def _normalize_secret(cls, secret: SecretStr) -> SecretStr:
        if len(value := secret.get_secret_value().strip()) < MIN_WEBHOOK_SECRET_LENGTH:
            raise ValueError(f"it must have at least {MIN_WEBHOOK_SECRET_LENGTH} characters.")
        return SecretStr(value)


type Trigger = ScheduleTrigger | MessageTrigger | ReactionTrigger | WebhookTrigger

_MODEL_BY_TYPE: dict[str, type[Trigger]] = {
    "schedule": ScheduleTrigger,
    "message": MessageTrigger,
    "reaction": ReactionTrigger,
    "webhook": WebhookTrigger,
}


def parse_trigger(values: object) -> Trigger:
    """Raise `ValueError`, or its subclass `ValidationError`, for a mistake in `values`."""
    if not isinstance(values, Mapping) or "type" not in values:
        raise ValueError(f"it must be a dict with a 'type': {', '.join(_MODEL_BY_TYPE)}.")
    if (model := _MODEL_BY_TYPE.get(type_name := str(values["type"]))) is None:
        raise ValueError(f"there is no type {type_name!r}. {suggest_name(type_name, _MODEL_BY_TYPE)}")
    return model.model_validate(values)
