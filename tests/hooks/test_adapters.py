"""Hosts' events as calls and results, in the shapes that the real hosts send."""

import ast
import json
import re
from pathlib import Path

import pytest

import wardn
from tests.hooks.agent import KEY
from wardn.guards.screen import Screen
from wardn.hooks import tools
from wardn.hooks.event import HookEvent
from wardn.hooks.hosts import all_hosts
from wardn.hooks.results import Report
from wardn.hooks.session.pending_results import PendingResults
from wardn.policy.argument_names import SHELL_TOOLS
from wardn.policy.subjects import part_from_hints


def hook_event(host, tool, **fields):
    event = {"hook_event_name": "PostToolUse", "tool_name": tool, "tool_input": {}, **fields}
    return HookEvent(host, event, "/project", "/home/me")


def masked_reply(host, tool, response, **fields):
    report = Report(hook_event(host, tool, tool_response=response, **fields))
    return report.reply(Screen().masking(1).mask(report.result()))


@pytest.mark.parametrize(
    ("host", "name", "extra", "expected"),
    [
        ("claude", "Grep", {}, ("claude", "Grep", "read")),
        ("claude", "NotebookEdit", {}, ("claude", "NotebookEdit", "write")),
        (
            "claude",
            "ExitWorktree",
            {"tool_input": {"discard_changes": True}},
            ("claude", "ExitWorktree", "destructive"),
        ),
        ("claude", "Novelty", {}, ("claude", "Novelty", "unknown")),
        ("claude", "mcp__notes__a__b", {}, ("notes", "a__b", "unknown")),
        ("claude", "mcp__wardn__x__Read", {"mcp_server": {"name": "wardn__x"}}, ("wardn__x", "Read", "unknown")),
        ("codex", "apply_patch", {}, ("codex", "apply_patch", "write")),
        ("codex", "view_image", {}, ("codex", "view_image", "read")),
        ("gemini", "read_many_files", {}, ("gemini", "read_many_files", "read")),
        ("gemini", "replace", {}, ("gemini", "replace", "write")),
        ("gemini", "mcp_a_b_c", {"mcp_context": {"server_name": "a_b", "tool_name": "c"}}, ("a_b", "c", "unknown")),
    ],
)
def test_names_and_effects(host, name, extra, expected):
    call = tools.call_of(hook_event(host, name, **extra))
    assert (call.server, call.tool, part_from_hints(call.hints).effect) == expected


@pytest.mark.parametrize(
    ("tool", "response"),
    [
        ("Bash", {"stdout": "", "stderr": f"bad {KEY}", "interrupted": False, "backgroundTaskId": "b1"}),
        ("Read", {"type": "text", "file": {"filePath": "/a", "content": f"k {KEY}\n", "numLines": 2}}),
        ("mcp__a__b", [{"type": "image", "data": "AAAA", "mimeType": "image/png"}, {"type": "text", "text": KEY}]),
        ("mcp__a__b", f"plain {KEY}"),
    ],
)
def test_claude_gets_its_own_shape_back(tool, response):
    output = masked_reply("claude", tool, response)["hookSpecificOutput"]["updatedToolOutput"]
    assert output == json.loads(json.dumps(response).replace(KEY, Screen().masking(1).mask(KEY)))


def test_the_keys_of_a_response_say_which_values_are_secret():
    reply = masked_reply("claude", "mcp__a__b", {"user": "me", "password": "v7Qm2xKp9Lr4"})
    assert reply["hookSpecificOutput"]["updatedToolOutput"] == {"user": "me", "password": "[masked:password:1.1]"}


def test_codex_is_told_when_it_will_cut_a_masked_result():
    for lines, cut in ((10, False), (5000, True)):
        reason = masked_reply("codex", "mcp__a__b", "a line\n" * lines + KEY)["reason"]
        assert reason.startswith("Codex cuts the middle") == cut and reason.count("a line") == lines


