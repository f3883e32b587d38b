"""`wardn hook HOST`: one event in, one answer out.

A host starts this for every tool call, so the usual path imports only `json` and modules built into the interpreter.
A host also runs the tool when its hook crashes or is late, so nothing may escape from `main`.
"""

import json
import os
import sys
import time

from wardn.base import posix, trace
from wardn.base.errors import CANNOT, WardnError
from wardn.hooks import link, senders
from wardn.hooks.flags import HookFlags, parse_flags
from wardn.hooks.hosts import all_hosts, host_named
from wardn.hooks.hosts.base import AFTER, BEFORE, END, START, STOP, Host, Reply

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TOO_LARGE = f"the event is larger than {link.MAX_EVENT_BYTES >> 20} MB; do the work in smaller steps"
_READ_BYTES = 8 * link.MAX_EVENT_BYTES  # a result that is too large to screen must still be read, to withhold it
_NO_NAME = "the hook's input is not an object with a hook_event_name; check the host's hook settings"
_TOOL_KEYS = {"tool_name", "toolName", "tool_input", "toolInput", "toolArgs", "tool", "command"}
_LAST_WORDS_S = 1.5  # kept back from the deadline, for the governor's own refusal to arrive


class Late(BaseException):
    """The deadline, or a signal. No `except Exception` on the way may swallow it."""


def main(host_name: str, words: list[str]) -> int:
    started = time.monotonic()
    moment: str | None = BEFORE  # an event that cannot be read may be a tool call
    try:
        posix.interrupt_with(_interrupt)
        named = host_named(host_name)
        posix.alarm(_deadline_s(named, words))
        event, size = _read_event()
        host = senders.sender(named, event)
        event = host.translate(event, own_hook=host is named)
        moment = _moment(host, event)
        # Not the event's cwd, which moves with the agent: it must not choose its policy by changing folder.
        project = host.project(event) or os.getcwd()
        reply: Reply = {}
        if moment is None:
            told = f"wardn: {event['hook_event_name']} is no event of {host.name} that wardn knows, so it does nothing"
            reply = host.to_person(told)
        elif moment and not senders.another_hook_decides(host, named, event["hook_event_name"], project):
            if size > link.MAX_EVENT_BYTES:
                raise WardnError(_TOO_LARGE)
            deadline_s = _deadline_s(host, words)
            until = started + deadline_s - min(_LAST_WORDS_S, deadline_s / 3)
            reply = _handle(host, moment, event, parse_flags(words, project), project, until)
        posix.alarm(0)
    except BaseException as error:
        posix.alarm(0)
        why = str(error) if isinstance(error, WardnError | Late) else f"the hook failed ({error!r}); see `wardn status`"
        if moment == BEFORE:
            sys.stderr.write(f"wardn blocked this call because it cannot decide it: {why}\n")
            return CANNOT
        from wardn.hooks.texts import withheld

        # Exit 2 would leave a result in view, erase a prompt, or keep the agent from ever stopping.
        reply = withheld(host, event, why) if moment == AFTER else host.to_person(f"wardn: {why}")
    sys.stdout.write(host.printed(event, reply))
    return 0


def _deadline_s(host: Host, words: list[str]) -> float:
    try:
        return parse_flags(words).deadline or host.deadline_s
    except WardnError:  # it is reported once the event is known
        return host.deadline_s


def _interrupt(late: bool) -> None:
    if late:
        raise Late("its deadline passed; try again, or raise both --deadline and the host's hook timeout")
    raise Late("the hook was stopped before it had an answer; try again")


def _read_event() -> "tuple[dict[str, Any], int]":
    data = sys.stdin.buffer.read(_READ_BYTES)
    try:
        event = json.loads(data.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError) as error:
        invalid = f"the hook's input is not valid JSON ({error}); check the host's hook settings"
        raise WardnError(_TOO_LARGE if len(data) > link.MAX_EVENT_BYTES else invalid) from None
    if not isinstance(event, dict):
        raise WardnError(_NO_NAME)
    return event, len(data)


def _moment(host: Host, event: "dict[str, Any]") -> "str | None":
    """Empty for an event that is none of wardn's business, and None for one that it does not know."""
    if not isinstance(name := event.get("hook_event_name"), str):
        raise WardnError(_NO_NAME)
    if name in host.moments or name in host.other_events.split():
        return host.moment(event)
    if _TOOL_KEYS & event.keys() or any(other.moments.get(name) == BEFORE for other in all_hosts()):
        raise WardnError(f"{name} is no event of {host.name}; name the right host in the `wardn hook` command")
    return None


def _handle(host: Host, moment: str, sent: "dict[str, Any]", flags: HookFlags, project: str, until: float) -> Reply:
    event: dict[str, object] = {"host": host.name, "event": sent, "project": project, "home": os.path.expanduser("~")}
    event["trace"] = trace.inherited()
    # Each session's commands inherit this list, with that session added.
    if set(os.environ.get("WARDN_MASKED", "").split(":")) - {"", str(sent.get("session_id"))}:
        event["nested"] = True
    if flags.connect:
        event["token"] = os.environ.get("WARDN_TOKEN", "").strip()

    def send(start: bool = True, **more: object) -> Reply:
        return link.send(flags, event | more, until, ending=moment == END, start=start)

    if moment == START:
        from wardn.hooks.output import startup

        startup.add_to_session(host)
        return {}
    if moment == STOP:
        from wardn.skills.stop import at_stop

        return at_stop(event, until, send)
    return send()
