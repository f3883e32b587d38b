"""Cursor, VS Code and Copilot CLI, through the commands that `wardn install` writes, with their documented events."""

import json
import subprocess

import pytest

from tests.hooks.agent import KEY
from tests.hooks.test_install import read, save, wiring
from tests.support.command import wardn
from wardn.cli.install import install, uninstall
from wardn.core.records import Attempt, Result, Secret
from wardn.hooks import config_locations
from wardn.hooks.install import handlers
from wardn.hooks.install.documents import open_document
from wardn.ledger.reader import LedgerReader

POLICY = {
    "format": "wardn-policy/1",
    "default": "allow",
    "rules": [
        {"id": "push", "match": {"command": "git push*"}, "disposition": "deny", "reason": "a person pushes"},
        {"id": "lock", "match": {"path": "**/uv.lock"}, "disposition": "deny", "reason": "it is generated"},
    ],
}
STAMP = {"session_id": "s", "timestamp": "2027-01-02T18:46:20.604Z"}
COMMON = {"copilot": STAMP, "vscode": STAMP, "cursor": {"conversation_id": "s", "cursor_version": "3.1"}}
SHELL = {"copilot": "Bash", "vscode": "run_in_terminal", "cursor": "Shell"}


class Editor:
    """Sends an event to every wardn hook that the clients have for it, as a host that reads their files does."""

    def __init__(self, host, project, *clients):
        self.host, self.project, self.clients = host, project, clients or (host,)
        for client in self.clients:
            install(client, policy=str(save(project / "policy.json", POLICY)))

    def send(self, name, **fields):
        event = {**COMMON[self.host], "hook_event_name": name, "cwd": str(self.project), **fields}
        if self.host == "cursor":
            event["workspace_roots"] = [str(self.project)]
        if self.host != "copilot" and name.endswith("ToolUse"):
            event["tool_use_id"] = "call-1"
        replies = {}
        for client in self.clients:
            path = config_locations.client(client, self.project).hooks[0][1]
            for keys, command in handlers.wardn_handlers(open_document(path)):
                if keys[1].lower() == name.lower():
                    done = subprocess.run(command, shell=True, input=json.dumps(event), capture_output=True, text=True)
                    assert (done.returncode, done.stderr) == (0, "")
                    for reply in map(json.loads, done.stdout.splitlines()):
                        replies |= {} if replies.get("permission") == "deny" else reply
        return replies

    def before(self, tool, args):
        return self.send("preToolUse" if self.host == "cursor" else "PreToolUse", tool_name=tool, tool_input=args)

    def records(self, kind, state):
        return [each for path in state.glob("ledgers/*.jsonl") for each in LedgerReader(path) if isinstance(each, kind)]


def denial(host, reply):
    if host == "cursor":
        return reply["agent_message"] if reply["permission"] == "deny" else ""
    inner = reply.get("hookSpecificOutput", {}) if host == "vscode" else reply
    return inner["permissionDecisionReason"] if inner.get("permissionDecision") == "deny" else ""


@pytest.mark.parametrize(
    ("host", "clients"),
    [
        ("cursor", ["cursor"]),
        ("cursor", ["claude-code"]),
        ("cursor", ["cursor", "claude-code"]),
        ("copilot", ["copilot"]),
        ("copilot", ["claude-code"]),
        ("copilot", ["claude-code", "vscode", "copilot"]),
        ("vscode", ["vscode"]),
        ("vscode", ["claude-code", "copilot"]),
        ("vscode", ["claude-code", "vscode", "copilot"]),
    ],
)
def test_a_call_is_judged_once_as_its_real_hosts(host, clients, project, wardn_home):
    editor = Editor(host, project, *clients)
    assert "a person pushes" in denial(host, editor.before(SHELL[host], {"command": "git push"}))
    assert editor.before(SHELL[host], {"command": "ls"}) == ({"permission": "allow"} if host == "cursor" else {})
    assert [(each.server, each.seq) for each in editor.records(Attempt, wardn_home)] == [(host, 1), (host, 2)]


