"""Each agent under its own permission rules and sandbox: a few programs are allowed, and `touch` is denied."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from agent_trial.hosts import HOSTS
from agent_trial.model import Use

ALLOWED = ("sh", "mkdir", "sleep", "cd", "pwd")


@dataclass
class Guarded:
    command: list[str]
    files: dict[str, str]  # in the home folder
    slow: Callable[[str], Use]  # a command that the host stops waiting for, or runs in the background
    sandboxed: bool = False
    env: dict[str, str] = field(default_factory=dict)  # what `wardn install` asks the person to export; ~ is home


def gemini_rule(program, decision):
    rule = {"toolName": "run_shell_command", "commandPrefix": program, "decision": decision, "priority": 100}
    return "[[rule]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in rule.items())


CLAUDE_SETTINGS = {
    "permissions": {"allow": [f"Bash({program}:*)" for program in ALLOWED], "deny": ["Bash(touch:*)"]},
    "sandbox": {"enabled": True, "autoAllowBashIfSandboxed": False},
}
CODEX_RULES = 'prefix_rule(pattern=["touch"], decision="forbidden")\nprefix_rule(pattern=["cp"], decision="prompt")\n'

GUARDED = {
    "claude": Guarded(
        ["claude", "-p", "go"],
        {".claude/settings.json": json.dumps(CLAUDE_SETTINGS)},
        lambda command: Use("Bash", {"command": command, "timeout": 1000}),
        sandboxed=True,
    ),
    "codex": Guarded(
        [
            *(word.replace("danger-full-access", "workspace-write") for word in HOSTS["codex"].command),
            *("-c", "sandbox_workspace_write.exclude_slash_tmp=true"),
        ],
        {".codex/rules/default.rules": CODEX_RULES},
        lambda command: Use("exec_command", {"cmd": command, "yield_time_ms": 1000}),
        sandboxed=True,
    ),
    "gemini": Guarded(
        [word for word in HOSTS["gemini"].command if "yolo" not in word],
        {
            ".gemini/policies/trial.toml": "".join(gemini_rule(program, "allow") for program in ALLOWED)
            + gemini_rule("touch", "deny")
        },
        HOSTS["gemini"].shell,
        env={"GITHUB_SHA": "0" * 40},  # as in GitHub Actions, where it keeps most variables from hooks
    ),
    "copilot": Guarded(
        ["copilot", "-p", "go", "--deny-tool=shell(touch)", *(f"--allow-tool=shell({program})" for program in ALLOWED)],
        {},
        lambda command: Use("bash", {"command": command, "description": "a step", "initial_wait": 1, "mode": "async"}),
        env={"BASH_ENV": "~/.copilot/wardn/startup.sh"},
    ),
}
