"""Finds tools by keyword, for an agent that has too many to carry their schemas."""

import json
import math
import re
from collections.abc import Sequence

from langchain_core.tools import BaseTool

MAX_MATCH_COUNT = 5
_NAME_WEIGHT = 3  # relative to the description


def find_tools(tools: Sequence[BaseTool], query: str) -> list[BaseTool]:
    """Return the tools that `query` names, or else the best matches. A rare word counts for more."""
    query_names = set(re.findall(r"[\w-]+", query))
    if named_tools := [tool for tool in tools if tool.name in query_names]:
        return named_tools
    words_by_name = {tool.name: (_split_words(tool.name), _split_words(tool.description)) for tool in tools}
    scores = dict.fromkeys(words_by_name, 0.0)
    for word in sorted(_split_words(query)):
        weights = {
            name: _NAME_WEIGHT if word in name_words else 1
            for name, (name_words, description_words) in words_by_name.items()
            if word in name_words or word in description_words
        }
        for name, weight in weights.items():
            scores[name] += weight * math.log(1 + len(tools) / len(weights))
    matches = [tool for tool in tools if scores[tool.name]]
    return sorted(matches, key=lambda tool: (-scores[tool.name], len(tool.name)))[:MAX_MATCH_COUNT]


def format_tool(tool: BaseTool) -> str:
    definition = {"name": tool.name, "description": tool.description, "arguments": tool.args_schema}
    return json.dumps(definition, ensure_ascii=False)


def _split_words(text: str) -> set[str]:
    """Split snake_case and camelCase too, and ignore case and a plural's `s`."""
    spaced_text = re.sub("(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", spaced_text)}