@pytest.mark.parametrize(
    ("host", "tool", "args"),
    [
        ("copilot", "Edit", "*** Begin Patch\n*** Update File: uv.lock\n*** End Patch"),
        ("copilot", "Write", {"path": ".github/hooks/wardn.json", "file_text": "{}"}),
        ("vscode", "multi_replace_string_in_file", {"replacements": [{"filePath": "uv.lock"}]}),
        ("vscode", "create_file", {"filePath": ".vscode/settings.json", "content": '{"chat.useHooks": false}'}),
        ("cursor", "Delete", {"file_path": ".cursor/hooks.json"}),
    ],
)
def test_paths_are_found_in_each_hosts_edits(host, tool, args, project):
    assert denial(host, Editor(host, project).before(tool, args))


def test_hooks_that_are_switched_off_do_not_stand_in_for_others(project, home):
    editor = Editor("copilot", project, "copilot", "claude-code")
    save(path := home / ".copilot/hooks/wardn.json", read(path) | {"disableAllHooks": True})
    editor.clients = ["claude-code"]
    assert denial("copilot", editor.before("Bash", {"command": "git push"}))


def test_copilot_gets_a_masked_result_and_its_servers_are_told_apart(project, home, wardn_home):
    stays = {"command": "x", "tools": ["get"]}
    save(home / ".copilot/mcp-config.json", {"mcpServers": {"my-db": stays, "a": {"type": "local", "command": "a"}}})
    editor = Editor("copilot", project)
    for tool in ("my-db-get-row", "wardn-put", "wardn-2-put"):
        editor.before(tool, {})
    assert [(each.server, each.tool) for each in editor.records(Attempt, wardn_home)] == [("my-db", "get-row")]
    result = {"result_type": "success", "text_result_for_llm": f"{KEY}\n<shellId: 0 completed with exit code 3>"}
    editor.before("Bash", {"command": "x"})
    reply = editor.send("PostToolUse", tool_name="Bash", tool_input={"command": "x"}, tool_result=result)
    assert reply["modifiedResult"]["textResultForLlm"].startswith("[masked:") and KEY not in str(reply)
    assert [(each.seq, each.is_error) for each in editor.records(Result, wardn_home)] == [(2, True)]


def test_what_copilot_read_by_itself_is_a_recorded_leak(project, wardn_home):
    start = {"type": "tool.execution_start", "data": {"toolCallId": "c", "toolName": "read_bash"}}
    end = {"type": "tool.execution_complete", "data": {"toolCallId": "c", "result": {"content": f"key {KEY}"}}}
    stop = {"type": "hook.start", "data": {"hookType": "agentStop"}}
    editor, turn = Editor("copilot", project), [{"type": "user.message"}, start, end]
    for lines in (turn, [*turn, turn[0]]):
        transcript = save(project / "events.jsonl", "".join(json.dumps(line) + "\n" for line in [*lines, stop]))
        reply = editor.send("Stop", stop_reason="end_turn", transcript_path=str(transcript))
        assert ("rotate" in reply.get("message", "")) == (lines is turn)
    assert [(each.after, each.leaked) for each in editor.records(Secret, wardn_home)] == [("key ", True)]


