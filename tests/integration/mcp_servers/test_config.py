import pytest

from agents.core.errors import ConfigurationError
from agents.tools.mcp import McpServerConfig, load_server_configs

URL = "https://tracker.example/mcp"


@pytest.fixture(autouse=True)
def token_variable(monkeypatch):
    monkeypatch.setenv("TRACKER_TOKEN", "hunter2")


def test_missing_file_yields_no_servers(tmp_path):
    assert load_server_configs(tmp_path) == {}


def test_variables_are_expanded_and_disabled_servers_are_skipped(load_configs, tmp_path):
    servers = load_configs(
        local={
            "command": "tracker",
            "args": ["--port", 80, "${UNSET:-a}"],
            "env": {"ON": True},
            "cwd": "tools",
        },
        remote={"url": URL, "headers": {"Authorization": "Bearer ${TRACKER_TOKEN:-none}"}},
        disabled_server={"command": "${UNSET}", "disabled": True},
    )
    assert servers == {
        "local": McpServerConfig(
            "stdio", "tracker", ("--port", "80", "a"), {"ON": "true"}, tmp_path / "tools"
        ),
        "remote": McpServerConfig(
            "http",
            url=URL,
            headers={"Authorization": "Bearer hunter2"},
            names_by_secret={"hunter2": "TRACKER_TOKEN"},
        ),
    }


@pytest.mark.parametrize(
    ("entry", "value", "is_secret"),
    [
        ({"command": "a", "args": ["--table", "${X}"]}, "customers", False),
        ({"command": "a", "args": ["--sort-key=${X}"]}, "created_at", False),
        ({"command": "a", "args": ["${X}"]}, "/usr/share", False),
        ({"command": "a", "env": {"REGION": "${X}"}}, "eu-central-1", False),
        ({"url": "${X}"}, URL, False),
        ({"url": URL, "headers": {"X-Tenant": "${X}"}}, "customers", False),
        ({"command": "a", "args": ["${X}"]}, "9f8a7b6c5d4e3f21", True),
        ({"command": "a", "args": ["--password", "${X}"]}, "sunshine", True),
        ({"command": "a", "args": ["--api-key=${X}"]}, "sunshine", True),
        ({"command": "a", "args": ["postgres://ann:${X}@db/shop"]}, "sunshine", True),
        ({"command": "a", "env": {"DB_PASSWORD": "${X}"}}, "sunshine", True),
        ({"url": URL + "?token=${X}"}, "sunshine", True),
        ({"url": "${X}"}, URL + "/9f8a7b6c5d4e3f21", True),
        ({"url": URL, "headers": {"Authorization": "Bearer ${X}"}}, "sunshine", True),
    ],
)
def test_substituted_value_is_a_secret_only_if_it_is_a_credential(
    load_configs, monkeypatch, entry, value, is_secret
):
    monkeypatch.setenv("X", value)
    assert load_configs(tracker=entry)["tracker"].names_by_secret == ({value: "X"} if is_secret else {})


def test_literal_credential_is_named_after_its_field(load_configs):
    servers = load_configs(tracker={"command": "a", "env": {"API_TOKEN": "sunshine", "MODE": "production"}})
    assert servers["tracker"].names_by_secret == {"sunshine": "API_TOKEN"}


@pytest.mark.parametrize(
    "type_name", ["http", "HTTP", "streamable-http", "streamable_http", "streamableHttp"]
)
def test_http_type_aliases_are_accepted(load_configs, type_name):
    assert load_configs(tracker={"type": type_name, "url": URL})["tracker"].type == "http"


