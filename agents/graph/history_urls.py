"""The URL rule of `trust_rules` for a served graph, which has only its history and no database."""

from collections.abc import Sequence

from langchain.agents.middleware import InterruptOnConfig, ToolCallRequest
from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from agents.core.urls import normalize_url
from agents.db.known_urls import UrlOrigin
from agents.graph.trust_rules import UNKNOWN_URL_REASON
from agents.services.provenance import exclude_echoes, select_page_urls
from agents.tools.data_flow import FoundUrls


def build_fetch_page_rule() -> InterruptOnConfig:
    return {
        "allowed_decisions": ["approve", "edit", "reject"],
        "description": UNKNOWN_URL_REASON,
        "when": _has_unknown_url,
    }


def _has_unknown_url(request: ToolCallRequest) -> bool:
    url = normalize_url(str(request.tool_call["args"].get("url")))
    return url is None or url not in _collect_url_origins(request.state["messages"])


def _collect_url_origins(history: Sequence[AnyMessage]) -> dict[str | None, UrlOrigin]:
    """By normalized URL. No message counts, because the server cannot verify that a person wrote it."""
    origins: dict[str | None, UrlOrigin] = {}
    url_by_call_id: dict[str | None, str] = {}
    for message in history:
        if isinstance(message, AIMessage):
            url_by_call_id = {call["id"]: str(call["args"].get("url")) for call in message.tool_calls}
        if not (isinstance(message, ToolMessage) and message.artifact):
            continue
        found = FoundUrls(*message.artifact)  # a checkpoint stores it as a list
        if message.name == "fetch_page":
            page_url = url_by_call_id.get(message.tool_call_id, "")
            urls, origin = select_page_urls(page_url, origins.get(normalize_url(page_url)), found.urls)
        else:
            urls, origin = exclude_echoes(found.urls, found.query), "given"
        for url in urls:
            origins.setdefault(normalize_url(url), origin)
    return origins
