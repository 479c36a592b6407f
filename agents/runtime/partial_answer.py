"""Publishes an answer while it is written, once that has taken long enough to be worth showing."""

import time

from agents.core.notifications import PartialAnswer
from agents.core.redaction import redact_secrets
from agents.runtime.inline_reasoning import strip_inline_reasoning
from agents.runtime.run import Run

# An answer that is complete this soon after its first token takes one Slack call, and not three.
FIRST_PUBLISH_DELAY_SECONDS = 0.15
PUBLISH_INTERVAL_SECONDS = 1.0
MAX_PARTIAL_ANSWER_LENGTH = 11_000
_SECRET_CHARACTERS = "".join(map(chr, range(33, 127)))


class PartialAnswerPublisher:
    """Serves one model response."""

    def __init__(self, run: Run, *, starts_in_reasoning: bool) -> None:
        self._run = run
        self._prefix = "<think>" if starts_in_reasoning else ""
        self._parts: list[str] = []
        self._delay_seconds = FIRST_PUBLISH_DELAY_SECONDS
        self._due_at = 0.0
        self._is_full = False

    def append_text(self, text: str) -> None:
        if not text or self._is_full:
            return
        now = time.monotonic()
        self._parts.append(text)
        if len(self._parts) == 1:
            self._due_at = now + self._delay_seconds
        elif now >= self._due_at:
            self._publish_text(strip_inline_reasoning(self._prefix + "".join(self._parts), is_partial=True))
            self._due_at = now + self._delay_seconds

    def _publish_text(self, text: str) -> None:
        self._is_full = len(text) >= MAX_PARTIAL_ANSWER_LENGTH
        # The last word may be the first half of a secret.
        if text := redact_secrets(text[:MAX_PARTIAL_ANSWER_LENGTH]).rstrip(_SECRET_CHARACTERS):
            self._delay_seconds = PUBLISH_INTERVAL_SECONDS
            thread = self._run.thread
            self._run.database.publish_notifications([PartialAnswer(thread.id, thread.epoch, text)])
