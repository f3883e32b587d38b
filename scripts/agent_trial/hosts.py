"""How to run each agent headless in a scratch home folder, against the scripted model."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from agent_trial.model import Use

NOTES = {"command": sys.executable, "args": [str(Path(__file__).with_name("notes_server.py"))]}


@dataclass
class Host:
    package: str
    client: str  # its name in `wardn install`
    command: list[str]
    shell: Callable[[str], Use]
    mcp: Callable[[str, dict], Use]
    env: Callable[[str], dict[str, str]]  # given the model's URL
    settings: Callable[[str], dict[str, str]]  # likewise: files in the home folder


def codex_config(url):
    return f"""model = "gpt-5.5"
model_provider = "mock"

[mcp_servers.notes]
command = {json.dumps(NOTES["command"])}
args = {json.dumps(NOTES["args"])}
env_vars = ["NOTES_TOKEN"]
default_tools_approval_mode = "approve"

# The scripted model
[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"

[analytics]
enabled = false
"""


SERVERS = {"mcpServers": {"notes": {**NOTES, "env": {"NOTES_TOKEN": "${NOTES_TOKEN}"}}}}
GEMINI_SETTINGS = {
    **SERVERS,
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False},
}

HOSTS = {
    "claude": Host(
        "@anthropic-ai/claude-code",
        "claude-code",
        ["claude", "-p", "go", "--allowedTools", "Bash,mcp__wardn", "--output-format", "stream-json", "--verbose"],
        lambda command: Use("Bash", {"command": command}),
        lambda tool, args: Use(f"mcp__wardn__{tool}", args),
        lambda url: {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "mock",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        },
        lambda _: {".claude.json": json.dumps(SERVERS, indent=2)},
    ),
    "codex": Host(
        "@openai/codex",
        "codex",
        # Nobody is there to trust the hooks in /hooks, and Codex's own sandbox does not start in most containers.
        ["codex", "exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust", "-s", "danger-full-access", "go"],
        lambda command: Use("exec_command", {"cmd": command}),
        lambda tool, args: Use(tool, args, "mcp__wardn"),
        lambda _: {"MOCK_KEY": "mock"},
        lambda url: {".codex/config.toml": codex_config(url)},
    ),
    "gemini": Host(
        "@google/gemini-cli",
        "gemini",
        ["gemini", "-p", "go", "-m", "gemini-2.5-flash", "--skip-trust", "--approval-mode=yolo"],
        lambda command: Use("run_shell_command", {"command": command}),
        lambda tool, args: Use(f"mcp_wardn_{tool}", args),
        lambda url: {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "mock"},
        lambda _: {".gemini/settings.json": json.dumps(GEMINI_SETTINGS, indent=2)},
    ),
    "copilot": Host(
        "@github/copilot",
        "copilot",
        ["copilot", "-p", "go", "--allow-all-tools"],
        lambda command: Use("bash", {"command": command, "description": "a step"}),
        lambda tool, args: Use(f"wardn-{tool}", args),
        lambda url: {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_BASE_URL": url,
            "COPILOT_MODEL": "mock",
        },
        lambda _: {".copilot/mcp-config.json": json.dumps(SERVERS, indent=2)},
    ),
}