@pytest.mark.parametrize("name", ["mcp.json", ".mcp.json"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_encodings_and_line_endings_are_accepted(tmp_path, name, encoding):
    (tmp_path / name).write_text('{"mcpServers":\r\n{"tracker": {"command": "é"}}}\r\n', encoding)
    assert load_server_configs(tmp_path)["tracker"].command == "é"


@pytest.mark.parametrize(
    ("entry", "expected_message"),
    [
        ({"comand": "a"}, "mcpServers.tracker has an unknown field 'comand'. Did you mean 'command'?"),
        ({"URL": URL}, "Did you mean 'url'?"),
        ({"url": URL, "retries": []}, "It takes args, command,"),
        ({}, "mcpServers.tracker needs either a 'command' or a 'url'"),
        ("hunter2", "mcpServers.tracker must be an object"),
        ({"command": " "}, "tracker.command is empty"),
        ({"command": "a", "args": "--key hunter2"}, "tracker.args must be a list"),
        ({"command": "a", "env": {"A": ["hunter2"]}}, "tracker.env.A must be a string"),
        ({"command": "a", "disabled": "no"}, "tracker.disabled must be true or false"),
        ({"command": "a", "type": "stdoi"}, "Did you mean 'stdio'?"),
        ({"command": "a", "type": "http"}, "tracker.command does not apply to a server of type 'http'"),
        ({"url": URL, "env": {}}, "tracker.env does not apply"),
        ({"url": "tracker.example/${TRACKER_TOKEN}"}, "tracker.url must be an address"),
        ({"url": "https://tracker.example:${TRACKER_TOKEN}"}, "tracker.url must be an address"),
        ({"url": URL, "headers": {"A": "${TRACKER_TOKEN}\nB: c"}}, "tracker.headers.A must be one line"),
        ({"command": "a", "args": ["${TRACKER_TOKN}"]}, "args[0] needs TRACKER_TOKN, which is not set"),
        ({"command": "${tracker_token}"}, "Did you mean 'TRACKER_TOKEN'?"),
        ({"command": "${input:token}"}, "tracker.command has a variable that is not written as ${NAME}"),
        ({"url": URL, "includeTools": "search"}, "tracker.includeTools must be a list"),
        ({"url": URL, "serverUrl": URL}, "unknown field 'serverUrl'"),
        ({"command": "${A:-${TRACKER_TOKEN}}"}, "not written as ${NAME}"),
    ],
)
def test_invalid_server_error_names_the_field_and_omits_values(load_configs, entry, expected_message):
    with pytest.raises(ConfigurationError, match=r"mcp\.json") as error:
        load_configs(tracker=entry)
    assert expected_message in str(error.value)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b'{\n  /* note */ oops\n  "mcpServers": {}}', "line 2, column 14: this is not valid JSON"),
        (b'{"mcpservers": {}}', "Did you mean 'mcpServers'"),
        (b"[]", "the top level must be an object"),
        (b'{"mcpServers": {"a": {}, "a": {}}}', "'a' appears twice"),
        (b'{"mcpServers": {"a b": {"command": "a"}, "a.b": {"command": "a"}}}', "would have the same names"),
        (b'{"mcpServers": {"caf\xe9": {}}}', "Save it as UTF-8"),
    ],
)
def test_invalid_file_error_names_the_cause(tmp_path, content, expected_message):
    (tmp_path / "mcp.json").write_bytes(content)
    with pytest.raises(ConfigurationError, match=expected_message):
        load_server_configs(tmp_path)


def test_other_clients_dialects_load(tmp_path):
    (tmp_path / "mcp.json").write_text("""{
      "inputs": [],  // a comment
      "servers": {
        "local": {"type": "local", "command": "${workspaceFolder}/a", "args": ["//b,]",], "tools": ["*"]},
        "remote": {"serverUrl": "https://a.example", "headers": {"Authorization": "${env:TRACKER_TOKEN}"},
                   "disabledTools": ["drop"], "autoApprove": ["get"], "alwaysAllow": [], "enabled": true},
        "off": {"command": "a", "enabled": false},
      },
    }""")
    local, remote = load_server_configs(tmp_path).values()
    assert local == McpServerConfig("stdio", f"{tmp_path}/a", ("//b,]",), cwd=tmp_path, include_tools=("*",))
    assert (remote.url, remote.headers) == ("https://a.example", {"Authorization": "hunter2"})
    assert (remote.exclude_tools, remote.ignored_fields) == (("drop",), ("autoApprove",))


def test_having_both_file_names_is_an_error(tmp_path, load_configs):
    (tmp_path / ".mcp.json").write_text("{}")
    with pytest.raises(ConfigurationError, match="Keep one"):
        load_configs()
