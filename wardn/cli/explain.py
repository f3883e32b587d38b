"""`wardn explain`: how one call is decided."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from wardn.base.assignments import parse_vars
from wardn.base.errors import WardnError
from wardn.base.jsontext import MAX_DEPTH, loads, too_deep
from wardn.base.terminal import clipped
from wardn.cli.options import ForHooks, InProject, PolicyName, Vars
from wardn.cli.output import print_json

if TYPE_CHECKING:
    from wardn.hooks.event import HookEvent
    from wardn.hooks.hosts.base import Host
    from wardn.policy.calls import Call
    from wardn.policy.risks import Wanted
    from wardn.policy.schema import Policy

WIDTH = 400


def explain(
    tool: str,
    args: str = "{}",
    *,
    policy: PolicyName | None = None,
    var: Vars = (),
    hooks: ForHooks = False,
    project: InProject = None,
    server: str | None = None,
    servers: Path | None = None,
    agent: str = "",
    group: tuple[str, ...] = (),
    read_only: bool = False,
    destructive: bool = False,
    tainted: bool = False,
    mark: tuple[str, ...] = (),
    seen: tuple[str, ...] = (),
    loses: Literal["nothing", "saved", "unsaved"] | None = None,
    json: bool = False,
) -> None:
    """Show how a policy decides one call, rule by rule. The call is not made.

    Example: `wardn explain --policy policy.json write_file '{"path": "notes/a.md"}'`

    Parameters
    ----------
    tool
        The server's own name for the tool.
    args
        Its arguments, as a JSON object.
    policy
        A policy file, or a preset: careful, coding, unattended or observe. Default: for a coding agent's own tool,
        the policy of its hooks; else careful.
    server
        The tool's server. Default: the one that has the tool, or that the policy names for it.
    servers
        A servers file, to take the tool's annotations and the server's folders from the real server.
    agent
        The agent that makes the call.
    group
        A group of that agent. Repeat it for more.
    read_only
        The tool is annotated as read-only.
    destructive
        The tool is annotated as destructive.
    tainted
        The agent has read untrusted text.
    mark
        A named mark that the agent bears. Repeat it for more.
    seen
        SET=VALUE: a value that the agent has seen; or said=MESSAGE. Repeat it for more.
    loses
        Suppose that the call loses this. Default: what its targets hold now, to a session that has made no file.
    json
        Print one JSON object.
    """
    from wardn.disk import look
    from wardn.policy.authoring.explain import Supposed, screened
    from wardn.policy.authoring.explain import explain as explain_call
    from wardn.policy.authoring.explain_lines import as_lines
    from wardn.policy.calls import Call, Disk, Hints
    from wardn.policy.loading import door_preset
    from wardn.policy.problems import KnownNames
    from wardn.policy.project import load_in_project
    from wardn.policy.risks import wanted_of
    from wardn.policy.rulebook import Rulebook
    from wardn.policy.schema import mark_names

    call = Call(server or "", tool, _arguments(args), agent)
    host = None if servers else _host_of(call)
    lines = []
    event = host and _event_of(call, host)
    if event:
        from wardn.hooks import tools, workstation

        workstation.prepare(event)
        call = tools.call_of(event, agent)
    if policy is None:
        project = project or Path()
        policy, var = _hooks_policy(host, var) if host else (door_preset(hooks), var)
        lines.append(f"policy: {policy}, " + (f"as the hooks of {host.client} have" if host else "the default"))
    loaded = load_in_project(policy, parse_vars(var), hooks or bool(host), project)
    rules = loaded.policy
    if servers:
        _learn_from_server(call, servers)
    elif not call.server:
        call.server = _named_server(rules, tool)
    if read_only or destructive:
        call.hints = Hints(read_only or None, destructive or None)
    call.groups = group
    argument = Rulebook(rules).shell_argument(tool)
    if event:
        call.veto = call.veto or workstation.governors_veto(event, call, loaded.files)
    else:
        call.disk, call.veto = look(call, argument)
    if loses:
        call.disk = msgspec.structs.replace(call.disk or Disk(), supposed=loses)
    elif any(rule.match.loses for rule in rules.rules) and (wanted := wanted_of(call, argument, rules.weighs_writes)):
        _add_losses(call, wanted, rules)
    past = Supposed([*mark, *mark_names(tainted)], _sets(seen))
    if problem := next(iter(KnownNames(rules).unknown(*past)), ""):
        raise WardnError(problem)
    explanation = explain_call(rules, screened(call, rules), past)
    if json:
        print_json({"policy": policy, **msgspec.structs.asdict(explanation)})
    else:
        print(*(clipped(line, WIDTH) for line in [*lines, *as_lines(explanation, rules.default)]), sep="\n")


def _add_losses(call: "Call", wanted: "Wanted", policy: "Policy") -> None:
    """Ask the project's snapshots, as a session would."""
    import trio

    from wardn.revert.snapshots import losses
    from wardn.revert.snapshots.actor import open_snapshots
    from wardn.revert.snapshots.attribution import Session
    from wardn.run.settings import RunSettings

    async def ask() -> None:
        async with open_snapshots(
            ".", Session(os.urandom(12).hex(), host="explain"), RunSettings(policy="observe")
        ) as store:
            store.configure(policy.snapshots)
            call.disk = await losses.with_losses(call, wanted, store)

    trio.run(ask)


