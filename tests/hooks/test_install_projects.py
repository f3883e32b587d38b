"""Install across folders and scopes: what it finds, which policy then applies, and what it leaves behind."""

import os
import subprocess
import time

import pytest
import tomlkit

from tests.hooks.agent import KEY, Agent
from tests.hooks.test_install import files, read, save, servers_file, wiring
from tests.support.client import Client, allow_all, text_of
from tests.support.command import wardn
from tests.support.git import git_init
from tests.support.server import scripted
from wardn.base.errors import WardnError
from wardn.cli.install import install, uninstall
from wardn.hooks import config_locations
from wardn.mcp.config.servers_file import load_servers
from wardn.policy.loading import read_document

A = {"command": "a"}
URL = {"url": "https://a.test/mcp"}
STRICT = allow_all(
    {"match": {"command": "git push"}, "disposition": "deny"}, {"match": {"tool": "echo"}, "disposition": "deny"}
)


def save_servers(table, servers):
    document = {table.keys[0]: servers}
    return save(table.path, tomlkit.dumps(document) if table.path.suffix == ".toml" else document)


def user_table(name, project):
    return config_locations.client(name, project).tables[0]


@pytest.fixture
def below(project, monkeypatch):
    git_init(project)
    (project / "src/deep").mkdir(parents=True)
    monkeypatch.chdir(project / "src/deep")
    return project / "src/deep"


@pytest.mark.parametrize("name", ["claude-code", "codex", "gemini", "cursor", "vscode"])
def test_from_a_subfolder_the_roots_servers_are_found(name, project, below, home):
    host = config_locations.CLIENTS[name]
    for folder, server in ((project, "top"), (project / "src", "middle")):
        save_servers(config_locations.Table("project", folder / host.project_servers, (host.servers_key,)), {server: A})
    before = files(home, project)
    install(name)
    assert next(each.behind for each in wiring() if each.client == name) == ["top", "middle"]
    uninstall(name)
    assert files(home, project) == before


