"""Classifies a text that consists only of the phrases in `decision_words.toml`."""

import re
import tomllib
import unicodedata
from collections import Counter
from importlib.resources import files
from itertools import islice
from typing import Literal

type Meaning = Literal["yes", "no", "stop", "reassurance"]
type _Phrase = tuple[str, ...]

_MAX_TOKEN_COUNT = 12
# Question marks, strikethrough and block quotes change the meaning, so they are not ignorable.
IGNORABLE_CHARACTERS = r"""\s*_`.,;:!¡。、'"‘’“”«»()\[\]\-–—•\u200b\u2060\ufeff"""
EMOJI_CODE = r":[a-z0-9_+-]{1,40}+:"
_TOKEN = re.compile(rf"{EMOJI_CODE}|[^\W_]++|[^{IGNORABLE_CHARACTERS}]")
_EMOJI_MODIFIER = re.compile(r":skin-tone-[2-6]:|[\U0001f3fb-\U0001f3ff\ufe0f]")
# "ok..." hesitates, and "!ok" is a programmer's negation.
_DOUBT = re.compile(r"\.\.|。。|(?<!\S)!\w")


def _normalize_text(text: str) -> str:
    return _EMOJI_MODIFIER.sub("", unicodedata.normalize("NFKC", text).casefold())


def _split_tokens(text: str) -> _Phrase:
    """Stop after `_MAX_TOKEN_COUNT + 1` tokens."""
    return tuple(match[0] for match in islice(_TOKEN.finditer(text), _MAX_TOKEN_COUNT + 1))


_LANGUAGES = tomllib.loads(files(__package__).joinpath("decision_words.toml").read_text("utf-8"))
_FALSE_FRIENDS: dict[str, list[str]] = _LANGUAGES.pop("false_friends")
_CATEGORY_BY_PHRASE = {
    _split_tokens(_normalize_text(phrase)): category
    for language in _LANGUAGES.values()
    for category, phrases in language.items()
    for phrase in phrases
}
REASON_CONJUNCTIONS = [phrase for language in _LANGUAGES.values() for phrase in language.get("because", ())]
_NO_EMOJI = {_split_tokens(emoji) for emoji in _LANGUAGES["emoji"]["no"]}
_YES_EMOJI = {_split_tokens(emoji) for emoji in _LANGUAGES["emoji"]["yes"]}


def classify_text(text: str) -> Meaning | None:
    """Return None if `text` has anything but listed phrases, or if they do not agree."""
    text = _normalize_text(text)
    phrases = [phrase for phrase in _split_phrases(text) if _CATEGORY_BY_PHRASE[phrase] != "courtesy"]
    counts = Counter(_CATEGORY_BY_PHRASE[phrase] for phrase in phrases)
    categories = counts.keys()
    if not categories:
        return None
    if categories <= {"yes", "lone_yes"}:
        is_combined = sum(phrase not in _YES_EMOJI for phrase in phrases) > 1
        return None if _DOUBT.search(text) or (counts["lone_yes"] and is_combined) else "yes"
    if categories == {"no"}:
        # In "don't reject", one negates the other.
        return "no" if len(set(phrases) - _NO_EMOJI) <= 1 else None
    if categories == {"stop"}:
        return "stop"
    return "reassurance" if categories <= {"yes", "lone_yes", "reassurance"} else None


def has_false_friend(text: str, locale: str) -> bool:
    """Return whether `text` has a listed word that means something else in `locale`, such as `es-ES`."""
    false_friends = _FALSE_FRIENDS.get(locale.partition("-")[0], ())
    return any(token in false_friends for token in _split_tokens(_normalize_text(text)))


def _split_phrases(text: str) -> list[_Phrase]:
    """Match the longest phrase first. Return an empty list unless the phrases cover all of `text`."""
    tokens = _split_tokens(text)
    if len(tokens) > _MAX_TOKEN_COUNT:
        return []
    phrases = []
    while tokens:
        prefixes = (tokens[:length] for length in range(len(tokens), 0, -1))
        phrase = next((prefix for prefix in prefixes if prefix in _CATEGORY_BY_PHRASE), None)
        if phrase is None:
            return []
        phrases.append(phrase)
        tokens = tokens[len(phrase) :]
    return phrases
