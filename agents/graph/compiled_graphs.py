"""Extends the guarantees on tool calls to the `ToolNode`s of a graph that a project compiled itself."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from agents.core.errors import UserFacingError
from agents.core.redaction import redact_secrets, reject_placeholders
from agents.graph.agent_definition import ApprovalRules
from agents.graph.compat import wrap_tool_execution
from agents.graph.middleware.approval import ApprovalMiddleware
from agents.graph.middleware.at_most_once import AtMostOnceGuard
from agents.graph.middleware.denied_tools import build_denial_result
from agents.graph.middleware.provenance import ProvenanceMiddleware
from agents.graph.middleware.tool_results import map_result_text
from agents.graph.middleware.types import ToolHandler
from agents.runtime.messages import build_error_result
from agents.runtime.run import current_run


def guard_tool_nodes(
    graph: Pregel[Any, Any],
    rules: ApprovalRules,
    guard: AtMostOnceGuard,
    is_tool_denied: Callable[[str, str], bool],
) -> None:
    """Make `graph` apply gates and decisions, repeat no call, record what it reads and hide secrets.

    It is modified in place. `is_tool_denied` takes a channel's id and a tool's name.
    """
    gates = {name: rule for name, rule in rules.items() if rule}  # an exemption is for the agent's own tool
    approval, provenance = ApprovalMiddleware(gates, lambda _: False, guard), ProvenanceMiddleware()

    async def guard_call(request: ToolCallRequest, handler: ToolHandler) -> Any:
        if (run := current_run.get(None)) is None:  # the project invokes the graph itself, as in a test
            return await handler(request)
        if is_tool_denied(run.thread.channel_id, request.tool_call["name"]):
            return build_denial_result(request.tool_call)
        try:
            reject_placeholders(request.tool_call["args"])
        except UserFacingError as error:
            return build_error_result(request.tool_call, str(error))
        result = await approval.awrap_tool_call(request, partial(provenance.awrap_tool_call, handler=handler))
        return map_result_text(result, redact_secrets)

    for current_graph in _walk_graphs(graph):
        if current_graph.checkpointer is False:
            current_graph.checkpointer = None  # or a resume would start it again, and repeat every call
        for node in current_graph.nodes.values():
            if isinstance(node.bound, ToolNode):
                wrap_tool_execution(node.bound, guard_call)


def _walk_graphs(graph: Pregel[Any, Any]) -> Iterator[Pregel[Any, Any]]:
    """Unlike `get_subgraphs`, this includes a node that is a graph with `checkpointer=False`."""
    yield graph
    for node in graph.nodes.values():
        candidates: Sequence[object] = [*node.subgraphs] if node.subgraphs else [node.bound]
        for subgraph in candidates:
            if isinstance(subgraph, Pregel):
                yield from _walk_graphs(subgraph)
