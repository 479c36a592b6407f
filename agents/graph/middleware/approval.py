"""Decides whether a tool call runs: it may need a person's approval, or have been started before.

Stored decisions take precedence over the rules, so neither a resume nor a changed rule approves a call.
"""

import asyncio
import inspect
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.errors import GraphBubbleUp

from agents.core.approvers import parse_approver_ids
from agents.core.entities import InputRequest, InputRequestSpec
from agents.graph.agent_definition import ApprovalRules
from agents.graph.middleware.at_most_once import AtMostOnceGuard
from agents.graph.middleware.tool_results import map_result_text
from agents.graph.middleware.types import RunMiddleware, ToolHandler
from agents.graph.schedule_rules import is_schedule_change, list_schedule_approvers
from agents.graph.tool_arguments import resolve_arguments
from agents.graph.trust_rules import fetch_disclosure_scope, find_approval_reason
from agents.runtime.context import get_run, get_tool_call_key
from agents.runtime.interrupts import DEFAULT_DECISIONS, UNKNOWN_OUTCOME, describe_unapproved_call, pause_run
from agents.runtime.messages import build_error_result, mark_reply_source
from agents.services.input_requests import (
    consume_approval,
    find_request_by_key,
    list_interrupt_approvals,
    release_approval,
)
from agents.tools.approval_preview import find_preview_builder


class ApprovalMiddleware(RunMiddleware):
    def __init__(
        self,
        rules: ApprovalRules,
        requires_approval_by_default: Callable[[BaseTool], bool],
        guard: AtMostOnceGuard,
        remote_agent_names: Collection[str] = (),
    ) -> None:
        self._rules = rules
        self._requires_approval_by_default = requires_approval_by_default
        self._guard = guard
        self._remote_agent_names = remote_agent_names

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> Any:
        if stored_approval := await find_stored_approval(request):
            spec = await self._find_deciding_request(request, stored_approval)
            return await _run_if_approved(request, handler, spec, is_edited=spec is not stored_approval)
        may_repeat = False
        if graph_approval := await _take_graph_approval(request):
            if graph_approval.status != "approved":
                return _refuse_call(request, graph_approval)
            request = _replace_arguments(request, graph_approval.final_args)
            may_repeat = graph_approval.call_started  # `LocalGraphExecutor` asks before it repeats a call
        if not may_repeat and self._guard.has_unknown_outcome(request):
            return build_error_result(request.tool_call, UNKNOWN_OUTCOME)
        if required_approval := await self._build_required_approval(
            request, has_graph_approval=bool(graph_approval)
        ):
            return await _run_if_approved(request, handler, required_approval)
        return await self._guard.run_call(request, handler)

    async def _build_required_approval(
        self, request: ToolCallRequest, *, has_graph_approval: bool = False
    ) -> InputRequestSpec | None:
        """Return None if the rules let the call run without approval."""
        if (tool := request.tool) is None:
            return None
        rule = self._rules.get(request.tool_call["name"])
        if build_preview := find_preview_builder(tool):
            preview = await build_preview(get_run(request.runtime), request.tool_call["args"])
            options = {
                **(rule if isinstance(rule, Mapping) else {}),
                "allowed_decisions": ["approve", "reject"],
            }
            return await _build_request_spec(_replace_arguments(request, dict(preview)), tool, options)
        if has_graph_approval and rule and not _restricts_approvers(rule):
            rule = None  # it would put the same question to the same people
        # Before the reason, so that a parallel call's read cannot add what the approver is not told of.
        disclosure_scope = await fetch_disclosure_scope(request)
        if rule is None:
            reason = await find_approval_reason(request, self._remote_agent_names)
            rule = {"description": reason} if reason else self._requires_approval_by_default(tool)
            if reason and is_schedule_change(tool):
                rule = {"description": reason, "approvers": list_schedule_approvers(get_run(request.runtime))}
        if not rule:
            return None
        options = {} if rule is True else dict(rule)
        request = _replace_arguments(request, resolve_arguments(tool, request.tool_call["args"]))
        if "when" in options and not options["when"](request):
            return None
        return replace(await _build_request_spec(request, tool, options), disclosure_scope=disclosure_scope)

    async def _find_deciding_request(
        self, request: ToolCallRequest, approval: InputRequest
    ) -> InputRequestSpec:
        """Return `approval`, or a further request if its editor may not approve the edited call."""
        if approval.status != "approved" or approval.edited_args is None:
            return approval
        run, key = get_run(request.runtime), f"{approval.idempotency_key}:edited:{approval.decided_at}"
        if further_approval := await run.database.read(find_request_by_key, run.thread, key):
            return await self._find_deciding_request(request, further_approval)
        rule = self._rules.get(approval.tool_name)
        has_approver_function = isinstance(rule, Mapping) and callable(rule.get("approvers"))
        if approval.allow_self_approval and not has_approver_function:
            return approval
        spec = await self._build_required_approval(_replace_arguments(request, approval.edited_args))
        if spec is None:
            return approval
        is_approver = spec.approvers == approval.approvers or approval.decided_by in spec.approvers
        return approval if is_approver and spec.allow_self_approval else replace(spec, idempotency_key=key)