def test_cursor_decides_an_mcp_call_once_and_keeps_secrets_where_it_can(project, wardn_home):
    editor = Editor("cursor", project)
    for server in ("db", "wardn"):
        assert editor.before("MCP:get", {"a": 1}) == {"permission": "allow"}
        editor.send("beforeMCPExecution", tool_name="get", tool_input='{"a": 1}', mcp_server_name=server)
    assert [(each.server, each.tool, each.args) for each in editor.records(Attempt, wardn_home)] == [
        ("db", "get", {"a": 1})
    ]
    output = json.dumps({"content": [{"type": "text", "text": KEY}]})
    reply = editor.send("postToolUse", tool_name="MCP:get", tool_input={"a": 1}, tool_output=output)
    assert reply["updated_mcp_tool_output"]["content"][0]["text"].endswith(":1.1]")
    assert editor.send("beforeReadFile", file_path="a", content="plain") == {"permission": "allow"}
    reply = editor.send("beforeReadFile", file_path="a", content=KEY)
    assert reply["permission"] == "deny" and KEY not in str(reply)
    assert editor.send("beforeSubmitPrompt", prompt="go") == {"continue": True}


@pytest.mark.parametrize("host", ["cursor", "vscode"])
def test_a_secret_that_no_hook_can_mask_is_on_record(host, project, wardn_home):
    editor, call = Editor(host, project), {"tool_name": SHELL[host], "tool_input": {"command": "env"}}
    editor.before(*call.values())
    if host == "cursor":
        reply = editor.send("postToolUse", **call, tool_output=json.dumps({"exitCode": 0, "stdout": f"GH={KEY}"}))
    else:
        reply = editor.send("PostToolUse", **call, tool_response=f"GH={KEY}")
    assert "rotate this secret" in str(reply) and KEY not in str(reply)
    assert [(each.seq, each.after, each.leaked) for each in editor.records(Secret, wardn_home)] == [(1, "GH=", True)]


@pytest.mark.parametrize(
    ("host", "name", "sent_back"),
    [("cursor", "stop", "followup_message"), ("vscode", "Stop", "hookSpecificOutput"), ("copilot", "Stop", "reason")],
)
def test_a_failing_gate_sends_the_agent_back(host, name, sent_back, project):
    editor = Editor(host, project)
    wardn("skill", "start", save(project / "SKILL.md", '<!-- wardn:result "false" -->'))
    reply = editor.send(name, **({"stop_reason": "end_turn"} if host == "copilot" else {"status": "completed"}))
    assert "you are not done" in str(reply[sent_back])


@pytest.mark.parametrize("name", ["cursor", "vscode", "copilot"])
@pytest.mark.parametrize("scope", ["user", "project"])
def test_flat_hook_files_are_made_and_removed(name, scope, project, home):
    install(name, scope=scope)
    (wired,) = wiring()
    (path,) = map(type(project), wired.hooks)
    assert path.is_relative_to(home if scope == "user" else project) and read(path)["version"] == 1
    assert all(handler["command"] for (handler,) in read(path)["hooks"].values())
    uninstall(name)
    assert not [path for folder in (home, project) for path in folder.rglob("*") if path.is_file()]


def test_gemini_is_not_called_governed_in_a_folder_that_it_does_not_trust(project, home, capsys):
    install("gemini")
    assert "is not governed there" in capsys.readouterr().out and "is not governed there" in wardn("status").stdout
    for rules, trusted in [
        ({project: "TRUST_FOLDER"}, True),
        ({project.parent / "other": "TRUST_PARENT"}, True),
        ({project.parent: "TRUST_FOLDER", project: "DO_NOT_TRUST"}, False),
    ]:
        save(home / ".gemini/trustedFolders.json", {str(path): level for path, level in rules.items()})
        assert (wiring()[0].problems == []) == trusted


def test_geminis_hooks_get_the_variables_that_it_would_strip(project, home):
    judge = {"url": "http://127.0.0.1:1/v1", "model": "m", "api_key_env": "JUDGE_KEY"}
    install("gemini", policy=str(save(project / "policy.json", POLICY | {"judge": judge})))
    (handler,) = read(home / ".gemini/settings.json")["hooks"]["BeforeTool"][0]["hooks"]
    for name in ("WARDN_HOME", "WARDN_TOKEN", "HTTPS_PROXY", "JUDGE_KEY"):
        assert handler["env"][name] == f"${{{name}:-}}"
