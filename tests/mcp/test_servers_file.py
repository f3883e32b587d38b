"""Each client's configuration, as that client saves it."""

import json
import os
import random
from pathlib import Path

import pytest

from wardn.base.errors import WardnError
from wardn.mcp.config.servers_file import load_servers


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KEY", "sesame-1234")
    monkeypatch.delenv("UNSET", raising=False)


def load(content, name="servers.json"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), newline="")
    return {spec.name: spec for spec in load_servers(path)}


def test_vs_code(tmp_path, monkeypatch):
    monkeypatch.setenv("WARDN_INPUT_API_KEY", "typed")
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / ".env").write_text('\ufeff# note\r\nexport A="from file"\r\nB=loses\r\n', newline="")
    text = """\ufeff{ // mine
      "inputs": [{"id": "api-key", "type": "promptString"}, {"id": "port", "default": "80"}, {"id": "other"}],
      "servers": {
        "a": {"type": "stdio", "command": "x", "args": ["${workspaceFolder}${/}f", "${input:port}", 7,],
              "envFile": ".env", "env": {"B": "${env:KEY}", "C": "${input:api-key}", "D": "${env:UNSET}", "E": true}},
        "off": {"command": "x", "disabled": true},
        "unanswered": {"command": "x", "args": ["${input:other}"]},
      },
    }""".replace("\n", "\r\n")
    (a,) = load(text, "app/.vscode/mcp.json").values()
    assert a.args == (f"{tmp_path}/app/f", "80", "7")
    assert a.env == {"A": "from file", "B": "sesame-1234", "C": "typed", "D": "", "E": "true"}


def test_claude_code(tmp_path):
    remote = {"type": "http", "url": "${UNSET:-https://a.example}/mcp", "headers": {"Authorization": "Bearer ${KEY}"}}
    here = {"mcpServers": {"both": {"command": "local"}}, "disabledMcpServers": ["off"]}
    shell = {"command": "sh", "args": ["-c", "echo $KEY ${UNSET}"], "env": {"PASSWORD": "pa$KEY"}}
    config = {
        "numStartups": 3,
        "mcpServers": {"remote": remote, "both": {"command": "global"}, "off": {"command": "x"}, "shell": shell},
        "projects": {str(tmp_path): here, "/elsewhere": {"mcpServers": {"theirs": {"command": "x"}}}},
    }
    specs = load(config, ".claude.json")
    assert list(specs) == ["remote", "both", "shell"]
    assert (specs["remote"].url, specs["remote"].secrets()) == ("https://a.example/mcp", ("sesame-1234",))
    assert specs["both"].command == "local"
    assert (specs["shell"].args[1], specs["shell"].env) == ("echo $KEY ${UNSET}", {"PASSWORD": "pa$KEY"})


def test_null_is_the_same_as_left_out():
    remote = {"url": "https://a.example", "oauth": {"clientId": "abc"}}
    nulls = {"cwd": None, "headers": {"X-Team": None}, "oauth": {"clientId": "abc", "callbackPort": None}}
    plain = load({"remote": remote, "local": {"command": "x"}})
    assert load({"remote": remote | nulls, "local": {"command": "x", "args": None, "env": {"A": None}}}) == plain


def test_gemini(tmp_path):
    local = {"command": "x", "args": ["--key=$KEY"], "env": {"A": "$UNSET"}, "cwd": "sub", "trust": True}
    remote = {"httpUrl": "https://a.example", "includeTools": ["a", "b(x)"], "excludeTools": ["a"]}
    config = {"mcp": {"excluded": ["off"]}, "mcpServers": {"local": local, "remote": remote, "off": local}}
    local, remote = load(config, ".gemini/settings.json").values()
    assert (local.args, local.env, local.cwd) == (("--key=sesame-1234",), {"A": ""}, f"{tmp_path}/sub")
    assert [remote.offers(tool) for tool in "abc"] == [False, True, False]


def test_codex():
    text = """model = "any"
    [mcp_servers.local]
    command = "x"
    disabled_tools = ["drop"]
    env = { A = "b" }
    [mcp_servers."my remote"]
    url = "https://a.example/mcp"
    bearer_token_env_var = "KEY"
    http_headers = { X-A = "a" }
    env_http_headers = { X-B = "KEY", X-C = "UNSET" }
    [mcp_servers.off]
    command = "x"
    enabled = false
    """
    local, remote = load(text, "config.toml").values()
    assert (local.env, local.offers("drop"), local.offers("keep")) == ({"A": "b"}, False, True)
    assert remote.headers == {"X-A": "a", "X-B": "sesame-1234", "Authorization": "Bearer sesame-1234"}


