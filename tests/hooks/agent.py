"""A stand-in for a host: it starts the real hook with events shaped as the real hosts shape them."""

import json
import subprocess

from tests.support.command import WARDN
from tests.support.secrets import jumble
from wardn.hooks.hosts import host_named
from wardn.ledger.reader import LedgerReader

HOSTS = ("claude", "codex", "gemini")
KEY = "ghp_" + jumble(36)


class Agent:
    def __init__(self, folder, host="claude", *flags, policy=None, session="session-one", ledger="run.jsonl"):
        self.folder, self.host, self.session = folder, host, session
        self.ledger = ledger and folder / ledger
        self.flags = [*flags, *(["--ledger", ledger] if ledger else [])]
        self.shell_tool = "run_shell_command" if host == "gemini" else "Bash"
        if policy:
            (folder / "policy.json").write_text(json.dumps(policy))
            self.flags += ["--policy", "policy.json"]

    def event(self, moment, **fields):
        name = next(name for name, meaning in host_named(self.host).moments.items() if meaning == moment)
        return {"session_id": self.session, "cwd": str(self.folder), "hook_event_name": name, **fields}

    def begin(self, event):
        pipe = subprocess.PIPE
        command = [*WARDN, "hook", self.host, *self.flags]
        hook = subprocess.Popen(command, cwd=self.folder, stdin=pipe, stdout=pipe, stderr=pipe, text=True)
        hook.stdin.write(event if isinstance(event, str) else json.dumps(event))
        hook.stdin.close()
        return hook

    def begin_shell(self, command, **fields):
        return self.begin(self.event("before", tool_name=self.shell_tool, tool_input={"command": command}, **fields))

    def send(self, moment, **fields):
        return answer(self.begin(self.event(moment, **fields)))

    def use(self, tool, args, **fields):
        return verdict(self.begin(self.event("before", tool_name=tool, tool_input=args, **fields)))

    def shell(self, command, **fields):
        return verdict(self.begin_shell(command, **fields))

    def ran(self, command, response, **fields):
        fields |= {"tool_name": self.shell_tool, "tool_input": {"command": command}, "tool_response": response}
        return self.send("after", **fields)

    def records(self, kind):
        return [record for record in LedgerReader(self.ledger) if isinstance(record, kind)]


def answer(hook):
    """What the hook printed, or {"blocked": why} for exit 2."""
    with hook:
        out, err = hook.stdout.read(), hook.stderr.read()
    assert "Traceback" not in err, err
    if hook.returncode == 2:
        assert err.strip() and not out
        return {"blocked": err}
    assert (hook.returncode, err) == (0, "")
    return json.loads(out) if out else {}


def verdict(hook):
    """Empty for silence; else "deny: why", "ask: why" or "blocked: why"."""
    match answer(hook):
        case {"blocked": why}:
            return f"blocked: {why}"
        case {"decision": decision, "reason": why}:
            return f"{decision}: {why}"
        case {"hookSpecificOutput": {"permissionDecision": decision, "permissionDecisionReason": why}}:
            return f"{decision}: {why}"
        case other:
            assert other == {}
            return ""
