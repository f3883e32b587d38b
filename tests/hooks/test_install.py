import json
import os
import random
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import get_args

import jsonc
import pytest

from tests.hooks.agent import KEY
from tests.support.client import Client, allow_all, text_of
from tests.support.command import wardn
from tests.support.server import scripted
from wardn.base.errors import WardnError
from wardn.base.files import read_jsonc
from wardn.cli.install import install, uninstall
from wardn.demo import story
from wardn.hooks import config_locations
from wardn.hooks.install import jsonc_edit
from wardn.hooks.install.survey import survey
from wardn.mcp.config.servers_file import load_servers

JSON = """// mine
{
\t"theme": "żółty", /* keep */
\t"KEY": {
\t\t// about notes
\t\t"notes": {"command": "notes", /* inside */ "args": ["a//b"], "includeTools": ["get"]},
\t\t"off": {"command": "off", "disabled": true},
\t},
\t"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]}
}
"""
TOML = """# mine
model = "żółty" # keep

# about notes
[mcp_servers.notes]
command = "notes" # inside
args = ["a//b"]
enabled_tools = ["get"]

[mcp_servers.notes.env]
A = "1"

# about off
[mcp_servers.off]
command = "off"
enabled = false
"""


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode() if isinstance(text, str) else json.dumps(text, indent=2).encode())
    return path


def wiring():
    return survey(Path.cwd())


def read(path):
    return tomllib.loads(path.read_text("utf-8-sig")) if path.suffix == ".toml" else read_jsonc(path, "file")


