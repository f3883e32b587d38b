"""`wardn hook HOST`: one event in, one answer out.

A host starts this for every tool call, so the usual path imports only `json` and modules built into the interpreter.
A host also runs the tool when its hook crashes or is late, so nothing may escape from `main`.
"""

import json
import os
import sys
import time

from wardn.base import posix
from wardn.base.errors import CANNOT, WardnError
from wardn.hooks import events, link
from wardn.hooks.events import BEFORE, END, MOMENTS, STOP, Reply

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PATHS = ("ledger", "queue", "sign-key")
_SECONDS = ("deadline", "idle")
_FLAGS = (*_PATHS, *_SECONDS, "policy", "var", "run-id", "presence", "job", "connect")
_PROJECT_VARIABLES = {"claude": "CLAUDE_PROJECT_DIR", "gemini": "GEMINI_PROJECT_DIR"}
_LAST_WORDS_S = 1.5  # kept back from the deadline, for the governor's own refusal to arrive


class Late(BaseException):
    """The deadline, or a signal. No `except Exception` on the way may swallow it."""


def main(host: str, words: list[str]) -> int:
    started, moment = time.monotonic(), BEFORE  # an event that cannot be read may be a tool call
    try:
        posix.interrupt_with(_interrupt)
        try:
            flags, complaint = parse_flags(words), None
        except WardnError as error:
            flags, complaint = {}, error
        deadline_s = flags.get("deadline", events.DEADLINES_S[host])
        posix.alarm(deadline_s)
        event = _read_event()
        moment = _moment(host, event["hook_event_name"])
        if complaint:
            raise complaint
        until = started + deadline_s - min(_LAST_WORDS_S, deadline_s / 3)
        reply = _handle(host, moment, event, flags, until) if moment else {}
        posix.alarm(0)
    except BaseException as error:
        posix.alarm(0)
        why = str(error) if isinstance(error, WardnError | Late) else f"the hook failed ({error!r}); see `wardn status`"
        if moment == BEFORE:
            sys.stderr.write(f"wardn blocked this call because it cannot decide it: {why}\n")
            return CANNOT
        reply = events.to_person(f"wardn: {why}")  # exit 2 would erase a prompt, or keep the agent from ever stopping
    if reply:
        print(json.dumps(reply))
    return 0


def parse_flags(words: list[str]) -> "dict[str, Any]":
    flags: dict[str, Any] = {"var": {}}
    rest = iter(words)
    for word in rest:
        name, joined, value = word.removeprefix("--").partition("=")
        if not word.startswith("--") or name not in _FLAGS:
            raise WardnError(f"the hook command has an unknown option {word}; see `wardn hook --help`")
        if not (value := value if joined else next(rest, "")):
            raise WardnError(f"the hook command's --{name} needs a value")
        if name == "var":
            if "=" not in value:
                raise WardnError(f"the hook command's --var {value} must be NAME=VALUE")
            flags[name].update([value.split("=", 1)])
        elif name not in _SECONDS:
            flags[name] = value
        elif value.replace(".", "", 1).isdecimal() and 0 < float(value) < 1e7:
            flags[name] = float(value)
        else:
            raise WardnError(f"the hook command's --{name} needs a number of seconds, not {value}")
    if "connect" in flags and (
        ignored := [name for name in flags if flags[name] and name not in ("connect", *_SECONDS)]
    ):
        raise WardnError(f"with --connect the run belongs to `wardn serve`; take --{ignored[0]} off the hook command")
    return flags


def _interrupt(late: bool) -> None:
    if late:
        raise Late("its deadline passed; try again, or raise both --deadline and the host's hook timeout")
    raise Late("the hook was stopped before it had an answer; try again")


def _read_event() -> "dict[str, Any]":
    data = sys.stdin.buffer.read(events.MAX_EVENT_BYTES + 1)
    if len(data) > events.MAX_EVENT_BYTES:
        raise WardnError(f"the event is larger than {events.MAX_EVENT_BYTES >> 20} MB; do the work in smaller steps")
    try:
        event = json.loads(data.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError) as error:
        raise WardnError(f"the hook's input is not valid JSON ({error}); check the host's hook settings") from None
    if not isinstance(event, dict) or not isinstance(event.get("hook_event_name"), str):
        raise WardnError("the hook's input is not an object with a hook_event_name; check the host's hook settings")
    return event


def _moment(host: str, name: str) -> str:
    """Empty for an event that is none of wardn's business."""
    if name not in MOMENTS[host] and any(moments.get(name) == BEFORE for moments in MOMENTS.values()):
        raise WardnError(f"{name} is no event of {host}; name the right host in the `wardn hook` command")
    return MOMENTS[host].get(name, "")


def _handle(host: str, moment: str, event: "dict[str, Any]", flags: "dict[str, Any]", until: float) -> Reply:
    # Not the event's cwd, which moves with the agent: it must not choose its policy by changing folder.
    project = os.environ.get(_PROJECT_VARIABLES.get(host, "")) or os.getcwd()
    visit = {"host": host, "event": event, "project": project, "home": os.path.expanduser("~")}
    if "connect" in flags:
        visit["token"] = os.environ.get("WARDN_TOKEN", "").strip()

    def send(start: bool = True, **more: object) -> Reply:
        return link.send(_run(host, event, flags, project), visit | more, until, ending=moment == END, start=start)

    if moment == STOP:
        from wardn.skills.stop import at_stop

        return at_stop(visit, until, send)
    return send()


def _run(host: str, event: "dict[str, Any]", flags: "dict[str, Any]", project: str) -> "dict[str, Any]":
    """What the session's governor is started with."""
    run = {"policy": "coding", **flags, "host": host, "project": project, "session": str(event.get("session_id", ""))}
    for name in (*_PATHS, "policy"):
        if name in run and not (name == "policy" and run[name].isalpha()):  # a bare word may be a preset
            run[name] = os.path.normpath(os.path.join(project, os.path.expanduser(run[name])))
    return run