def _arguments(text: str) -> dict[str, Any]:
    try:
        value = loads(text.encode(errors="replace"))
    except ValueError as error:
        raise WardnError(f"the arguments are not valid JSON ({error})") from None
    if not isinstance(value, dict) or too_deep(value):
        raise WardnError(f"the arguments must be a JSON object, nested at most {MAX_DEPTH} levels deep")
    return value


def _sets(pairs: tuple[str, ...]) -> dict[str, list[str]]:
    sets: dict[str, list[str]] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise WardnError(f"--seen takes SET=VALUE, not {pair!r}")
        sets.setdefault(name, []).append(value)
    return sets


def _host_of(call: "Call") -> "Host | None":
    """The coding agent whose own tool this is. A name such as `read_file` may be any server's, and needs --server."""
    from wardn.hooks.hosts import HOOK_HOSTS, host_named

    for host in map(host_named, HOOK_HOSTS):
        own = [*host.shells, *(name for name in f"{host.reads} {host.writes}".split() if name[0].isupper())]
        if call.server == host.name or (not call.server and call.tool in own):
            return host
    return None


def _event_of(call: "Call", host: "Host") -> "HookEvent":
    from wardn.base.project import project_root
    from wardn.hooks.event import HookEvent
    from wardn.hooks.hosts.base import BEFORE

    name = next(name for name, moment in host.moments.items() if moment == BEFORE)
    sent = {"hook_event_name": name, "cwd": str(Path.cwd()), "tool_name": call.tool, "tool_input": call.args}
    return HookEvent(host.name, sent, str(project_root(Path.cwd())), str(Path.home()))


def _hooks_policy(host: "Host", given: Vars) -> tuple[str, Vars]:
    """The policy and variables of the hooks that are installed for this folder, or their default."""
    from wardn.hooks import config_locations
    from wardn.hooks.flags import parse_flags
    from wardn.hooks.install.documents import open_document
    from wardn.hooks.install.doors import doors
    from wardn.hooks.install.project_policy import HOOKS

    installed = doors(config_locations.client(host.client, Path.cwd()), open_document)
    flags = parse_flags(next((door.flags for door in installed if door.kind == HOOKS), []), str(Path.cwd()))
    if flags.connect:
        raise WardnError(f"the hooks of {host.client} ask {flags.connect}; give its policy with --policy")
    return flags.policy, (*flags.var, *given)


def _named_server(policy: "Policy", tool: str) -> str:
    from wardn.cli.server_flags import DEFAULT_NAME
    from wardn.policy.patterns import any_glob
    from wardn.policy.schema import listed

    matches = [rule.match for rule in policy.rules if rule.match.server]
    about_it = [match for match in matches if any_glob(listed(match.tool) or ["*"], tool)]
    names = sorted({match.server or "" for match in about_it or matches})
    if about_it and len(names) > 1:
        raise WardnError(f"say with --server whose tool this is: {', '.join(names)}")
    return names[0] if len(names) == 1 else DEFAULT_NAME


def _learn_from_server(call: "Call", servers: Path) -> None:
    from wardn.mcp.config.servers_file import load_servers
    from wardn.policy.authoring.survey import survey
    from wardn.proxy.servers.address import place_of

    specs = [spec for spec in load_servers(servers) if call.server in ("", spec.name)]
    catalog = survey(specs)
    owners = [spec for spec in specs if call.tool in catalog[spec.name]]
    if not owners:
        named = f"named {call.server} " if call.server else ""
        raise WardnError(f"no server {named}in {servers} has a tool {call.tool}")
    if len(owners) > 1:
        raise WardnError(f"say with --server whose tool this is: {', '.join(spec.name for spec in owners)}")
    call.server, call.place = owners[0].name, place_of(owners[0])
    call.hints = catalog[call.server][call.tool].hints