def test_cursor_and_the_bare_map():
    entry = {"command": "~/bin/x", "args": ["${userHome}"], "env": None, "autoApprove": []}
    for config in ({"mcpServers": {"a": entry}}, {"a": entry}, {"mcp": {"servers": {"a": entry}}}):
        assert (load(config)["a"].command, load(config)["a"].args) == (f"{Path.home()}/bin/x", (str(Path.home()),))
    assert list(load({"servers": entry, "mcp": entry})) == ["servers", "mcp"]


def test_the_gate_does_not_start_itself(monkeypatch):
    servers = {
        "wardn": {"command": "uvx", "args": ["wardn", "proxy", "--servers=./servers.json"]},
        "inner": {"command": "wardn", "args": ["proxy", "--servers", "other.json"]},
    }
    (inner,) = load({"mcpServers": servers}).values()
    monkeypatch.setattr(os, "environ", inner.environment())
    with pytest.raises(WardnError, match="reads it again"):
        load_servers(Path("servers.json"))


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ({"comand": "x"}, r'mcpServers.a: needs a "command" or a "url"'),
        ({"command": "x", "args": "y"}, r"mcpServers.a.args: Expected `array`"),
        ({"command": "x", "args": ["y", {}]}, r"mcpServers.a.args\[1\]"),
        ({"command": "x", "url": "https://a.example"}, "both"),
        ({"command": "x\0"}, "NUL"),
        ({"command": "x", "envFile": "none.env"}, "mcpServers.a: cannot read envFile"),
        ({"command": "x", "prefix": "a b"}, "a prefix is"),
        ({"command": "x", "disabled": True}, "no server to start"),
        ({"url": "a.example/mcp"}, "starts with http"),
        ({"url": "https://a.example", "type": "grpc"}, 'unknown type "grpc"'),
        ({"url": "https://a.example", "headers": {"A": "b\r\nC: d"}}, 'header "A"'),
        ("x", "mcpServers.a: Expected `object`"),
    ],
)
def test_an_error_names_its_place(entry, complaint):
    with pytest.raises(WardnError, match=complaint):
        load({"mcpServers": {"a": entry}})


def test_any_shape_loads_or_is_refused_in_words():
    keys = "mcpServers servers mcp projects inputs allowed excluded command args env url type oauth headers cwd".split()  # noqa: SIM905
    leaves = [
        None,
        True,
        1.5,
        "",
        "x",
        "${",
        "${input:x}",
        "http://[",
        "http://a:b",
        "https://a.example",
        "\ud83d",
        "~\0",
    ]
    chance, loaded = random.Random(1), 0

    def value(depth):
        kind = chance.random()
        if depth == 0 or kind < 0.4:
            return chance.choice(leaves)
        if kind < 0.5:
            return [value(depth - 1) for _ in range(chance.randrange(3))]
        return {chance.choice(keys): value(depth - 1) for _ in range(chance.randrange(4))}

    for _ in range(1000):
        entry = {chance.choice(["command", "url"]): chance.choice(leaves), chance.choice(keys): value(2)}
        try:
            loaded += len(load({"mcpServers": {"a": entry}, chance.choice(keys): value(3)}))
        except WardnError as error:
            assert "servers.json" in str(error)
    assert loaded > 50


@pytest.mark.parametrize(
    "keys",
    [
        {"oauth": {"client_id": "abc", "client_secret": "${KEY}"}, "scopes": ["read"]},
        {"auth": {"CLIENT_ID": "abc", "CLIENT_SECRET": "${env:KEY}", "scopes": ["read"]}},
    ],
)
def test_each_clients_spelling_of_a_login(keys):
    login = load({"a": {"url": "https://a.test", **keys}})["a"].oauth
    assert (login.client_id, login.client_secret, login.scopes) == ("abc", "sesame-1234", ("read",))


def test_a_key_that_is_not_applied_is_named_and_an_essential_one_leaves_the_server_out(monkeypatch):
    monkeypatch.setattr("wardn.base.log.warning", lambda message, **_: said.append(message))
    said, helped = [], {"url": "https://a.test", "http_headers_helper": "token"}
    assert list(load({"a": {"command": "a", "arg": ["typo"], "timeout": 5}, "b": helped})) == ["a"]
    assert said == [
        "server a: wardn does not apply arg",
        "server b is left out: only its client can apply its http_headers_helper",
    ]
    with pytest.raises(WardnError, match="b is required, but only its client"):
        load({"a": {"command": "a"}, "b": helped | {"required": True}})
