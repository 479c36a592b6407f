"""Formatting that the reporting commands share."""

import json
import time
from dataclasses import asdict
from typing import Any

from agents.core.entities import InputRequest
from agents.core.redaction import redact_strings
from agents.core.steps import Step

_MAX_SUBJECT_LENGTH = 500


def print_text(text: str) -> None:
    """`text` contains model output, and a terminal would interpret its escape sequences."""
    print("".join(char if char.isprintable() or char in "\n\t" else "\ufffd" for char in text))


def format_json(value: object) -> str:
    """On one line, in ASCII. NaN and the infinities, which JSON lacks, become strings."""
    return json.dumps(json.loads(json.dumps(value), parse_constant=str))


def format_timestamp(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%SZ", time.gmtime(timestamp))


def format_iso_timestamp(timestamp: float | None) -> str | None:
    return None if timestamp is None else format_timestamp(timestamp).replace(" ", "T")


def format_decision(request: InputRequest) -> str:
    if request.args:
        subject = f"{request.tool_name} {json.dumps(redact_strings(request.final_args))}"
    else:
        subject = " ".join(redact_strings(request.text or request.tool_name).split())
    decided_by = f" by {request.decided_by}" if request.decided_by else ""
    decided_at = f" at {format_timestamp(request.decided_at)}" if request.decided_at else ""
    return f"{request.status}{decided_by}{decided_at}: {subject[:_MAX_SUBJECT_LENGTH]}"


def serialize_request(request: InputRequest) -> dict[str, Any]:
    return {
        "id": request.id,
        "kind": request.kind,
        "conversation_id": request.conversation_id,
        "task_id": None if request.thread_id == request.conversation_id else request.thread_id,
        "requester_id": request.requester_id,
        "created_at": format_iso_timestamp(request.created_at),
        "tool_name": request.tool_name,
        "text": redact_strings(request.text),
        "arguments": redact_strings(request.args),
        "edited_arguments": redact_strings(request.edited_args),
        "approvers": request.approvers,
        "status": request.status,
        "decided_by": request.decided_by,
        "decided_at": format_iso_timestamp(request.decided_at),
        "reply": redact_strings(request.reply),
        "is_auto_approved": request.is_auto_approved,
        "call_started": request.call_started,
    }


def serialize_step(step: Step) -> dict[str, Any]:
    fields = asdict(step) | {"started_at": format_iso_timestamp(step.started_at)}
    del fields["private_user_id"]
    return fields
