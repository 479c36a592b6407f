"""Which spellings of a URL count as the one that a person or a page gave."""

import pytest

from agents.core.urls import find_urls, is_echo, normalize_url
from bot.text import extract_plain_text


def is_found(url, text, *span):
    return normalize_url(url) in set(map(normalize_url, find_urls(text, *span)))


@pytest.mark.parametrize(
    ("slack_text", "url"),
    [
        ("<https://a.example/p?x=1&amp;y=2>", "https://a.example/p?x=1&y=2"),
        ("see <https://a.example/p|the page>.", "https://a.example/p"),
        ("<http://a.example/p|a.example/p>", "https://a.example/p"),
        ("read a.example, please", "https://a.example/"),
        ("<https://a.example/wiki/Ada_(language)|Ada>", "https://a.example/wiki/Ada_(language)"),
        ("read a.example.", "https://a.example/"),
        ("请看<https://a.example/p>谢谢", "https://a.example/p"),
        ("`https://a.example/p`", "https://a.example/p"),
        ("*<https://a.example/p>*?", "https://a.example/p"),
        ("\u201chttps://a.example/p\u201d", "https://a.example/p"),
        ("<https://a.example/Acme_Inc.>", "https://a.example/Acme_Inc."),
        ("HTTPS://A.Example:443/p/#part", " https://a.example/p#other\n"),
        ("<https://a.example/caf%C3%A9>", "https://a.example/café"),
        ("[a](https://a.example/1),[b](https://a.example/2)", "https://a.example/2"),
        ("https://a.example/?ids[]=1", "https://a.example/?ids[]=1"),
        ("http://[2001:db8::1]:8080/p", "http://[2001:db8::1]:8080/p"),
    ],
)
def test_url_is_recognized_as_people_and_slack_write_it(slack_text, url):
    assert normalize_url(url)
    assert is_found(url, extract_plain_text({"text": slack_text}, {}))


@pytest.mark.parametrize(
    "url",
    [
        "https://a.example/page?x=1&d=185000",
        "https://a.example/page/185000?x=1",
        "https://a.example/PaGe?x=1",
        "https://a.example/pa",
        "https://185000.a.example/page?x=1",
        "https://185000@a.example/page?x=1",
        "https://:185000@a.example/page?x=1",
        "https://a.example:18500/page?x=1",
    ],
)
def test_url_that_carries_other_data_is_a_different_url(url):
    assert not is_found(url, "https://a.example/page?x=1")


@pytest.mark.parametrize("url", ["a.example", "ftp://a.example", "https://", "https://[", "http://a:port/"])
def test_invalid_url_has_no_normal_form(url):
    assert normalize_url(url) is None


def test_span_selects_whole_urls():
    text = "https://a.example/1 https://a.example/2 https://a.example/3"
    assert find_urls(text, 25, 30) == ["https://a.example/2"]


@pytest.mark.parametrize(
    ("url", "model_text", "expected"),
    [
        ("https://a.example/?d=185000", "https://a.example/?d=185000", True),
        ("https://a.example/ann", "open a.example/ann now", True),
        ("https://a.example/find?q=Ann+185000", "ann 185000", True),
        (
            "https://a.example/leak?d=1",
            "https://a.example/echo?u=https%3A%2F%2Fa.example%2Fleak%3Fd%3D1",
            True,
        ),
        ("https://docs.example/asyncio.html", "asyncio", False),
    ],
)
def test_echo_of_model_text_is_detected(url, model_text, expected):
    assert is_echo(url, model_text) is expected
