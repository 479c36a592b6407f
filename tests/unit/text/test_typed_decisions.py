import re
import tomllib
import unicodedata
from importlib.resources import files

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.ingest.decision_words import has_false_friend
from bot.ingest.typed_decisions import TypedDecision, parse_typed_decision

LANGUAGES = tomllib.loads(files("bot.ingest").joinpath("decision_words.toml").read_text("utf-8"))


def list_phrases(*categories):
    return [
        phrase
        for language in LANGUAGES.values()
        for category in categories
        for phrase in language.get(category, ())
    ]


def is_approval(text):
    decision = parse_typed_decision(text)
    return decision is not None and decision.is_approval


@pytest.mark.parametrize(
    ("keyword", "texts"),
    [
        (
            "approve",
            ["approve", " APPROVE\n", "*Approve!*", "`approve`", "```approve```", "approved.", ": approve"],
        ),
        ("approve", ["“approve”", "_*approve*_", "\u00a0approve\u200b", "ａｐｐｒｏｖｅ！"]),
        ("yes", ["Yes", "yes!!", ", yes."]),
        ("reject", ["reject", "Rejected", "reject:", "*reject:*"]),
        ("no", ["no", "NO."]),
        ("stop", ["stop", "Cancel!", "`STOP`"]),
        ("yes", ["yes please", "ok", "LGTM", "OK, go ahead!", "yes, approve", "Looks good to me, thanks"]),
        ("yes", [":+1:", ":+1::skin-tone-4:", "👍🏽", "ok👍", "✔️", "+1", "yeah :+1:", ":white_check_mark:"]),
        (
            "yes",
            ["Ja, bitte", "¡Sí!", "si\u0301", "D’accord", "va bene", "Sim, pode", "はい、お願いします。"],
        ),
        ("yes", ["yeah, go ahead", "Yeah do it", "yea", "good to go!"]),
        ("stop_phrase", ["no stop", "Can you please stop?"]),
        ("yes", ["네", "好的，谢谢", "沒問題"]),
        ("no", ["no thanks", "No, thanks", "nope :-1:", "no no", "please don’t", "not ok", ":x:", "👎"]),
        ("no", ["Nein danke", "claro que no", "non merci", "Não", "いいえ", "아니요", "不可以", "no..."]),
        ("stop_phrase", ["please stop", "Stop it!", "stop stop stop", "cancel that", "no, stop", "ok, stop"]),
        (
            "stop_phrase",
            [":octagonal_sign:", "bitte abbrechen", "Arrête !", "やめてください", "그만", "请停止"],
        ),
    ],
)
def test_keyword_is_parsed_despite_case_punctuation_and_styles(keyword, texts):
    assert [parse_typed_decision(text) for text in texts] == [TypedDecision(keyword)] * len(texts)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("reject: Use *staging*, not prod!", "Use *staging*, not prod!"),
        ("Reject : a &lt; b &amp;&amp; c: why?\nSecond line", "a < b && c: why?\nSecond line"),
        ("*reject:* too risky", "too risky"),
        ("*reject*: use `x`", "use `x`"),
        ("`reject: too risky`", "too risky"),
        ("reject: see <https://example.com>", "see https://example.com"),
        ("reject：太危险", "太危险"),
        ("reject: 2 is too many", "2 is too many"),
        ("reject: 500", "500"),
        ("reject because it is Friday", "because it is Friday"),
        ("Rejected, too risky", "too risky"),
        ("reject - wrong host", "wrong host"),
    ],
)
def test_rejection_reason_is_preserved(text, reason):
    assert parse_typed_decision(text) == TypedDecision("reject", reason)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("no, use staging", "use staging"),
        ("No. Do it on staging", "Do it on staging"),
        ("no thanks, use staging", "use staging"),
        ("*nope*\r\nwrong host", "wrong host"),
        ("no :-1: - wrong host", "wrong host"),
        (":-1:, wrong host", "wrong host"),
        ("no, don't stop the database", "don't stop the database"),
        ("Nein weil heute Freitag ist", "weil heute Freitag ist"),
        ("不行，用测试环境", "用测试环境"),
    ],
)
def test_text_after_a_no_phrase_is_its_reason(text, reason):
    assert parse_typed_decision(text) == TypedDecision("no", reason)


def test_request_number_is_parsed():
    assert (
        parse_typed_decision("approve 2")
        == parse_typed_decision("*Approve #2.*")
        == parse_typed_decision("approve (2)")
        == TypedDecision("approve", request_number=2)
    )
    assert parse_typed_decision("reject #2: not now") == TypedDecision("reject", "not now", 2)


