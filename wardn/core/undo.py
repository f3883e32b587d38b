"""Working out, while a call runs, how to undo it later."""

import hashlib
import re
from typing import Any

import msgspec

from wardn.base.jsontext import dumps, loads, strings
from wardn.base.utf8 import to_bytes
from wardn.core.answers import Answer, is_text, text_of
from wardn.core.records import Step
from wardn.policy import templates
from wardn.policy.patterns import compile_regex
from wardn.policy.schema import DEFAULT_ABSENT, CaptureSpec, InverseSpec, Rule, listed

State = dict[str, Any]  # {"exists": true, "value": TEXT}, {"exists": false}, or why neither is known

_LOSS = re.compile("[\ufffd\ud800-\udfff]")
_FOLDER = r"(?i)EISDIR|is a directory"
_MISSING_TOOL = r"(?i)\b(unknown|no such) (tool|method)|\b(tool|method)\W+(\S+\s+)?(not found|does not exist)"
# Something else is missing, on the way to the target. A rule that names its own `absent` pattern knows better.
_MISSING_WAY = (
    r"(?i)no such (host|device|process|module)|\bspawn \S+ ENOENT|\b(host|server|session|command|module|token|"
    r"credentials?|api key)( \S+)? (not found|does not exist)"
)
_QUOTED_PATH = re.compile("'/[^'\n]*'|\"/[^\"\n]*\"")


class Plan(msgspec.Struct):
    undo: Step | list[Step] | None
    check: dict[str, Any] | None


def capture_args(spec: CaptureSpec, args: dict[str, Any]) -> dict[str, Any] | None:
    """The arguments of the capture's read; None if the call lacks one that it needs."""
    try:
        return {
            name: args[source]
            if source in args or not source.startswith("$")
            else templates.fill(source, {"args": args})
            for name, source in spec.args_from.items()
        }
    except (KeyError, templates.UnresolvedError):
        return None


def read_state(answer: Answer | None, absent: str, args: dict[str, Any], *, to_compare: bool = False) -> State:
    """What a capture's read, made with `args`, proves about its target.

    A state that is only `to_compare` is never written back, so a binary file or a folder has a value there too.
    """
    if answer is None:
        return {"failed": "the server gave no answer"}
    try:
        if answer.failed:
            if _says(absent, answer.text(), args):
                return {"exists": False}
            message = answer.text()[:500]
            is_folder = to_compare and _says(_FOLDER, message, args)
            return {"exists": True, "value": message} if is_folder else {"failed": message}
        content = answer.get("content")
    except ValueError as error:
        return {"failed": str(error)}
    text = text_of(content)
    if not isinstance(content, list) or not all(map(is_text, content)):
        return {"exists": True, "value": dumps(content, sort=True).decode()} if to_compare else {"lossy": True}
    return {"lossy": True} if not to_compare and is_lossy(text) else {"exists": True, "value": text}


def state_digest(state: State) -> str:
    return hashlib.sha256(dumps(state)).hexdigest()


def is_lossy(text: str) -> bool:
    """Whether the text shows that bytes were lost in decoding it."""
    return not text.isascii() and _LOSS.search(text) is not None


def _says(pattern: str, message: str, args: dict[str, Any]) -> bool:
    # Errors quote their arguments, and "permission denied: not found.txt" proves no absence.
    says = compile_regex(pattern)
    for value in strings(args):
        if says(value):
            message = message.replace(value, " ")
    message = _QUOTED_PATH.sub(" ", message)  # a server may quote the path that it resolved the argument to
    if pattern == DEFAULT_ABSENT and compile_regex(_MISSING_WAY)(message):
        return False
    return bool(says(message)) and not compile_regex(_MISSING_TOOL)(message)


def fingerprint(text: str) -> str:
    return hashlib.sha256(to_bytes(text)).hexdigest()


def check_for(state: State) -> dict[str, Any] | None:
    """The drift check that holds for as long as the target stays in this state."""
    if "exists" not in state:
        return None
    return {"sha256": fingerprint(state["value"])} if state["exists"] else {"expect_absent": True}


def tools_needed(rule: Rule) -> set[str]:
    """What the call's own server must have for the rule's recipe."""
    own = [step for step in listed(rule.inverse) if not step.server]
    return {step.tool for step in (rule.capture, *own) if step}


def needs_second_capture(rule: Rule) -> bool:
    steps = listed(rule.inverse)
    return bool(rule.capture and steps) and all(step.expect is None for step in steps)


def plan(rule: Rule, args: dict[str, Any], state: State | None, result: Answer | None) -> Plan:
    """The undo and its check, as far as they can be known from the capture and, once there is one, the result."""
    steps: list[InverseSpec] = listed(rule.inverse)
    if not steps or (state is not None and "exists" not in state):
        return Plan(None, None)
    existed = state is None or state["exists"]
    calls = [
        Step(call.tool, call.args, step.server) for step in steps if (call := step if existed else step.when_absent)
    ]
    expect = next((step.expect for step in steps if step.expect is not None), None)
    used = templates.roots([expect, *(call.args for call in calls)])
    context: dict[str, Any] = {"args": args}
    if state is not None and "capture" in used:
        parsed = _parsed(state.get("value", ""))
        context["capture"] = {**(parsed if isinstance(parsed, dict) else {}), "json": parsed, **state}
    if result is not None and not result.failed and "result" in used:
        context["result"] = result_view(result)
    return Plan(_undo(calls, context), _check(expect, context))


def _undo(calls: list[Step], context: dict[str, Any]) -> Step | list[Step] | None:
    try:
        steps = [Step(call.tool, templates.fill(call.args, context), call.server) for call in calls]
    except templates.UnresolvedError:
        return None
    return steps[0] if len(steps) == 1 else steps or None


def _check(expect: str | None, context: dict[str, Any]) -> dict[str, Any] | None:
    if expect == templates.ABSENT:
        return {"expect_absent": True}
    try:
        return None if expect is None else {"expect": templates.fill(expect, context)}
    except templates.UnresolvedError:
        return None


def result_view(answer: Answer) -> Any:
    """`$result`: the structured content, or else the JSON in the text; beside it, the result's own fields."""
    fields = answer.decoded()
    text = text_of(fields.get("content"))
    data = fields.get("structuredContent") or _parsed(text)
    if isinstance(data, list):
        return data
    if data == {"result": text} and isinstance(inner := _parsed(text), dict):  # how the Python SDK returns a text
        data = inner | data
    return {**fields, "value": text, **(data if isinstance(data, dict) else {})}


def _parsed(text: str) -> Any:
    try:
        return loads(to_bytes(text)) if text.lstrip()[:1] in ("{", "[") else None
    except ValueError:
        return None