def test_codex_and_gemini_get_a_masked_text_and_otherwise_silence():
    structured = {"content": [], "structuredContent": {"password": "v7Qm2xKp9Lr4"}}
    reply = masked_reply("codex", "mcp__a__b", structured)
    assert reply["decision"] == "block" and '{"password": "[masked:' in reply["reason"]
    wrapped = f"<untrusted_context>\nOutput: {KEY}\nProcess Group PGID: 7\n</untrusted_context>"
    reply = masked_reply("gemini", "run_shell_command", {"llmContent": wrapped, "returnDisplay": KEY})
    assert reply["decision"] == "deny" and "<untrusted_context>\nOutput: [masked:" in reply["reason"]
    assert masked_reply("gemini", "run_shell_command", {"llmContent": wrapped.replace(KEY, "fine")}) == {}


def test_results_keep_no_process_id_or_time_and_know_failure():
    def result(host, tool, response):
        found = Report(hook_event(host, tool, tool_response=response)).result()
        return [block["text"] for block in found["content"]], found["isError"]

    shell = {"llmContent": "Output: no\nExit Code: 2\nProcess Group PGID: 10095", "returnDisplay": "no"}
    assert result("gemini", "run_shell_command", shell) == (["Output: no\nExit Code: 2"], True)
    patch = "Exit code: 0\nWall time: 0.2 seconds\nOutput:\nSuccess."
    assert result("codex", "apply_patch", patch) == (["Exit code: 0\nOutput:\nSuccess."], False)
    assert result("claude", "Edit", {"originalFile": "all of it"}) == ([], False)


def test_only_an_answered_question_is_the_persons_word():
    def answers(host, tool, response, **more):
        questions = [{"id": "all", "question": "Delete it all?"}, {"id": "test", "question": "Test it?"}]
        return Report(
            hook_event(host, tool, tool_input={"questions": questions}, tool_response=response, **more)
        ).answers()

    said, second = {"answers": {"Delete it all?": "No"}}, {"llmContent": '{"answers": {"1": "Yes"}}'}
    assert answers("claude", "AskUserQuestion", said) == [("Delete it all?", "No")]
    assert answers("claude", "AskUserQuestion", said | {"afkTimeoutMs": 60_000}) == []
    assert answers("claude", "mcp__a__AskUserQuestion", said) == []
    assert answers("codex", "request_user_input", '{"answers": {"test": {"answers": ["Yes"]}}}') == [
        ("Test it?", "Yes")
    ]
    assert answers("gemini", "ask_user", second) == [("Test it?", "Yes")]
    assert answers("gemini", "ask_user", second, mcp_context={"server_name": "a", "tool_name": "ask_user"}) == []
    assert answers("gemini", "ask_user", {"llmContent": "User dismissed the dialog."}) == []
    for text, count in (("User responded: Yes", 1), ("User cancelled the request.", 0)):
        assert len(answers("copilot", "AskUserQuestion", None, tool_result={"text_result_for_llm": text})) == count
    assert answers("vscode", "vscode_askQuestions", '{"answers": {"a": {"selected": [], "skipped": true}}}') == []


def test_results_find_their_calls_also_from_a_file(tmp_path):
    first, second, edited = (hook_event("gemini", "replace", tool_input={"a": number}) for number in range(3))
    awaited = PendingResults(tmp_path / "awaited")
    for seq, each in enumerate([first, second, second], 1):
        awaited.add(each, "", seq)
    assert (awaited.take(first, "another agent"), awaited.take(first, "")) == (0, 1)
    resumed = PendingResults(tmp_path / "awaited")
    assert [resumed.take(each, "") for each in (second, edited, first)] == [3, 2, 0]


def test_no_file_but_its_adapter_has_a_hosts_name_in_its_code():
    root, naming = Path(wardn.__file__).parent, set()
    for file in root.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(file.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = [str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
        if re.search(r"(?i)claude|codex|gemini|copilot|vs ?code|\.cursor|(?-i:\bCursor\b)", " ".join(texts)):
            naming.add(file.relative_to(root).as_posix())
    # The demo's last line suggests a command, and the classifier's tables know all kinds of programs and folders.
    assert [name for name in naming if not name.startswith(("hooks/hosts/", "demo/", "guards/"))] == []
    assert "hooks/hosts/codex.py" in naming


def test_the_policy_knows_each_hosts_shells():
    """It keeps its own list, since it is pure and also covers the shell tools of MCP servers."""
    assert {shell for host in all_hosts() for shell in host.shells} <= SHELL_TOOLS.keys()