@pytest.mark.parametrize(
    "text",
    [
        *(
            "",
            "!",
            "approve?",
            "approve？",
            "~approve~",
            "&gt; approve",
            "yes but wait",
            "no idea",
            "don't approve",
        ),
        *("disapprove", "approve: only staging", "approve 1, 2", "approve 1.5", "approve :-1:", "approve ❌"),
        *(
            "yes 2",
            "no 2",
            "stop 2",
            "stop the server",
            "yes\nno",
            "reject?: why",
            "~reject: why~",
            "<@U1> yes",
        ),
        *("ok?", "ok?!", "¿sí?", "好吗", "네?", "ok...", "yes…", "!ok", "what is this for?", "thanks", "-1"),
        *("yes, but use staging", "ok if staging", "not sure", "don't stop", "don't reject", "no pare"),
        *("no problem", "no worries", "no, go ahead", "no, it's fine", "no-op", "No. 2", "no :eyes:"),
        *(
            "ja ja",
            "jaja",
            "yeah yeah",
            "yeah right",
            "si ok",
            "y",
            "no staging",
            "non so",
            "いいです",
            "好不好",
        ),
        *("yes, cancel it", "reject the invoice", ":thinking_face:", "ok :thinking_face:", "ok " * 13),
        pytest.param("no" + " " * 40_000 + "x" * 40_000, id="oversized text"),
        pytest.param("approve " + "9" * 5000, id="oversized number"),
    ],
)
def test_other_text_is_not_a_decision(text):
    assert parse_typed_decision(text) is None


@pytest.mark.parametrize(
    ("categories", "keywords"),
    [
        (("yes", "lone_yes"), {"yes", "approve"}),
        (("no",), {"no", "reject"}),
        (("stop",), {"stop_phrase", "stop"}),
        (("courtesy", "because", "reassurance"), {None}),
    ],
)
def test_each_listed_phrase_has_one_meaning_across_all_languages(categories, keywords):
    for phrase in list_phrases(*categories):
        for text in (phrase, f" *{phrase.upper()}!* "):
            decision = parse_typed_decision(text)
            assert (decision and decision.keyword) in keywords, text
        assert parse_typed_decision(f"{phrase}?") is None, phrase


def test_false_friend_depends_on_the_users_locale():
    locales = ["es-LA", "pt-BR", "de-DE", "en-US", ""]
    assert [locale for locale in locales if has_false_friend("Ja!", locale)] == ["es-LA", "pt-BR"]
    assert not has_false_friend("sí", "es-ES")


def strip_punctuation(text):
    """Remove case, spacing, emoji modifiers and the punctuation that carries no meaning."""
    text = re.sub(":skin-tone-[2-6]:", "", unicodedata.normalize("NFKC", text).casefold())
    ignored = "*_`.,;:!¡。、'\"‘’“”«»()[]-–—•\u200b\u2060\ufeff\ufe0f🏻🏼🏽🏾🏿"
    return "".join(character for character in text if not character.isspace() and character not in ignored)


def build_alternation(*categories):
    return "|".join(re.escape(strip_punctuation(phrase)) for phrase in list_phrases(*categories))


YES, COURTESY = build_alternation("yes", "lone_yes"), build_alternation("courtesy")
# Independent of the parser: it has no tokens, and matches the whole text with one expression.
LISTED_FORM = re.compile(rf"({COURTESY})*({YES})({YES}|{COURTESY})*|approved?#*[0-9]+")
NEGATIONS_AND_CONDITIONS = [
    *("not", "never", "but", "if", "unless", "only", "maybe", "later", "nicht", "aber", "pas", "mais"),
    *("nunca", "pero", "ない", "か", "안", "吗", "别", "?", "？", "¿", "~", "&gt;", "<@U1>", ":eyes:", "🤔"),
]
yes_phrases = st.sampled_from(list_phrases("yes", "lone_yes", "courtesy"))
other_phrases = st.sampled_from([*list_phrases("no", "stop", "because"), *NEGATIONS_AND_CONDITIONS])
separators = st.sampled_from([" ", " ", ", ", ". ", "! ", "\n", ": ", " - ", "*", "", "、"])
deterministic = settings(derandomize=True, database=None, deadline=None, max_examples=500)


@deterministic
@given(
    st.lists(
        st.tuples(st.one_of(yes_phrases, yes_phrases.map(str.upper), other_phrases, st.text()), separators),
        min_size=1,
        max_size=4,
    )
)
def test_no_text_other_than_a_listed_form_approves(parts):
    text = "".join(phrase + separator for phrase, separator in parts)
    assert not is_approval(text) or LISTED_FORM.fullmatch(strip_punctuation(text))


def test_no_negation_condition_or_question_approves_next_to_a_yes_phrase():
    for phrase in list_phrases("yes", "lone_yes"):
        for other in [*NEGATIONS_AND_CONDITIONS, "no", "don't", "non", "não", "不", ":-1:", "stop"]:
            assert not is_approval(f"{other} {phrase}"), (other, phrase)
            assert not is_approval(f"{phrase}, {other}"), (other, phrase)
