"""The validated entries of `channels` in `define_deep_agent`."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from agents.core.suggestions import suggest_name

_DIRECT_MESSAGES_KEY = "DM"
_DEFAULT_KEY = "*"


class ChannelDefinition(BaseModel):
    """None restricts nothing."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    instructions: str = ""
    tools: frozenset[str] | None = None  # the names of tools, or of whole MCP servers
    subagents: frozenset[str] | None = None

    @model_validator(mode="before")
    @classmethod
    def _check_field_names(cls, values: Any) -> Any:
        for name in values if isinstance(values, Mapping) else ():
            if name not in cls.model_fields:
                raise ValueError(f"there is no field {name!r}. {suggest_name(str(name), cls.model_fields)}")
        return values


def normalize_channel_key(text: str) -> str:
    key = text.strip().upper()
    # The pattern requires a digit; otherwise a name such as "general" would match.
    if key not in (_DIRECT_MESSAGES_KEY, _DEFAULT_KEY) and not re.fullmatch(r"[CGD](?=.*\d)[A-Z0-9]+", key):
        raise ValueError(f"{text!r} is not a channel id, such as 'C012AB3CD', or 'DM' or '*'.")
    return key


def find_channel_key(keys: Collection[str], channel_id: str) -> str | None:
    """Return the most specific of `keys` that applies to `channel_id`."""
    candidates = [channel_id, *([_DIRECT_MESSAGES_KEY] if channel_id.startswith("D") else []), _DEFAULT_KEY]
    return next((key for key in candidates if key in keys), None)
