"""The hosts' events and answers. The thin client imports this, so it imports nothing."""

BEFORE, AFTER, PROMPT, STOP, END = "before", "after", "prompt", "stop", "end"

_CODEX = {"PreToolUse": BEFORE, "PostToolUse": AFTER, "UserPromptSubmit": PROMPT, "Stop": STOP, "SessionEnd": END}
MOMENTS = {
    "claude": {**_CODEX, "PostToolUseFailure": AFTER},
    "codex": _CODEX,
    "gemini": {"BeforeTool": BEFORE, "AfterTool": AFTER, "BeforeAgent": PROMPT, "AfterAgent": STOP, "SessionEnd": END},
}

# Just under each host's default hook timeout, after which it would run the tool.
DEADLINES_S = {"claude": 590.0, "codex": 590.0, "gemini": 55.0}

MAX_EVENT_BYTES = 64 << 20
PULSE_S = 2.0  # a governor that is still at work on an event says so this often
UNFINISHED = "wardn: you are not done."  # opens what a failing result gate tells the agent

Reply = dict[str, object]  # what the hook prints; an empty one is silence


def refusal(host: str, reason: str) -> Reply:
    return objection(host, reason) if host == "gemini" else _permission("deny", reason)


def question(reason: str) -> Reply:
    """Claude Code only."""
    return _permission("ask", reason)


def objection(host: str, reason: str) -> Reply:
    """At a stop, send the agent back to work. After a tool, in Codex and Gemini, replace its result."""
    return {"decision": "deny" if host == "gemini" else "block", "reason": reason}


def to_person(message: str) -> Reply:
    return {"systemMessage": message}


def _permission(decision: str, reason: str) -> Reply:
    specific = {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": specific}
