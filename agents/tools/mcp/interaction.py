"""Shows the progress and the questions of one request to the person whose run made it."""

import asyncio
import uuid
from contextlib import suppress
from typing import Any, Literal, NamedTuple, Self

from agents.core.entities import InputRequestSpec
from agents.core.redaction import redact_secrets, redact_strings
from agents.db.input_requests import get_request
from agents.runtime.run import current_run
from agents.services.form_withdrawal import withdraw_forms
from agents.services.forms import list_form_fields
from agents.services.input_requests import get_or_create_request
from agents.services.run_lifecycle import StaleEpochError

MAX_QUESTION_LENGTH = 2_500
_POLL_INTERVAL_SECONDS = 0.5
_CONFIRMATION_SCHEMA = {
    "type": "object",
    "properties": {"is_confirmed": {"type": "boolean", "title": "Go ahead?"}},
    "required": ["is_confirmed"],
}


class FormResponse(NamedTuple):
    action: Literal["accept", "decline", "cancel"]
    content: dict[str, Any] | None = None


class RequestInteraction:
    """The request stays in flight during a question. Pausing the run would repeat the call on resume."""

    def __init__(self, server_name: str, tool_name: str) -> None:
        self.run = current_run.get(None)
        self.thread_id = self.run.thread.id if self.run else ""
        self.open_form_count = 0
        self._server_name = server_name
        self._tool_name = tool_name
        self._form_keys: list[str] = []
        self._is_closed = False
        self._write_lock = asyncio.Lock()  # no form may be stored after the withdrawal

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        async with self._write_lock:
            self._is_closed = True
            if self.run and self._form_keys:
                with suppress(StaleEpochError):
                    await self.run.write(withdraw_forms, self._form_keys)

    async def report_progress(self, progress: float, total: float | None, message: str | None) -> None:
        if self.run and self.run.thread.is_task:
            amount = f"{progress / total:.0%}" if total else f"{progress:g}"
            self.run.progress_reporter.report_line(f"{message or self._tool_name} ({amount})")

    async def ask_form(self, message: str, schema: dict[str, Any]) -> FormResponse:
        """Raises `ValidationError` unless `schema` is a flat form, as the specification requires."""
        has_fields = bool(list_form_fields(schema))
        # Redacted here, because the process that posts the form does not know this worker's tokens.
        spec = InputRequestSpec(
            kind="question",
            idempotency_key=uuid.uuid4().hex,
            text=f"{self._server_name} asks: {redact_secrets(message)[:MAX_QUESTION_LENGTH]}",
            tool_name=self._tool_name,
            args_schema=redact_strings(schema) if has_fields else _CONFIRMATION_SCHEMA,
        )
        async with self._write_lock:
            if self._is_closed or self.run is None:
                return FormResponse("cancel")
            self._form_keys.append(spec.idempotency_key)
            request = await self.run.write(get_or_create_request, spec)
        self.open_form_count += 1
        while request.status == "open" and not self._is_closed:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            request = await self.run.database.read(get_request, request.id)
        self.open_form_count -= 1
        if request.status != "answered":
            return FormResponse("decline" if request.status == "rejected" else "cancel")
        if has_fields:
            return FormResponse("accept", request.final_args)
        return FormResponse("accept", {}) if request.final_args["is_confirmed"] else FormResponse("decline")
