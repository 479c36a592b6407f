"""Which values count as credentials, and how they are replaced."""

import pytest

from agents.core.credentials import find_credentials
from agents.core.errors import UserFacingError
from agents.core.redaction import redact_secrets, register_secret, reject_placeholders, replace_secrets


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SORT_KEY", "created_at"),
        ("PARTITION_KEY", "customerAccountId"),
        ("CACHE_KEY", "orders2026-v2"),
        ("S3_KEY", "reports/2026/q1.csv"),
        ("JIRA_PROJECT_KEY", "PLATFORM"),
        ("MONKEY", "capuchin"),
        ("USE_AUTH", "disabled"),
        ("STRIPE_PUBLISHABLE_KEY", "pk_live_51H8a9b2c3d4e5f6"),
        ("GIT_COMMIT", "84538c5f7f1cc17cf40cd0"),
        ("GOOGLE_APPLICATION_CREDENTIALS", __file__),
        ("DATABASE_URL", "postgresql://db.example.com:5432/shop"),
    ],
)
def test_ordinary_setting_is_not_a_credential(name, value):
    assert find_credentials([(name, value)]) == {}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OPENAI_API_KEY", "plain-words"),
        ("github_token", "plain-words"),
        ("PGPASSWORD", "sunshine"),
        ("DB_PASS", "sunshine"),
        ("MYSQL_PWD", "sunshine"),
        ("AWS_SECRET_ACCESS_KEY", "plain/words"),
        ("SECRET_KEY_BASE", "plain-words"),
        ("ENCRYPTION_KEY", "plain-words"),
        ("clientSecret", "plain-words"),
        ("STRIPE_KEY", "rk_live_51H8a9b2c3d4e5f6"),
        ("MAILER_KEY", "0b1e6a52-7c1d-4e55-9d0a-123456789012"),
        ("ALERT_WEBHOOK_URL", "https://hooks.example.com/T01/B02/x7Kp2mQ9vL4n"),
    ],
)
def test_credential_is_found_with_its_name(name, value):
    assert find_credentials([(name, f"{value}\n")]) == {value: name}


def test_only_the_password_of_a_url_is_a_credential():
    credentials = find_credentials([("DATABASE_URL", "postgresql://ann:sun%40shine@db/shop")])
    assert credentials == {"sun%40shine": "DATABASE_URL", "sun@shine": "DATABASE_URL"}


def test_longest_secret_wins_and_placeholders_are_left_whole():
    names_by_secret = {"abc": "SHORT", "abcdef": "LONG", "secret": "WORD"}
    assert replace_secrets("abcdef abc", names_by_secret) == "[secret:LONG] [secret:SHORT]"


def test_placeholder_of_any_registered_name_is_rejected_at_any_depth():
    register_secret("OAuth token (wiki)", "rotated-0a1b2c3d")
    text = redact_secrets("Bearer rotated-0a1b2c3d")
    assert text == "Bearer [secret:OAuth_token__wiki_]"
    with pytest.raises(UserFacingError, match="OAuth_token__wiki_"):
        reject_placeholders({"requests": [{"header": text}]})
