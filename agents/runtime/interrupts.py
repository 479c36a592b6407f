"""Converts LangGraph interrupts to input requests, and decisions to resume values."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NoReturn

from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from agents.core.entities import InputRequest, InputRequestSpec

# The value of an interrupt whose input request is already stored. Checkpoints store this value.
PAUSE_INTERRUPT_VALUE = "sidethread:pause"
DEFAULT_DECISIONS = ("approve", "edit", "reject")
UNKNOWN_OUTCOME = "This call was cut off by a restart, so its outcome is unknown. It was not run again."


def pause_run() -> NoReturn:
    """Interrupt the graph until the input request that the caller has stored is resolved."""
    raise GraphInterrupt([Interrupt(PAUSE_INTERRUPT_VALUE)])


def build_request_specs(interrupts: Iterable[Mapping[str, Any]], epoch: int) -> list[InputRequestSpec]:
    interrupts_by_id = {interrupt["id"]: interrupt for interrupt in interrupts}
    return [
        InputRequestSpec(
            idempotency_key=f"{interrupt_id}:{epoch}:{index}", interrupt_id=interrupt_id, **fields
        )
        for interrupt_id, interrupt in interrupts_by_id.items()
        for index, fields in enumerate(_parse_interrupt(interrupt["value"], interrupt.get("response_schema")))
    ]


def _parse_interrupt(value: Any, response_schema: dict[str, Any] | None) -> Iterator[dict[str, Any]]:
    """Yield the fields of each request. LangChain's approval middleware has two interrupt formats."""
    match value:
        case {"action_requests": [_, *_] as actions}:
            configs = {config["action_name"]: config for config in value.get("review_configs", ())}
            for action in actions:
                yield _build_approval_fields(action, configs.get(action["name"], {})) | {"is_batched": True}
        case {"type": "tool_approval"}:
            yield _build_approval_fields(value, _infer_review_config(response_schema or {}))
        case str():
            yield {"kind": "question", "text": value, "args_schema": response_schema}
        case _:
            text = json.dumps(value, indent=2, ensure_ascii=False, default=str)
            yield {"kind": "question", "text": text, "args_schema": response_schema}


def _infer_review_config(response_schema: Mapping[str, Any]) -> dict[str, Any]:
    """The format with one interrupt for each call lists its decisions only in `response_schema`."""
    definitions = response_schema.get("$defs", {})
    variants = [schema.get("properties", {}) for schema in [response_schema, *definitions.values()]]
    type_names = [properties["type"].get("const") for properties in variants if "type" in properties]
    decisions = [decision for decision in (*DEFAULT_DECISIONS, "respond") if decision in type_names]
    args_schema = definitions.get("EditedAction", {}).get("properties", {}).get("args", {})
    args_schema = definitions.get(args_schema.get("$ref", "").rpartition("/")[2], args_schema)
    return {
        "allowed_decisions": decisions or DEFAULT_DECISIONS,
        "args_schema": {**args_schema, "$defs": definitions} if args_schema else None,
    }


def _build_approval_fields(action: Mapping[str, Any], review_config: Mapping[str, Any]) -> dict[str, Any]:
    description = action.get("description") or ""
    return {
        "kind": "approval",
        "tool_name": action["name"],
        "args": action["args"],
        # The middleware's default description only repeats the tool and its arguments.
        "text": "" if description.startswith("Tool execution requires approval") else description,
        "args_schema": review_config.get("args_schema"),
        "allowed_decisions": list(review_config.get("allowed_decisions", DEFAULT_DECISIONS)),
    }


def build_resume_values(decisions: Sequence[InputRequest]) -> dict[str, Any]:
    """Key the values by interrupt id: a bare value that is sent twice would resume the next interrupt too."""
    values_by_id = {}
    for interrupt_id, group in groupby(decisions, lambda request: request.interrupt_id):
        requests = list(group)
        values = [_build_resume_value(request) for request in requests]
        values_by_id[interrupt_id] = {"decisions": values} if requests[0].is_batched else values[0]
    return values_by_id


def _build_resume_value(request: InputRequest) -> Any:
    if request.kind == "question":
        return request.edited_args["value"] if request.edited_args else request.reply
    if request.status != "approved":
        # If the graph does not allow "reject", "respond" also prevents the call.
        must_respond = "respond" in request.allowed_decisions and "reject" not in request.allowed_decisions
        return {"type": "respond" if must_respond else "reject", "message": describe_unapproved_call(request)}
    if request.edited_args is None:
        return {"type": "approve"}
    return {"type": "edit", "edited_action": {"name": request.tool_name, "args": request.edited_args}}


def describe_unapproved_call(request: InputRequest) -> str:
    """Return the text that tells the model why the call did not run."""
    if request.kind == "unknown":
        reason = UNKNOWN_OUTCOME
    elif request.status == "expired":
        reason = "The request to approve this call expired with no answer, so it did not run."
    else:
        reason = "A person rejected this call, so it did not run."
    return f"{reason} They said: {request.reply}" if request.reply else reason
