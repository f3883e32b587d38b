"""A host's tool call, as a call for the governor."""

from wardn.base.errors import WardnError
from wardn.hooks.event import HookEvent
from wardn.policy.argument_names import SHELL_TOOLS
from wardn.policy.calls import NO_HINTS, READ_ONLY, Call, Hints, Place

_WRITES = Hints(read_only_hint=False, destructive_hint=False)
_DESTROYS = Hints(read_only_hint=False, destructive_hint=True)


def call_of(event: HookEvent, agent: str = "") -> Call:
    name, args = event.sent.get("tool_name"), event.sent.get("tool_input")
    if not isinstance(name, str) or not name:
        raise WardnError("the event has no tool_name; check the host's hook settings")
    host = event.host
    server, tool = host.mcp_names(event.sent) or (host.name, name)
    hints = _WRITES if name in host.writes.split() else NO_HINTS
    if name in host.reads.split():
        hints = READ_ONLY
    if isinstance(args, str) and name not in host.shells:
        args = {"input": args}  # a tool that takes free text
    if not isinstance(args, dict):
        raise WardnError(f"the tool_input of {name} is not an object; check the host's hook settings")
    if host.needs_command(name, args) and not isinstance(args.get("command"), str | list):
        raise WardnError(f"the tool_input of {name} has no command; call the tool again with one")
    if host.destroys(name, args):
        hints = _DESTROYS
    place = Place(bases=(event.cwd,), home=event.home)
    call = Call(event.server or server, tool, args, agent, hints, place, hosted=True, veto=event.veto, disk=event.disk)
    call.conversation, call.groups, call.known = event.conversation, event.groups, tuple(event.known)
    return call


def is_built_in(event: HookEvent) -> bool:
    return event.host.mcp_names(event.sent) is None


def is_shell(event: HookEvent) -> bool:
    return event.sent.get("tool_name") in event.host.shells


def shell_argument(event: HookEvent, call: Call) -> str | None:
    return "command" if is_shell(event) else SHELL_TOOLS.get(call.tool)


def is_unknown_shell(event: HookEvent, call: Call) -> bool:
    """A built-in tool that wardn does not know and that takes a command: perhaps of a host that passes for this one."""
    return call.hints == NO_HINTS and "command" in call.args and is_built_in(event) and not is_shell(event)