def files(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


def servers_file(entry):
    return Path(entry["args"][entry["args"].index("--servers") + 1])


def sample(name, project):
    table = config_locations.client(name, project).tables[0]
    text = TOML if name == "codex" else JSON.replace("KEY", table.keys[0])
    return save(table.path, "\ufeff" + text.replace("\n", "\r\n")), table.keys[0]


@pytest.mark.parametrize("name", get_args(config_locations.ClientName))
def test_install_keeps_the_rest_is_idempotent_and_is_undone_to_the_byte(name, project, home, wardn_home):
    path, key = sample(name, project)
    path.chmod(0o640)
    before, old = files(home, project), read(path)
    install(name, dry_run=True)
    assert files(home, project, wardn_home) == before

    install(name)
    new, text = read(path), path.read_bytes().decode()
    assert list(new[key]) == ["off", "wardn"] and new.keys() - {"shell_environment_policy"} == old.keys()
    assert all(words in text for words in ("mine", "żółty", "keep", "about notes", "about off" * (name == "codex")))
    assert text[0] == "\ufeff" and text.count("\n") == text.count("\r\n") and path.stat().st_mode & 0o777 == 0o640
    (spec,) = load_servers(behind := servers_file(new[key]["wardn"]))
    assert (spec.name, spec.args, spec.include_tools) == ("notes", ("a//b",), {"get"})
    assert "inside" in behind.read_text() and behind.stat().st_mode & 0o777 == 0o600
    assert before[path] in files(wardn_home / "backups").values()
    (wired,) = wiring()
    assert (wired.behind, wired.direct, bool(wired.hooks)) == (
        ["notes"],
        ["off"],
        bool(config_locations.CLIENTS[name].moments),
    )
    assert len(wired.problems) == (name in ("codex", "gemini", "copilot"))  # each awaits a step of the person's

    installed = files(home, project, wardn_home)
    install(name)
    assert files(home, project, wardn_home) == installed
    install(name, policy="observe")
    uninstall(name)
    assert files(home, project) == before and not behind.exists() and wiring() == []


@pytest.mark.parametrize("name", ["gemini", "codex"])
def test_uninstall_keeps_later_edits(name, project):
    path, key = sample(name, project)
    expected = read(path)
    install(name)
    behind = servers_file(read(path)[key]["wardn"])
    behind.write_text(behind.read_text().replace("a//b", "c"))
    path.write_bytes(path.read_bytes().replace(b" keep", b" kept since").replace("żółty".encode(), b"dark"))
    install(name, policy="observe")
    uninstall(name)
    expected[key]["notes"]["args"] = ["c"]
    assert read(path) == expected | {"model" if name == "codex" else "theme": "dark"}
    assert "kept since" in path.read_text() and "inside" in path.read_text()


@pytest.mark.parametrize(
    "text",
    [
        'mcp_servers = { a = { command = "a" }, b = { command = "b", env = { X = "1" } } }\n',
        'mcp_servers.a.command = "a"\nmcp_servers.b.command = "b"\n[other]\nx = 1\n',
        '[mcp_servers]\na = { command = "a" }\nb.command = "b"\n',
        '[mcp_servers.a]\ncommand = "a"\n[o]\nx = 1\n[mcp_servers."b"]\ncommand = "b"\n[mcp_servers.a.env]\nX = "1"',
    ],
)
def test_every_way_to_write_a_toml_table(text, project, home):
    path = save(home / ".codex/config.toml", text)
    install("codex")
    assert read(servers_file(read(path)["mcp_servers"]["wardn"]))["mcp_servers"] == tomllib.loads(text)["mcp_servers"]
    path.write_text("# later\n" + path.read_text())
    uninstall("codex")
    assert read(path) == tomllib.loads(text)


def test_claudes_three_scopes_do_not_hide_each_other_or_lose_a_permission(project, home):
    local = {"mcpServers": {"c": {"command": "c"}}, "disabledMcpjsonServers": ["unwanted"]}
    state = save(home / ".claude.json", {"mcpServers": {"a": {"command": "a"}}, "projects": {str(project): local}})
    shared = save(project / ".mcp.json", {"mcpServers": {name: {"command": name} for name in ("b", "db", "unwanted")}})
    real = save(home / "dotfiles/settings.json", {"permissions": {"deny": ["mcp__db__drop"]}})
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").symlink_to(real)
    before = files(home, project)
    install("claude-code")
    assert list(read(state)["mcpServers"]) == ["wardn"]
    assert list(read(shared)["mcpServers"]) == ["db", "unwanted", "wardn-2"]
    assert list(read(state)["projects"][str(project)]["mcpServers"]) == ["wardn-3"]
    assert "PreToolUse" in read(real)["hooks"]
    install("claude-code", scope="project")
    assert not (project / ".claude").exists()
    uninstall("claude-code")
    assert files(home, project) == before


@pytest.mark.parametrize(
    ("name", "file", "text"),
    [
        ("claude-code", "home/.claude/settings.json", {"permissions": {"ask": ["mcp__my_db*"]}}),
        ("claude-code", "home/.claude/settings.json", {"hooks": {"PreToolUse": [{"matcher": "Bash|mcp__my.db__.*"}]}}),
        ("claude-code", "other/.claude/settings.json", {"permissions": {"deny": ["mcp__my_db__drop"]}}),
        ("claude-code", "project/.mcp.json", {"mcpServers": {"my.db": {"command": "staging"}}}),
        ("gemini", "home/.gemini/mcp-server-enablement.json", {"my.db": {"enabled": False}}),
        ("gemini", "home/.gemini/policies/a.toml", '[[rule]]\nmcpName = "my.db"\ndecision = "deny"'),
        ("gemini", "home/.gemini/policies/a.toml", '[[rule]]\ntoolName = ["mcp_my.db_drop"]\ndecision = "ask_user"'),
    ],
)
def test_a_server_stays_if_moving_it_would_lift_a_restriction(name, file, text, project, tmp_path):
    servers = {"my.db": {"command": "live"}, "notes": {"command": "notes"}}
    path = config_locations.client(name, project).tables[0].path
    save(path, {"mcpServers": servers, "projects": {str(tmp_path / "other"): {}}})
    save(tmp_path / file, text)
    install(name)
    assert list(read(path)["mcpServers"]) == ["my.db", "wardn"]


@pytest.mark.parametrize(
    ("entry", "stays"),
    [
        ({"type": "ws"}, True),
        ({"transport": "ws"}, True),
        ({"oauth": {"client_id": "mine"}}, True),
        ({"oauth": {"client_id": "mine", "callback_port": 8123}}, False),
        ({"auth": {"CLIENT_ID": "mine", "callbackPort": 8123}}, False),
    ],
)
def test_install_reads_an_entry_as_the_proxy_will(entry, stays, project, home):
    save(home / ".claude.json", {"mcpServers": {"far": {"url": "http://127.0.0.1:9", **entry}}})
    install("claude-code")
    assert list(read(home / ".claude.json")["mcpServers"]) == ["far" if stays else "wardn"]


def test_a_project_never_hides_the_users_gate_and_uninstall_names_it(project, home, monkeypatch, capsys):
    own = save(project / ".cursor/mcp.json", {"mcpServers": {"a": {"command": "a"}}})
    install("cursor")
    users = save(home / ".cursor/mcp.json", {"mcpServers": {"b": {"command": "b"}}})
    monkeypatch.chdir(home)
    install("cursor")
    assert not read(own)["mcpServers"].keys() & read(users)["mcpServers"].keys()
    uninstall("cursor")
    assert f"uninstall in {project} too" in capsys.readouterr().out


@pytest.mark.parametrize("flags", [{"connect": "http://"}, {"connect": ""}, {"policy": ""}])
def test_an_unusable_flag_installs_nothing(flags, project, home):
    with pytest.raises(WardnError):
        install("codex", **flags)
    assert not files(home)


def test_revert_finds_the_servers_of_an_installed_run(project, home):
    source = Path(story.__file__).with_name("servers.py")
    path = save(
        home / ".cursor/mcp.json",
        {"mcpServers": {"files": {"command": sys.executable, "args": [str(source), "files"]}}},
    )
    plan = save(project / "files/plan.txt", "old")
    install("cursor", policy=str(source.with_name("policy.json")))
    entry = read(path)["mcpServers"]["wardn"]
    with Client([entry["command"], *entry["args"]]).start() as client:
        client.call("write_file", path="plan.txt", content="new")
    assert plan.read_text() == "new"
    (run,) = json.loads(wardn("runs", "--json").stdout)
    wardn("revert", "--ledger", run["ledger"], cwd=home)
    assert plan.read_text() == "old"
    uninstall("cursor")
    assert "is gone; name the servers" in wardn("revert", "--ledger", run["ledger"], expect=2).stderr


def test_what_is_installed_runs_and_each_server_gets_only_its_own_variables(project, home):
    servers = {"a": scripted(env={"A_TOKEN": "$A_TOKEN"}, prefix="a_"), "b": scripted(excludeTools=["put"])}
    servers["a"]["env"]["GREETING"] = "hello $WHO"
    settings = save(home / ".gemini/settings.json", {"mcpServers": servers, "mcp": {"allowed": ["a", "b"]}})
    save(project / "my policy.json", allow_all({"match": {"command": "git push"}, "disposition": "deny"}))
    save(home / ".gemini/trustedFolders.json", {str(project): "TRUST_FOLDER"})
    wardn("install", "gemini", "--policy", "my policy.json")
    assert read(settings)["mcp"]["allowed"] == ["a", "b", "wardn"]
    entry = read(settings)["mcpServers"]["wardn"]
    given = {name: value.replace("${A_TOKEN}", "1234").replace("${WHO}", "you") for name, value in entry["env"].items()}
    with Client([entry["command"], *entry["args"]], env=given, cwd=home).start() as client:
        assert [text_of(client.call(tool, name="A_TOKEN")) for tool in ("a_env", "env")] == ["1234", ""]
        assert text_of(client.call("a_env", name="GREETING")) == "hello you"
        assert "put" not in [tool["name"] for tool in client.request("tools/list")["result"]["tools"]]
    (handler,) = read(settings)["hooks"]["BeforeTool"][0]["hooks"]
    event = {"hook_event_name": "BeforeTool", "tool_name": "run_shell_command", "tool_input": {"command": "git push"}}
    said = subprocess.run(
        handler["command"], shell=True, cwd=home, input=json.dumps(event).encode(), capture_output=True
    )
    assert json.loads(said.stdout)["decision"] == "deny"

    assert "gemini  (wired)" in wardn("status").stdout
    os.unlink(project / "my policy.json")
    assert "my policy.json" in json.loads(wardn("status", "--json").stdout)["clients"][0]["problems"][0]


def test_codex_and_vscode_forward_what_their_servers_need(project, home, monkeypatch):
    config = '[mcp_servers.a]\ncommand = "a"\nenv_vars = ["A"]\n[mcp_servers.b]\nurl = "https://b.example"\n'
    path = save(home / ".codex/config.toml", config + 'bearer_token_env_var = "B"\ntool_timeout_sec = 1000')
    install("codex")
    entry = read(path)["mcp_servers"]["wardn"]
    assert {"A", "B"} < set(entry["env_vars"]) and entry["tool_timeout_sec"] == 1000
    for name, value in {**entry["env"], "A": "1", "B": "2"}.items():
        monkeypatch.setenv(name, value)
    first, second = load_servers(servers_file(entry))
    assert (first.environment()["A"], first.environment().get("B"), second.headers["Authorization"]) == (
        "1",
        None,
        "Bearer 2",
    )

    server = {"command": "a", "args": ["${workspaceFolder}/x", "${input:api-key}"]}
    path = save(project / ".vscode/mcp.json", {"servers": {"a": server}, "inputs": [{"id": "api-key"}]})
    install("vscode")
    entry = read(path)["servers"]["wardn-2"]
    for name, value in entry["env"].items():
        monkeypatch.setenv(name, value.replace("${workspaceFolder}", "/ws").replace("${input:api-key}", "typed"))
    assert load_servers(servers_file(entry))[0].args == ("/ws/x", "typed")


def test_installing_again_keeps_the_policy_and_flags_added_by_hand(project, home):
    path = save(home / ".gemini/settings.json", {"mcpServers": {"a": {"command": "a"}}})
    install("gemini", policy="observe")
    path.write_text(path.read_text().replace("--policy observe", "--policy observe --run-id mine"))
    local = save(project / ".gemini/settings.json", {"mcpServers": {"b": {"command": "b"}}})
    before = path.read_text()
    install("gemini")
    assert path.read_text() == before and read(local)["mcpServers"]["wardn-2"]["args"][-2:] == ["--policy", "observe"]
    install("gemini", policy="careful")
    assert path.read_text() == before.replace("observe", "careful")


def test_a_moved_project_gets_its_servers_back_and_a_lost_file_is_an_error(project, tmp_path, monkeypatch):
    servers = {"mcpServers": {"a": {"command": "a"}}}
    save(project / ".cursor/mcp.json", servers)
    install("cursor")
    shutil.copytree(project, tmp_path / "copy")
    monkeypatch.chdir(tmp_path / "copy")
    uninstall("cursor")
    assert read(tmp_path / "copy/.cursor/mcp.json") == servers
    monkeypatch.chdir(project)
    servers_file(read(project / ".cursor/mcp.json")["mcpServers"]["wardn-2"]).unlink()
    with pytest.raises(WardnError, match="backup"):
        uninstall("cursor")


@pytest.mark.parametrize("text", ["", '{\r\n"a": 1\n}'])
def test_an_empty_file_and_mixed_line_ends_come_back_as_they_were(text, project, home):
    path = save(home / ".gemini/settings.json", text)
    install("gemini")
    assert "BeforeTool" in read(path)["hooks"]
    uninstall("gemini")
    assert path.read_bytes() == text.encode()


def test_connect_adds_a_bridge_and_leaves_the_servers(project, home):
    path, key = sample("codex", project)
    before = files(home)
    install("codex", connect="http://127.0.0.1:8848/mcp")
    assert list(read(path)[key]) == ["notes", "off", "wardn"] and "WARDN_TOKEN" in read(path)[key]["wardn"]["env_vars"]
    assert "--connect http://127.0.0.1:8848/mcp" in (home / ".codex/hooks.json").read_text()
    uninstall("codex")
    assert files(home) == before


@pytest.mark.parametrize("text", ['{"mcpServers": ', "[]", '{"mcpServers": []}', '{"hooks": {"BeforeTool": 1}}'])
def test_a_bad_file_is_named_and_nothing_is_written(text, project, home, wardn_home):
    save(home / ".gemini/settings.json", {"mcpServers": {"a": {"command": "a"}}} if "hooks" not in text else text)
    save(project / ".gemini/settings.json", text)
    before = files(home, project, wardn_home)
    with pytest.raises(WardnError, match=r"settings\.json"):
        install("gemini")
    assert files(home, project, wardn_home) == before


def test_the_shown_change_holds_no_secret(project, home, capsys):
    save(home / ".cursor/mcp.json", {"mcpServers": {"a": {"command": "a", "env": {"GITHUB_TOKEN": KEY}}}})
    install("cursor", dry_run=True)
    shown = capsys.readouterr().out
    assert "GITHUB_TOKEN" in shown and '+    "wardn": {' in shown and KEY not in shown


def test_status_names_what_is_broken(project, home):
    handler = {"type": "command", "command": "/gone/wardn hook claude", "timeout": 20, "async": True}
    hooks = {"PreToolUse": [{"matcher": "Bash", "hooks": [handler]}]}
    save(home / ".claude/settings.json", {"hooks": hooks, "disableAllHooks": True})
    problems = "\n".join(wiring()[0].problems)
    assert all(words in problems for words in ("/gone/wardn is gone", "below 20", "no hook for", "disableAllHooks"))
    assert "match Bash" in problems and "remove async" in problems


def test_json_edits_agree_with_edits_of_the_value():
    chance = random.Random(7)

    def value(depth):
        if depth == 0 or chance.random() < 0.3:
            return chance.choice([1, None, 'a"}, // no comment', -2.5e3, "/*"])
        items = [value(depth - 1) for _ in range(chance.randrange(4))]
        return items if chance.random() < 0.4 else {f"k{place}]": item for place, item in enumerate(items)}

    def spell(item):
        def gap():
            return chance.choice(["", " ", "\n  ", ' /* c, "} */ ', " // c ], \n"])

        if not isinstance(item, dict | list):
            return gap() + json.dumps(item) + gap()
        named = isinstance(item, dict)
        parts = [f"{spell(key)}:{spell(item[key])}" for key in item] if named else list(map(spell, item))
        body = ",".join(parts) + ("," if parts and chance.random() < 0.3 else "") + gap()
        return gap() + (f"{{{body}}}" if named else f"[{body}]") + gap()

    for _ in range(400):
        document = {"top": value(3)}
        text, keys, holder = spell(document), [], document
        while chance.random() < 0.7 and holder:
            key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not isinstance(holder[key], dict | list):
                break
            keys, holder = [*keys, key], holder[key]
        if holder and chance.random() < 0.5:
            key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            assert jsonc.loads(jsonc_edit.value_text(text, [*keys, key])) == holder.pop(key)
            edited = jsonc_edit.remove(text, [*keys, key])
        else:
            key = "new" if isinstance(holder, dict) else len(holder)
            edited = jsonc_edit.put(text, [*keys, key], "[\n1]")
            holder.update(new=[1]) if isinstance(holder, dict) else holder.append([1])
            assert edited.count(" c") == text.count(" c")
        assert jsonc.loads(edited) == document, text


@pytest.mark.parametrize("text", ["{,}", "{ /* a, b */ , }", "{// note\u00a0\n}", "{// note\r}"])
def test_odd_empty_objects_take_a_member(text):
    assert jsonc.loads(jsonc_edit.put(text, ["new"], "1")) == {"new": 1}
