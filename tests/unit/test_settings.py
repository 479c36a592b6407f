"""Parsing and validation of settings and `.env`."""

import os

import pytest

from agents.core.errors import ConfigurationError
from sidethread.settings import Settings

CANONICAL_ENV = "SLACK_BOT_TOKEN=xoxb-1\nAPPROVERS=U01AA,U02BB\nPORT=3000\nOPENAI_API_KEY=sk-1\n"


def load_settings(project_directory, text):
    (project_directory / ".env").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Settings.load(project_directory)


@pytest.mark.parametrize(
    "text",
    [
        CANONICAL_ENV,
        "\ufeff" + CANONICAL_ENV.replace("\n", "\r\n"),
        CANONICAL_ENV.replace("\n", "\r"),
        CANONICAL_ENV.replace("=", " = ").replace("\n", " \t\n\n  "),
        CANONICAL_ENV.replace("=", '="').replace("\n", '"\n'),
        CANONICAL_ENV.replace("=", "=' ").replace("\n", " '\n"),
        CANONICAL_ENV.replace("=", "=“").replace("\n", "”\n"),
        CANONICAL_ENV.replace("\n", "\u00a0\n"),
        CANONICAL_ENV.replace("\n", " # why\n"),
        CANONICAL_ENV.lower(),
        "".join(f"export {line}\n" for line in CANONICAL_ENV.splitlines()),
        CANONICAL_ENV + "MODEL=\nREDIS_URL=''\nDATABASE_URL= # later\nMAX_WAKES=\nALLOWED_USERS=\nPORT=",
        *(
            CANONICAL_ENV.replace("U01AA,U02BB", ids)
            for ids in (
                "U01AA U02BB",
                "U01AA, U02BB,",
                "U01AA;U02BB",
                '["U01AA", "U02BB"]',
                "<@U01AA|ann> @U02BB",
            )
        ),
    ],
)
def test_env_file_encodings_and_syntax_variants_parse_identically(tmp_path, text):
    values = load_settings(tmp_path, text).model_dump(exclude_unset=True)
    assert values == {"slack_bot_token": "xoxb-1", "approvers": {"U01AA", "U02BB"}, "port": 3000}
    assert os.environ["OPENAI_API_KEY"] == "sk-1"


