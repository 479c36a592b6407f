"""Tells credentials from ordinary settings, by name and value."""

import os
import re
from collections.abc import Iterable
from urllib.parse import unquote

# These match the end of a name in UPPER_SNAKE_CASE.
_CREDENTIAL_NAME = re.compile(
    r"(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|AUTHORIZATION|COOKIE|(^|_)(PASS|PAT)|_PWD|^KEY"
    r"|(API|ACCESS|ACCOUNT|ADMIN|APP|AUTH|ENCRYPTION|LICENSE|MASTER|PRIVATE|SECRET|SIGNING)_?KEY(_BASE)?)$"
)
_AMBIGUOUS_NAME = re.compile(r"(KEY|AUTH|WEBHOOK|WEBHOOK_URL)$")  # STRIPE_KEY, but also SORT_KEY
_PUBLIC_NAME = re.compile(r"(^|_)(ID|REF|HOST|DIR|PATH|HOME|(PUBLIC|PUBLISHABLE)_KEY)$")

_AUTHORIZATION_SCHEME = re.compile(r"^(basic|bearer|token)\s+", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/@\s:]*:([^@\s]+)@")


def find_credentials(
    settings: Iterable[tuple[str, str]], *, is_connection_config: bool = False
) -> dict[str, str]:
    """Return the name of each credential in `settings`, a list of names and values, by its value.

    With `is_connection_config`, a random value counts as a credential under any name that is not public.
    """
    names_by_value: dict[str, str] = {}
    for name, raw_value in settings:
        value = _AUTHORIZATION_SCHEME.sub("", raw_value.strip())
        if _is_credential(name, value, is_connection_config=is_connection_config):
            names_by_value.setdefault(value, name)
        names_by_value = find_url_passwords(name, value) | names_by_value
    return names_by_value


def find_url_passwords(name: str, *texts: str) -> dict[str, str]:
    """Map each password in a URL of `texts`, encoded and decoded, to `name`."""
    passwords = _URL_PASSWORD.findall(" ".join(texts))
    return dict.fromkeys([*passwords, *map(unquote, passwords)], name)


def _is_credential(name: str, value: str, *, is_connection_config: bool) -> bool:
    name = re.sub(r"\W+|(?<=[a-z])(?=[A-Z])", "_", name).strip("_").upper()
    if _CREDENTIAL_NAME.search(name):
        return bool(value) and not _is_existing_path(value)
    if _PUBLIC_NAME.search(name) or not (is_connection_config or _AMBIGUOUS_NAME.search(name)):
        return False
    return any(map(_is_random_word, re.findall(r"[A-Za-z0-9]+", value))) and not _is_existing_path(value)


def _is_random_word(word: str) -> bool:
    """Ordinary words are short, and have digits only at their end, as in `orders2026`."""
    if re.search(r"\d", word) is None:
        return len(word) >= 24
    return len(word) >= 12 or (len(word) >= 6 and re.search(r"\d[A-Za-z]", word) is not None)


def _is_existing_path(value: str) -> bool:
    """GOOGLE_APPLICATION_CREDENTIALS, for example, names the file that holds the credential."""
    return "/" in value and os.path.exists(value)  # noqa: PTH110
