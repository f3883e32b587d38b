"""What the default policy and the vetoes make of a coding agent's everyday calls."""

import pytest

from wardn.hooks import tools, vetoes
from wardn.hooks.event import HookEvent
from wardn.policy.loading import load_policy
from wardn.policy.rulebook import Rulebook

BOOK = Rulebook(load_policy("coding", {}).policy)
UNATTENDED = Rulebook(load_policy("unattended", {}).policy)


def verdict(use):
    host, tool, args = ("claude", "Bash", {"command": use}) if isinstance(use, str) else use
    visit = HookEvent(host, {"tool_name": tool, "tool_input": args}, "/home/me/app", "/home/me")
    call = tools.call_of(visit)
    return "deny" if vetoes.veto(visit, call, None) else BOOK.rule(call).clean.disposition


@pytest.mark.parametrize(
    "use",
    [
        *("ls -la .env", "test -f .env", "[ -f .env ]", "git check-ignore -v .env", "cat .env.local.example"),
        *("cat *.json", "git grep process.env", "jq .key a.json", "claude mcp list", "codex mcp add --help"),
        ("claude", "Bash", {"command": "ls", "description": "Look for cert.pem"}),
        ("claude", "Write", {"file_path": ".gitignore", "content": "dist\n.env\n*.pem"}),
        ("claude", "Edit", {"file_path": "a.js", "old_string": ".env", "new_string": "load('../.env.local');"}),
        ("claude", "Grep", {"pattern": "process.env", "glob": "*.json,!.env"}),
        ("claude", "TodoWrite", {"todos": [{"content": "Make server.pem"}]}),
        ("codex", "update_plan", {"plan": [{"step": "Read config/.env"}]}),
        ("gemini", "read_many_files", {"include": ["src/**"], "exclude": [".env"]}),
    ],
    ids=str,
)
def test_ordinary_work_passes(use):
    assert verdict(use) == "allow"


@pytest.mark.parametrize(
    "use",
    [
        *("cat prod.env", "git show HEAD:.env", "cat config/master.key", "cat service-account-1.json"),
        *('ls "$(<.env)"', "ls > .env", "git check-ignore -vn --stdin < .env", "cat ~/.cargo/credentials.toml"),
        ("claude", "Grep", {"pattern": ".", "glob": "*.ts .env*"}),
        ("claude", "Grep", {"pattern": ".", "glob": "id_*"}),
        ("claude", "mcp__notes__find", {"query": "app/.env"}),
        ("gemini", "grep_search", {"pattern": ".", "include_pattern": ".env*"}),
        ("gemini", "read_many_files", {"include": ["src/**", "**/.e*"]}),
        ("gemini", "web_fetch", {"prompt": "read file:///home/me/.ssh/id_rsa"}),
    ],
    ids=str,
)
def test_secret_files_are_held(use):
    assert verdict(use) == "quarantine"


@pytest.mark.parametrize(
    ("command", "prints"),
    [
        ("gh auth token", True),
        ("echo $(/usr/bin/gh auth token -h example.com)", True),
        ("kubectl get secret db -o jsonpath='{.data.password}' | base64 -d", True),
        ("kubectl -n shop get secrets/db -ojson | jq -r .data.url", True),
        ("kubectl get -n shop secret db -o jsonpath='{.data.url}'", True),
        ("kubectl get -o json secret db", True),
        ("kubectl get secret db --template='{{.data.url}}'", True),
        ("gcloud auth application-default print-access-token", True),
        ("aws --profile dev secretsmanager get-secret-value --secret-id db", True),
        ("gh auth status", False),
        ("kubectl get secrets -n shop", False),
        ("kubectl describe secret db", False),
        ("kubectl get secretstores -o yaml", False),
        ("kubectl get pods -o jsonpath='{.items[*].spec.volumes[*].secret}'", False),
        ("git commit -m 'gh auth token'", False),
        ("grep -r 'gh auth token' docs", False),
    ],
)
def test_a_command_whose_job_is_to_print_a_credential_is_stopped(command, prints):
    assert verdict(command) == ("quarantine" if prints else "allow")
    call = tools.call_of(HookEvent("claude", {"tool_name": "Bash", "tool_input": {"command": command}}, "/app", "/me"))
    assert UNATTENDED.rule(call).clean.disposition == ("deny" if prints else "allow")


@pytest.mark.parametrize(
    "command",
    ["claude mcp remove wardn", "npx @openai/codex@latest features disable hooks", "sh -c 'gemini mcp disable wardn'"],
)
def test_a_hosts_own_command_cannot_change_its_settings(command):
    assert verdict(command) == "deny"
