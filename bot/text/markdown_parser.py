"""Configures markdown-it: CommonMark with tables, with no text dropped and no quadratic input."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from . import slack_syntax
from .emphasis import EmphasisState, parse_dunder_name
from .escaping import ALLOWED_URL_SCHEMES
from .spans import Span, merge_spans

# Slack indents lists up to 8 levels, of 2 token levels each. Deeper markup is rendered as literal text.
_MAX_NESTING_LEVEL = 18
# The inline parser is quadratic in a paragraph's length. A longer one is rendered as literal text.
_MAX_PARAGRAPH_LENGTH = 20_000
_MAX_URL_LENGTH = 3_000
_ALLOWED_URL = re.compile(rf"(?:{'|'.join(ALLOWED_URL_SCHEMES)})\w", re.IGNORECASE)
_STYLE_BY_TAG = {"strong": "bold", "em": "italic", "s": "strike"}


def _get_line(state: StateBlock, line_index: int) -> str:
    return state.src[state.bMarks[line_index] + state.tShift[line_index] : state.eMarks[line_index]]


def _parse_over_nesting_limit(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse as a paragraph, because markdown-it drops the remaining input at `maxNesting`."""
    return state.level >= _MAX_NESTING_LEVEL and rules_block.paragraph(state, start, end, silent)


def _parse_table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Emit a table's source as one token. The built-in rule drops cells beyond the header's column count."""
    if not rules_block.table(state, start, end, True):
        return False
    if silent:
        return True
    lines = []
    for line_index in range(start, end):
        line = _get_line(state, line_index)
        if line_index > start + 1 and ("|" not in line or state.sCount[line_index] < state.blkIndent):
            break
        lines.append(line)
    state.push("table", "table", 0).content = "\n".join(lines)
    state.line = start + len(lines)
    return True


def _parse_blockquote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """End a blockquote at its last `>` line, because the search for lazy continuation lines is quadratic."""
    if silent:
        return rules_block.blockquote(state, start, end, silent)
    quote_end = start
    while (
        quote_end < end
        and _get_line(state, quote_end).startswith(">")
        and state.sCount[quote_end] >= state.blkIndent
    ):
        quote_end += 1
    return quote_end > start and rules_block.blockquote(state, start, quote_end, silent)


class _MarkdownParser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """A link that fails validation is rendered as literal text."""
        return len(url) <= _MAX_URL_LENGTH and _ALLOWED_URL.match(url) is not None


# Without the `reference` rule, link definitions and footnotes stay visible.
# The `inline` rule is disabled because `parse_inline` runs it.
_parser = _MarkdownParser("commonmark", {"html": False, "maxNesting": _MAX_NESTING_LEVEL + 4}).enable(
    "strikethrough"
)
_parser.block.ruler.disable("reference")
_parser.core.ruler.disable("inline")
_parser.block.ruler.before("code", "nesting_limit", _parse_over_nesting_limit)
_parser.block.ruler.before("code", "table_source", _parse_table, {"alt": ["paragraph"]})
_parser.block.ruler.at("blockquote", _parse_blockquote, {"alt": ["paragraph", "blockquote", "list"]})
_parser.inline.add_terminator_char(".")  # for `www.`
_parser.inline.ruler.after("text", "bare_url", slack_syntax.parse_bare_url)
_parser.inline.ruler.after("bare_url", "emoji_code", slack_syntax.parse_emoji_code)
_parser.inline.ruler.before("emphasis", "dunder_name", parse_dunder_name)
_parser.inline.ruler.before("autolink", "control_sequence", slack_syntax.parse_control_sequence)


def parse_blocks(markdown: str) -> list[Token]:
    """Return the block-level tokens of `markdown`."""
    return _parser.parse(markdown)


def parse_inline(source: str, users: slack_syntax.UsersById, *styles: str) -> list[Span]:
    """Parse the `source` of a paragraph, heading or cell, and add `styles` to every span."""
    if len(source) > _MAX_PARAGRAPH_LENGTH:
        return [Span(source, styles)]
    state = EmphasisState(source, _parser, {"users": users}, [])
    _parser.inline.tokenize(state)
    for pair_delimiters in _parser.inline.ruler2.getRules(""):
        pair_delimiters(state)
    return merge_spans(_convert_to_spans(state.tokens, styles))


def _convert_to_spans(tokens: list[Token], styles: tuple[str, ...]) -> Iterator[Span]:
    depth_by_style = dict.fromkeys(_STYLE_BY_TAG.values(), 0) | dict.fromkeys(styles, 1)
    url, title = "", ""
    for index, token in enumerate(tokens):
        active_styles = tuple(style for style, depth in depth_by_style.items() if depth)
        match token.type:
            case "link_open":
                url, title = str(token.attrs["href"]), str(token.attrs.get("title", ""))
            case "link_close":
                if tokens[index - 1].type == "link_open":
                    yield Span(url, active_styles, url)
                yield Span(title and f" ({title})", active_styles)
                url = ""
            case "span" if url:  # A link's label can contain only text.
                yield Span(token.meta["span"].text, active_styles, url)
            case "span":
                yield token.meta["span"]._replace(styles=active_styles)
            case "image":
                # Not embedded or linked, because a request for the URL could exfiltrate data.
                label_parts = filter(None, ["image:", token.content, str(token.attrs.get("title", ""))])
                yield Span(f"[{' '.join(label_parts)} ", active_styles, url)
                yield Span(str(token.attrs["src"]), ("code",))
                yield Span("]", active_styles)
            case "code_inline":
                yield Span(token.content, (*active_styles, "code"), url)
            case "softbreak" | "hardbreak":
                yield Span("\n", active_styles, url)
            case _ if token.tag in _STYLE_BY_TAG:
                depth_by_style[_STYLE_BY_TAG[token.tag]] += token.nesting
            case _:
                yield Span(token.content, active_styles, url)