def test_claude_has_servers_above_the_repository_and_shares_local_ones_with_its_worktrees(
    project, home, tmp_path, monkeypatch
):
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@b.test"]
    for words in (["init"], ["commit", "--allow-empty", "-m", "a"], ["worktree", "add", "../trees/one"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    save(tmp_path / "trees/.mcp.json", {"mcpServers": {"above": A}})
    save(home / ".claude.json", {"projects": {str(project): {"mcpServers": {"local": A}}}})
    monkeypatch.chdir(tmp_path / "trees/one")
    install("claude-code", scope="project")
    assert (wiring()[0].behind, wiring()[0].hooks) == (["above", "local"], [f"{project}/.claude/settings.local.json"])


def test_a_later_install_above_is_not_hidden_by_one_below(project, below, monkeypatch):
    inner = save(below / ".mcp.json", {"mcpServers": {"inner": A}})
    install("claude-code")
    outer = save(project / ".mcp.json", {"mcpServers": {"outer": A}})
    monkeypatch.chdir(project)
    install("claude-code")
    assert not read(inner)["mcpServers"].keys() & read(outer)["mcpServers"].keys()


def test_a_projects_policy_applies_at_the_users_doors_in_that_project_alone(project, below, home, tmp_path):
    state = save(home / ".claude.json", {"mcpServers": {"kv": scripted()}})
    install("claude-code", policy="observe")
    users = files(home)
    policy = save(project / "strict.json", STRICT)
    install("claude-code", scope="project", policy=str(policy))
    assert files(home) == users
    assert f"policy   hooks: {policy} (in this project)" in wardn("status").stdout
    assert wiring()[0].policies["proxy wardn"] == f"{policy} (in this project)"
    entry = read(state)["mcpServers"]["wardn"]
    (tmp_path / "other").mkdir()
    for folder, refused in ((below, True), (tmp_path / "other", False)):
        assert Agent(folder, "claude", "--policy", "observe").shell("git push").startswith("deny") == refused
        with Client([entry["command"], *entry["args"]], cwd=folder).start() as client:
            assert (text_of(client.call("echo")) != "{}") == refused
    install("claude-code")
    assert "in this project" in wiring()[0].policies["hooks"]
    uninstall("claude-code", scope="project")
    assert wiring()[0].policies == {"hooks": "observe", "proxy wardn": "observe"}
    install("claude-code", scope="project", policy=str(policy))
    install("claude-code", policy="careful")
    assert wiring()[0].policies == {"hooks": "careful", "proxy wardn": "careful"}


def test_a_user_install_after_a_projects_governs_the_other_folders_too(project, home, monkeypatch):
    install("claude-code", scope="project", policy="careful")
    install("claude-code", scope="user")
    assert wiring()[0].policies == {"hooks": "careful (in this project)"} and not wiring()[0].problems
    monkeypatch.chdir(home)
    assert wiring()[0].policies == {"hooks": "coding"}


def test_a_project_cannot_leave_the_users_shared_gate(project):
    install("claude-code", connect="http://127.0.0.1:8848/mcp")
    with pytest.raises(WardnError, match="all projects or none"):
        install("claude-code", scope="project", policy="careful")


@pytest.mark.parametrize("installed", [False, True])
def test_what_a_policy_changes_at_each_door_is_shown_first(project, home, capsys, installed):
    save(home / ".claude.json", {"mcpServers": {"a": A}})
    policy = str(save(project / "mine.json", read_document("coding")))
    if installed:
        install("claude-code")
    capsys.readouterr()
    install("claude-code", policy=policy, dry_run=True)
    expected = f"""
  hooks: {policy}, instead of coding
  proxy wardn: {policy}, instead of careful
    - a call that no rule matches gets allow, where it got quarantine
    - there is no undo any more for write_file, edit_file, """
    shown = capsys.readouterr().out
    assert expected in shown and "--door hooks" in shown
    install("claude-code", policy=policy, door="hooks")
    install("claude-code")
    assert wiring()[0].policies == {"hooks": policy, "proxy wardn": "careful"}


@pytest.mark.parametrize(
    ("name", "entry", "why"),
    [
        ("codex", URL | {"http_headers_helper": "token"}, "http_headers_helper"),
        ("codex", URL | {"oauth": {"client_id": "abc"}}, "redirect"),
        ("codex", A | {"tools": {"drop": {"approval_mode": "prompt"}}}, "tools"),
        ("codex", A | {"omit_tools_from": ["code_mode"]}, "omit_tools_from"),
        ("codex", A | {"env_vars": [{"name": "A", "source": "remote"}]}, "env_vars.source"),
        ("codex", A | {"default_tools_approval_mode": "prompt"}, "default_tools_approval_mode"),
        ("cursor", URL | {"auth": {"CLIENT_ID": "abc"}}, "redirect"),
        ("gemini", URL | {"oauth": {"audiences": ["a"]}}, "oauth.audiences"),
        ("claude-code", URL | {"oauth": {"authServerMetadataUrl": "https://b.test"}}, "oauth.authServerMetadataUrl"),
        ("claude-desktop", A | {"someNewKey": False}, "someNewKey"),
        ("vscode", A | {"dev": {"watch": "*"}}, "dev"),
        ("vscode", A | {"args": "one"}, "cannot read"),
        ("cursor", {"command": None}, "needs a"),
        ("cursor", URL | {"type": "grpc"}, "unknown type"),
    ],
)
def test_a_server_with_a_key_that_wardn_cannot_apply_stays(name, entry, why, project, capsys):
    table = user_table(name, project)
    save_servers(table, {"odd": entry, "plain": A | {"description": "notes", "autoApprove": ["get"]}})
    install(name)
    assert list(read(table.path)[table.keys[0]]) == ["odd", "wardn"]
    assert why in capsys.readouterr().out.partition("Server odd stays")[2].partition("\n")[0]


def test_a_server_that_cannot_start_costs_only_itself_as_it_did_under_its_client(project):
    path = save_servers(user_table("vscode", project), {"broken": A | {"envFile": "gone.env"}, "plain": A})
    install("vscode")
    assert [spec.name for spec in load_servers(servers_file(read(path)["servers"]["wardn"]))] == ["plain"]


def test_the_required_proxy_starts_even_if_no_server_can(project):
    path = save_servers(user_table("codex", project), {"a": URL | {"bearer_token_env_var": "NOT_SET"}})
    install("codex")
    entry = read(path)["mcp_servers"]["wardn"]
    with Client([entry["command"], *entry["args"]]).start() as client:
        assert entry["required"] and not client.tools()


def test_codex_waits_for_a_slow_server_and_its_login_keys_move_with_it(project):
    slow = URL | {"startup_timeout_ms": 60_000, "scopes": ["read"], "oauth_resource": "https://api.a.test"}
    path = save_servers(user_table("codex", project), {"slow": slow, "plain": A})
    install("codex")
    entry = read(path)["mcp_servers"]["wardn"]
    assert (entry["required"], entry["startup_timeout_sec"]) == (True, 65)
    first, second = load_servers(servers_file(entry))
    assert (first.start_s, second.start_s) == (60, 25)
    assert (first.oauth.scopes, first.oauth.resource) == (("read",), "https://api.a.test")


@pytest.mark.parametrize("name", ["codex", "gemini", "cursor", "vscode", "claude-desktop"])
def test_the_proxy_gets_the_judges_key_and_the_way_out(name, project, monkeypatch, capsys):
    monkeypatch.setenv("HTTPS_PROXY", "http://me:word@proxy.test")
    table = user_table(name, project)
    save_servers(table, {"a": A})
    policy = save(project / "policy.json", allow_all())
    install(name, policy=str(policy))
    save(policy, allow_all() | {"judge": {"url": "https://judge.test", "model": "m", "api_key_env": "JUDGE_KEY"}})
    assert "wardn does not get JUDGE_KEY" in str(wiring())
    install(name)
    entry = read(table.path)[table.keys[0]]["wardn"]
    if name == "claude-desktop":  # it expands no variables
        assert "wardn does not get JUDGE_KEY" in capsys.readouterr().out
        return
    assert {"JUDGE_KEY", "HTTPS_PROXY"} <= {*entry["env"], *entry.get("env_vars", ())}
    assert "JUDGE_KEY" not in str(wiring()) and "me:word" not in table.path.read_text()
    if name in ("codex", "gemini"):  # they would not have given it to a server
        assert "JUDGE_KEY" in entry["env"]["WARDN_FORWARDED"].split(",")


def copies(wardn_home):
    return [path for path, content in files(wardn_home / "backups").items() if KEY.encode() in content]


def test_no_token_stays_in_the_state_folder_after_an_uninstall(project, home, wardn_home):
    path = save(home / ".gemini/settings.json", {"mcpServers": {"a": A | {"env": {"TOKEN": KEY}}}})
    install("gemini")
    assert copies(wardn_home)
    path.write_text("// mine\n" + path.read_text())
    install("gemini", policy="observe")
    uninstall("gemini")
    assert KEY in path.read_text() and not files(wardn_home)


@pytest.mark.parametrize("days", [7, None])
def test_backups_go_by_retention_days_and_uninstall_still_works(project, home, wardn_home, days):
    servers = {"mcpServers": {"a": A | {"env": {"TOKEN": KEY}}}}
    path = save(home / ".cursor/mcp.json", servers)
    policy = save(project / "policy.json", allow_all() | ({"retention_days": {"calls": days}} if days else {}))
    install("cursor", policy=str(policy))
    for age, kept in ((days or 90) - 1, True), ((days or 90) + 1, False):
        for copy in copies(wardn_home):
            os.utime(copy, (time.time() - age * 86400,) * 2)
        wardn("status")
        assert bool(copies(wardn_home)) == kept
    uninstall("cursor")
    assert read(path) == servers


def test_a_server_that_uninstall_could_not_give_back_stays_in_a_backup(project, home, wardn_home):
    path = save(home / ".cursor/mcp.json", {"mcpServers": {"a": A | {"env": {"TOKEN": KEY}}}})
    install("cursor")
    save(path, {"mcpServers": read(path)["mcpServers"] | {"a": A}})
    uninstall("cursor")
    assert copies(wardn_home)
