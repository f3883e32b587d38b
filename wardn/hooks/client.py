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
from wardn.hooks import link
from wardn.hooks.flags import HookFlags, parse_flags
from wardn.hooks.hosts import all_hosts, host_named
from wardn.hooks.hosts.base import BEFORE, END, STOP, Host, Reply

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LAST_WORDS_S = 1.5  # kept back from the deadline, for the governor's own refusal to arrive


class Late(BaseException):
    """The deadline, or a signal. No `except Exception` on the way may swallow it."""


def main(host_name: str, words: list[str]) -> int:
    started, moment = time.monotonic(), BEFORE  # an event that cannot be read may be a tool call
    try:
        posix.interrupt_with(_interrupt)
        host = host_named(host_name)
        # Not the event's cwd, which moves with the agent: it must not choose its policy by changing folder.
        project = os.environ.get(host.project_variable) or os.getcwd()
        try:
            flags, complaint = parse_flags(words, project), None
        except WardnError as error:
            flags, complaint = HookFlags(), error
        deadline_s = flags.deadline or host.deadline_s
        posix.alarm(deadline_s)
        event = _read_event()
        moment = _moment(host, event["hook_event_name"])
        if complaint:
            raise complaint
        until = started + deadline_s - min(_LAST_WORDS_S, deadline_s / 3)
        reply = _handle(host, moment, event, flags, project, until) if moment else {}
        posix.alarm(0)
    except BaseException as error:
        posix.alarm(0)
        why = str(error) if isinstance(error, WardnError | Late) else f"the hook failed ({error!r}); see `wardn status`"
        if moment == BEFORE:
            sys.stderr.write(f"wardn blocked this call because it cannot decide it: {why}\n")
            return CANNOT
        reply = host.to_person(f"wardn: {why}")  # exit 2 would erase a prompt, or keep the agent from ever stopping
    if reply:
        print(json.dumps(reply))
    return 0


def _interrupt(late: bool) -> None:
    if late:
        raise Late("its deadline passed; try again, or raise both --deadline and the host's hook timeout")
    raise Late("the hook was stopped before it had an answer; try again")


def _read_event() -> "dict[str, Any]":
    data = sys.stdin.buffer.read(link.MAX_EVENT_BYTES + 1)
    if len(data) > link.MAX_EVENT_BYTES:
        raise WardnError(f"the event is larger than {link.MAX_EVENT_BYTES >> 20} MB; do the work in smaller steps")
    try:
        event = json.loads(data.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError) as error:
        raise WardnError(f"the hook's input is not valid JSON ({error}); check the host's hook settings") from None
    if not isinstance(event, dict) or not isinstance(event.get("hook_event_name"), str):
        raise WardnError("the hook's input is not an object with a hook_event_name; check the host's hook settings")
    return event


def _moment(host: Host, name: str) -> str:
    """Empty for an event that is none of wardn's business."""
    if name not in host.moments and any(other.moments.get(name) == BEFORE for other in all_hosts()):
        raise WardnError(f"{name} is no event of {host.name}; name the right host in the `wardn hook` command")
    return host.moments.get(name, "")


def _handle(host: Host, moment: str, sent: "dict[str, Any]", flags: HookFlags, project: str, until: float) -> Reply:
    event = {"host": host.name, "event": sent, "project": project, "home": os.path.expanduser("~")}
    if flags.connect:
        event["token"] = os.environ.get("WARDN_TOKEN", "").strip()

    def send(start: bool = True, **more: object) -> Reply:
        return link.send(flags, event | more, until, ending=moment == END, start=start)

    if moment == STOP:
        from wardn.skills.stop import at_stop

        return at_stop(event, until, send)
    return send()
