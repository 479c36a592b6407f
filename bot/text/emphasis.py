"""Decides which `*`, `_` and `~` are emphasis. CommonMark's rules misread common model output."""

import re
from unicodedata import category

from markdown_it.rules_inline import StateInline
from markdown_it.rules_inline.state_inline import Scanned

_DUNDER_NAME = re.compile(r"__(?:[a-z0-9]++(?:_[a-z0-9]++)*+|[A-Z0-9]++(?:_[A-Z0-9]++)*+)__")
_GLOB_WILDCARD = re.compile(r"(?<=/)(?:\*\.\w|\*\*?/[\w*])|\*\*/\*\.\w")
_PATH_CONTINUATION = re.compile(r"[./][A-Za-z0-9]")
_OPERAND_END = re.compile(r"[A-Za-z0-9)]")


class EmphasisState(StateInline):
    def scanDelims(self, start: int, canSplitWord: bool) -> Scanned:
        """Return whether the delimiter run at `start` can open or close emphasis."""
        can_open, can_close, length = super().scanDelims(start, canSplitWord)
        end = start + length
        previous = self.src[start - 1] if start else " "
        following = self.src[end] if end < self.posMax else " "
        if self.src[start] == "_":  # src/_build, type_.py
            is_inside_path = _PATH_CONTINUATION.match(self.src, end) is not None
            return Scanned(can_open and previous not in "/\\.", can_close and not is_inside_path, length)
        if _GLOB_WILDCARD.match(self.src, start):
            return Scanned(False, False, length)
        # CommonMark requires a space beside punctuation: not so in **Disk:**81%, or in Chinese and Japanese.
        can_open |= not following.isspace() and category(following) != "Pe"
        can_close |= not previous.isspace() and category(previous) != "Ps"
        is_operator = (  # a*b, x**2, x**(1/2)
            self.src[start] == "*"
            and _OPERAND_END.match(previous) is not None
            and (following in "0123456789(-" or (length == 1 and following.isascii()))
        )
        return Scanned(can_open and not is_operator, can_close, length)


def parse_dunder_name(state: StateInline, silent: bool) -> bool:
    """Keep a name such as `__init__` as text."""
    if not (match := _DUNDER_NAME.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.append_pending(match[0])
    state.pos = match.end()
    return True
