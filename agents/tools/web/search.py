"""The `web_search` tool."""

import asyncio
import os
from typing import Any

import aiohttp
from langchain_core.tools import tool
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from agents.core.errors import LimitExceededError, UpstreamError, UserFacingError
from agents.tools.data_flow import FoundUrls, declare_data_flow
from agents.tools.hints import mark_read_only
from agents.tools.web.download import describe_request_error, read_body

MAX_RESULTS = 8
TIMEOUT_SECONDS = 30
MAX_QUERY_LENGTH = 400
MAX_SNIPPET_LENGTH = 500
MAX_URL_LENGTH = 2000
HINTS_BY_PROVIDER_AND_STATUS = {
    ("Tavily", 401): "An operator must check TAVILY_API_KEY.",
    ("Tavily", 429): "There were too many searches. Try again later.",
    ("Tavily", 432): "The plan's limit is used up.",
    ("SearXNG", 403): "An operator must add json to search.formats in its settings.yml.",
    ("SearXNG", 429): "Its limiter turned the search away.",
}


class SearchResult(BaseModel):
    title: str | None = None
    url: str | None = Field(None, validation_alias=AliasChoices("url", "href"))
    snippet: str | None = Field(None, validation_alias=AliasChoices("content", "body"))


class SearchResponse(BaseModel):
    results: list[SearchResult]
    unresponsive_engines: list[Any] = []


@mark_read_only
@declare_data_flow(source="search results", sends_data_out=True)
@tool(parse_docstring=True, response_format="content_and_artifact")
async def web_search(query: str) -> tuple[str, FoundUrls]:
    """Search the web, and get the title, URL and a short snippet of the best results.

    A snippet is only a lead: read the page with fetch_page before you rely on it or cite it. If the results
    miss, try other words. The query goes to an outside service, so keep private details out of it.

    Args:
        query: A few specific words on one topic.
    """
    query = _collapse_whitespace(query)
    if not 0 < len(query) <= MAX_QUERY_LENGTH:
        raise LimitExceededError(f"A query must have between 1 and {MAX_QUERY_LENGTH} characters.")
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            all_results = await _run_search(query)
    except TimeoutError:
        raise UpstreamError(f"The search gave no answer in {TIMEOUT_SECONDS} seconds.") from None
    results = [result for result in all_results if 0 < len(result.url or "") <= MAX_URL_LENGTH][:MAX_RESULTS]
    entries = [
        f"{rank}. {_collapse_whitespace(result.title)[:MAX_SNIPPET_LENGTH]}\n"
        f"{_collapse_whitespace(result.url)}\n{_collapse_whitespace(result.snippet)[:MAX_SNIPPET_LENGTH]}"
        for rank, result in enumerate(results, 1)
    ]
    found_urls = FoundUrls([_collapse_whitespace(result.url) for result in results], query)
    return "\n\n".join(entries) or "No results. Try fewer or other words.", found_urls


async def _run_search(query: str) -> list[SearchResult]:
    if api_key := _get_setting("TAVILY_API_KEY"):
        return await _query_provider(
            "Tavily",
            "POST",
            _get_setting("TAVILY_API_URL") or "https://api.tavily.com",
            headers={"Authorization": f"Bearer {api_key}"},
            json={"query": query, "max_results": MAX_RESULTS},
        )
    if base_url := _get_setting("SEARXNG_URL"):
        return await _query_provider("SearXNG", "GET", base_url, params={"q": query, "format": "json"})
    return await asyncio.to_thread(_query_ddgs, query)


async def _query_provider(
    provider: str, method: str, base_url: str, **request_options: Any
) -> list[SearchResult]:
    """`base_url` is set by the operator and may be private, so the SSRF guard does not apply."""
    url = base_url.rstrip("/").removesuffix("/search") + "/search"
    try:
        async with aiohttp.request(method, url, **request_options) as response:
            if response.status != 200:
                hint = HINTS_BY_PROVIDER_AND_STATUS.get((provider, response.status), "")
                raise UpstreamError(f"{provider} answered HTTP {response.status}. {hint}".strip())
            body = SearchResponse.model_validate_json(await read_body(response))
    except ValidationError:
        raise UpstreamError(
            f"{provider} did not answer with search results. An operator must check its URL."
        ) from None
    except aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError:
        raise UserFacingError(f"The URL set for {provider} must start with http:// or https://.") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise UpstreamError(f"Could not search with {provider}: {describe_request_error(error)}.") from None
    if body.unresponsive_engines and not body.results:
        raise UpstreamError(
            f"{provider} found nothing, and some of its engines did not respond. Try again later."
        )
    return body.results


def _query_ddgs(query: str) -> list[SearchResult]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException

    try:
        return [SearchResult.model_validate(hit) for hit in DDGS().text(query, max_results=MAX_RESULTS)]
    except DDGSException as error:
        if str(error) == "No results found.":
            return []
        raise UpstreamError(
            "The free search engines cannot be reached, or are turning searches away. Try again later. "
            "For steadier search, an operator can set TAVILY_API_KEY or SEARXNG_URL."
        ) from None


def _get_setting(name: str) -> str:
    return os.environ.get(name, "").strip()


def _collapse_whitespace(text: str | None) -> str:
    return " ".join((text or "").split())