async def find_stored_approval(request: ToolCallRequest) -> InputRequest | None:
    """Return the approval request that an earlier run stored for this call."""
    run = get_run(request.runtime)
    if not run.is_resuming:
        return None
    stored = await run.database.read(find_request_by_key, run.thread, get_tool_call_key(request.runtime))
    return stored if stored and stored.kind == "approval" else None


async def _take_graph_approval(request: ToolCallRequest) -> InputRequest | None:
    """Return the request that the graph's own interrupt made for this call, whose gate may now be gone."""
    run, call = get_run(request.runtime), request.tool_call
    if not run.is_resuming:
        return None
    approvals = await run.database.read(list_interrupt_approvals, run.thread, call["name"], call["args"])
    # Such a request has no call id. Among identical calls, each approval permits one.
    for approval in approvals:
        if approval.status == "approved" and approval.id not in run.applied_approval_ids:
            run.applied_approval_ids.add(approval.id)
            return approval
    return next((approval for approval in approvals if approval.status != "approved"), None)


async def _run_if_approved(
    request: ToolCallRequest, handler: ToolHandler, spec: InputRequestSpec, *, is_edited: bool = False
) -> Any:
    run = get_run(request.runtime)
    approval = await run.write(consume_approval, spec)
    if approval.status != "approved":
        return _refuse_call(request, approval)
    try:
        result = await handler(_replace_arguments(request, approval.final_args))
    except GraphBubbleUp:
        await run.write(release_approval, approval)
        raise
    if approval.edited_args is None and not is_edited:
        return result
    prefix = f"A person changed the arguments to {json.dumps(approval.final_args)} before this ran.\n"
    return map_result_text(result, lambda text: prefix + text)


def _restricts_approvers(rule: bool | Mapping[str, Any]) -> bool:
    return isinstance(rule, Mapping) and ("approvers" in rule or not rule.get("allow_self_approval", True))


def _refuse_call(request: ToolCallRequest, approval: InputRequest) -> Any:
    """Pause the run while `approval` is open. Otherwise return the result that says why nothing ran."""
    if approval.status == "open":
        pause_run()
    result = build_error_result(request.tool_call, describe_unapproved_call(approval))
    return mark_reply_source(result, approval)


def _replace_arguments(request: ToolCallRequest, args: dict[str, Any]) -> ToolCallRequest:
    return request.override(tool_call={**request.tool_call, "args": args})


async def _resolve_approvers(request: ToolCallRequest, approvers: Any) -> list[str]:
    if callable(approvers):
        approvers = await asyncio.to_thread(approvers, request)  # it may query an on-call rota
    return parse_approver_ids(await approvers if inspect.isawaitable(approvers) else approvers)


async def _build_request_spec(
    request: ToolCallRequest, tool: BaseTool, options: Mapping[str, Any]
) -> InputRequestSpec:
    description = options.get("description", "")
    if callable(description):
        description = description(request.tool_call, request.state, request.runtime)
    return InputRequestSpec(
        kind="approval",
        idempotency_key=get_tool_call_key(request.runtime),
        tool_name=tool.name,
        args=request.tool_call["args"],
        text=description,
        args_schema=options.get("args_schema") or convert_to_openai_tool(tool)["function"].get("parameters"),
        allowed_decisions=list(options.get("allowed_decisions", DEFAULT_DECISIONS)),
        approvers=await _resolve_approvers(request, options["approvers"]) if "approvers" in options else [],
        allow_self_approval=options.get("allow_self_approval", True),
    )