def test_non_blank_environment_variable_overrides_env_file_and_is_unquoted(tmp_path):
    os.environ.update(SLACK_BOT_TOKEN=' "xoxb-2"\r', PORT=" ", MODEL="''")
    settings = load_settings(tmp_path, CANONICAL_ENV)
    assert (settings.slack_bot_token, settings.port, settings.model) == ("xoxb-2", 3000, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "SLACK_BOT_TOKEN=xapp-s3cret\nSLACK_APP_TOKEN=xoxb-s3cret",
            r"SLACK_BOT_TOKEN is wrong: .* swapped\?$",
        ),
        ("SLACK_BOT_TOKEN=xoxp-s3cret", "This is a user token"),
        ("SLACK_APP_TOKEN=s3cret", "SLACK_APP_TOKEN is wrong: it must start with xapp-.$"),
        ("SLACK_BOT_TOKEN=xoxb-s3cret 2", "has a space"),
        ("SLACK_API_URL=slack.com", "SLACK_API_URL is wrong: it must start with https://"),
        ("DATABASE_URL=mysql://ann:s3cret@db/x", "DATABASE_URL is wrong: it must start with postgresql://"),
        ("REDIS_URL=localhost:6379", "REDIS_URL is wrong: it must start with redis://"),
        ("PORT=eighty", "PORT is wrong: .*integer"),
        ("PORT=70000", "PORT is wrong: .*65535"),
        ("LOG_LEVEL=loud", "LOG_LEVEL is wrong: .*'DEBUG'"),
        ("APPROVERS=ursula", "APPROVERS is wrong: 'ursula' is not a member id"),
        ("ALLOWED_USERS=,", "ALLOWED_USERS is wrong: it is set but contains no id"),
        ("ALLOWED_CHANNELS=#general", "ALLOWED_CHANNELS is wrong: 'general' is not a channel id"),
        ("MAX_TOKENS=1,000", "MAX_TOKENS is wrong: .*integer"),
        ("MAX_WAKES=0", "MAX_WAKES is wrong: .*greater than 0"),
        ("MAX_DAILY_DOLLARS=nan", "MAX_DAILY_DOLLARS is wrong: .*finite"),
        ("CONTEXT_WINDOW_TOKENS=128", "CONTEXT_WINDOW_TOKENS is wrong: .*at least 1,000 tokens, not 128"),
        ("CONTEXT_WINDOW_TOKENS=128.000", "'128.000' is not a token count"),
        ("CONTEXT_WINDOW_TOKENS=12,80", "'12,80' is not a token count"),
        ("CONTEXT_WINDOW_TOKENS=-4096", "'-4096' is not a token count"),
        ("MODEL_IDLE_TIMEOUT_SECONDS=0", "MODEL_IDLE_TIMEOUT_SECONDS is wrong: .*greater than 0"),
        ("MODEL_PRICE=3", "MODEL_PRICE is wrong: '3' is not two prices"),
        ("MODEL_PRICE=3,", "is not two prices"),
        ("MODEL_PRICE=3/15/4", "is not two prices"),
        ("MODEL_PRICE=0,50", "is ambiguous"),
        ("MODEL_PRICE=1,000", "is ambiguous"),
        ("MODEL_PRICE=0,50 1,50", "is ambiguous.*with a point"),
        ("MODEL_PRICE=-3,15", "the price -3 is negative"),
        ("MODEL_PRICE=€3,€15", "'€3' is not a number"),
        ("MODEL_PRICE=nan,inf", "'nan' is not a number"),
        ("PORT=1\n\n\nSLACK_BOT_TOKEN: xoxb-s3cret", r"\.env, line 4: expected NAME=value"),
        ('# keys\nOPENAI_API_KEY="s3cret\n', r"\.env, line 2: .*quotes closed"),
        ("APPROVERS=U01AA,\nU02BB", r"\.env, line 2"),
        (CANONICAL_ENV.encode("utf-16"), "Save it as UTF-8"),
        (CANONICAL_ENV.encode("utf-16-le"), "Save it as UTF-8"),
    ],
)
def test_invalid_setting_error_names_the_cause_and_omits_the_secret(tmp_path, text, message):
    with pytest.raises(ConfigurationError, match=message) as raised:
        load_settings(tmp_path, text)
    assert "s3cret" not in str(raised.value) and "\n" not in str(raised.value)


def test_misspelled_name_logs_a_warning_and_unknown_names_are_exported(tmp_path, caplog):
    load_settings(tmp_path, "ALLOWED_USER=U01AA\nGITHUB_TOKEN=abc\nJIRA_URL=x")
    assert caplog.messages == [".env, line 1: ALLOWED_USER is not a setting. Did you mean ALLOWED_USERS?"]
    assert os.environ["GITHUB_TOKEN"] == "abc"


@pytest.mark.parametrize("text", ["128000", "128,000", "128_000", "128 000", "128k", "128 K", "0.128M"])
def test_context_window_accepts_common_number_formats(tmp_path, text):
    assert load_settings(tmp_path, f"CONTEXT_WINDOW_TOKENS={text}").policy.context_window_tokens == 128_000


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, (3, 15)) for text in ("3,15", "3/15", "3 15", "3; 15", "$3 / $15", "3$, 15$", "3.00,15.00")),
        ("$0.50, $1.50", (0.5, 1.5)),
        (".5,0.05", (0.5, 0.05)),
        ("0, 50", (0, 50)),
        ("0,0", (0, 0)),
    ],
)
def test_model_price_accepts_common_separators(tmp_path, text, expected):
    assert load_settings(tmp_path, f"MODEL_PRICE={text}").policy.model_price == expected


def test_environment_file_with_a_txt_suffix_is_reported(tmp_path):
    (tmp_path / ".env.txt").write_text("MODEL=openai:gpt-5.5")
    with pytest.raises(ConfigurationError, match=r"Rename it to \.env"):
        Settings.load(tmp_path)
