"""The demo's script for a reminder."""

import re
from typing import Any

from agents.testing import call

_REQUEST = re.compile(r"\bremind me in (\d{1,4}) (second|minute|hour)s?(?: to (.+))?", re.IGNORECASE)
_MINUTES_BY_UNIT = {"second": 1 / 60, "minute": 1, "hour": 60}
_TASK_PREFIX = "Remind me to "


def respond_to_reminder(user_text: str, *, is_firing: bool) -> Any:
    """Return None unless `user_text` asks for a reminder, or is one that is due."""
    if is_firing:
        return f"It is time to {user_text.removeprefix(_TASK_PREFIX)}."
    if (request := _REQUEST.search(user_text)) is None:
        return None
    count, unit, subject = request.groups("look here")
    minutes = int(count) * _MINUTES_BY_UNIT[unit.lower()]
    return call("create_schedule", task=_TASK_PREFIX + subject.rstrip(".!"), in_minutes=minutes)
