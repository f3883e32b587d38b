"""Planning an install: wardn's hooks go into the client's settings, and its servers move behind the gate."""

from pathlib import Path

from wardn.base.errors import WardnError
from wardn.base.home import installed_path
from wardn.hooks import config_locations
from wardn.hooks.config_locations import (
    GATE_NAMES,
    Client,
    Scope,
    Table,
    project_folders,
    proxies_in,
)
from wardn.hooks.install import entries, handlers, project_policy, shell_startup
from wardn.hooks.install.backups import Backups, short_hash
from wardn.hooks.install.documents import Document, open_document
from wardn.hooks.install.doors import describe_changes, doors, missing_variables, needed_variables
from wardn.hooks.install.flags import Flags, values
from wardn.hooks.install.plan import Plan
from wardn.hooks.install.project_policy import HOOKS, PROXY
from wardn.hooks.install.unproxyable import MoveCheck
from wardn.mcp.config.server_entry import parse_entry


def servers_path(client: Client, table: Table) -> Path:
    """In the state folder, because entries hold keys that a project's own files may be committed with."""
    return installed_path() / f"{client.name}-{table.scope}-{short_hash(table.path, *table.keys)}{table.path.suffix}"


def plan_install(
    client: Client, scopes: tuple[Scope, ...], given: list[str], kinds: tuple[str, ...] = (HOOKS, PROXY)
) -> Plan:
    """`given` are flags for these kinds of door."""
    plan = Plan(client.project, installing=True)
    tables = [table for table in client.tables if table.scope in scopes]
    if not tables:
        raise WardnError(f"{client.name} has no settings for a project here; leave out --scope")
    before = doors(client, plan.open)
    for kind in kinds if given and "project" in scopes else ():
        users = [door for door in before if door.kind == kind and door.scope not in scopes]
        if users and any(values(flags, "--connect") for flags in (given, *(door.flags for door in users))):
            raise WardnError(f"the user's {kind} settings apply here too, and --connect is for all projects or none")
        set_project_policy(plan, client, kind, given if users else [])

    def flags_at(kind: str, scope: Scope) -> Flags:
        """A new door follows those of its kind, or else the others."""
        earlier = [door for door in before if door.kind == kind] or ([] if given else before)
        inherited = []
        if earlier:
            inherited = earlier[0].flags if scope == "project" else earlier[0].own_flags
        return Flags(given if kind in kinds else [], inherited)

    if not values(flags_at(PROXY, "user").over(None), "--connect"):
        check = MoveCheck(client)
        for table in tables:
            _move_in(plan, client, table, flags_at(PROXY, table.scope), check)
    elif given:
        home = next(table for table in tables if table.scope == "user" or table.path.is_relative_to(_root(client)))
        _add_gate(plan, client, home, flags_at(PROXY, home.scope), None)
    if client.hooks:
        _add_hooks(plan, client, scopes, flags_at(HOOKS, scopes[0]))
    elif not any(proxies_in(plan.open(table.path).container(table.keys, dict)) for table in tables):
        files = " or ".join(str(table.path) for table in tables)
        raise WardnError("\n".join([f"{client.name} has no servers to move in {files}", *plan.notes]))
    after = doors(client, plan.open)
    plan.policies = [name for door in after for name in values(door.flags, "--policy") if Path(name).is_absolute()]
    plan.doors = list(describe_changes(before, after))
    if given and len(kinds) == len({door.kind for door in after}) == 2 and any("    - " in line for line in plan.doors):
        plan.doors.append(
            'To keep a door\'s own rules, put "extends": "default" in the policy, or give it to the other alone '
            "with --door hooks or --door proxy."
        )
    for door in after:
        plan.notes += missing_variables(client, door, plan.open)
    return plan


def _root(client: Client) -> Path:
    return project_folders(client.project)[0]


def allowed_servers(client: Client, document: Document) -> list[str]:
    return list(document.container(client.host.allowlist, list)) if client.host.allowlist else []


def set_project_policy(plan: Plan, client: Client, kind: str, flags: list[str]) -> None:
    """No flags give the project the user's policy again."""
    choices, folder = plan.open(project_policy.path(client.name)), str(_root(client))
    if flags:
        choices.set([folder, kind], flags)
    elif choices.get([folder, kind]):
        choices.remove([folder, kind] if len(choices.get([folder])) > 1 else [folder])
        choices.text = choices.text if choices.data else ""


def _add_hooks(plan: Plan, client: Client, scopes: tuple[Scope, ...], flags: Flags) -> None:
    """Hosts add up the hooks of all their files, so wardn's go into one only."""
    wired = [(scope, path) for scope, path in client.hooks if any(handlers.wardn_handlers(plan.open(path)))]
    if scopes == ("user",) and wired and all(scope == "project" and path.suffix != ".toml" for scope, path in wired):
        own = next(door.flags for door in doors(client, plan.open) if door.kind == HOOKS)
        set_project_policy(plan, client, HOOKS, own if values(own, "--policy") else [])
        for _, path in wired:
            remove_hooks(plan, client, path)
        flags, wired = flags._replace(inherited=[]), []
    scope, path = next(iter(wired or [each for each in client.hooks if each[0] in scopes]))
    if wired and scope in scopes and path.suffix == ".toml" and flags.given:
        raise WardnError(f"the hooks in {path} were written by hand; change their policy there")
    if wired and (scope not in scopes or path.suffix == ".toml"):
        plan.notes.append(f"The hooks in {path} apply here too.")
        return
    old = next((handlers.words_of(command) for _, command in handlers.wardn_handlers(plan.open(path))), None)
    handlers.add(plan.open(path), client.host, flags, _variables_needed(plan, client, HOOKS, flags.over(old)))
    shell_startup.add(client.host, path, plan.open)
    plan.notes += (f"{why[0].upper()}{why[1:]}." for why in shell_startup.problems(client.host, path, plan.open))
    settings = [plan.open(path).data for _, path in client.hooks]
    if step := client.host.trust_step or client.host.why_hooks_idle(settings, client.project):
        plan.notes.append(f"{step}.")


def remove_hooks(plan: Plan, client: Client, path: Path) -> None:
    handlers.remove(plan.open(path), open_document(Backups(path).original))
    shell_startup.remove(client.host, path, plan.open, lambda file: open_document(Backups(file).original))


def _variables_needed(plan: Plan, client: Client, kind: str, words: list[str]) -> list[str]:
    """The variables that a door with these flags needs, also in the projects that have a policy of their own."""
    projects = plan.open(project_policy.path(client.name)).data.values()
    return [name for each in (words, *(own.get(kind, []) for own in projects)) for name in needed_variables(each)]


def _move_in(plan: Plan, client: Client, table: Table, flags: Flags, check: MoveCheck) -> None:
    document, behind = plan.open(table.path), plan.open(servers_path(client, table))
    key = table.keys[-1]
    servers = document.container(table.keys, dict)
    reasons = {name: check.reason_to_stay(table, name, entry) for name, entry in servers.items()}
    reasons |= check.differing(
        {name: servers[name] for name in servers if reasons[name] is None}, behind.container([key], dict)
    )
    for name, entry in servers.items():
        if (why := reasons[name]) is None:
            behind.copy([key, name], document, [*table.keys, name])
            document.remove([*table.keys, name])
            plan.notes.append(f"Server {name} moves to {behind.path}.")
            if parse_entry(entry).may_need_login:
                plan.notes.append(f"If {name} needs a sign-in: wardn login {name} --servers {behind.path}")
        elif why:
            plan.notes.append(f"Server {name} stays with the client: {why}.")
    if behind.container([key], dict):
        _add_gate(plan, client, table, flags, behind)
        if table.scope == "project" and len(table.keys) == 1:
            plan.notes.append(f"{table.path} now names paths on this machine: do not commit that change.")


def _add_gate(plan: Plan, client: Client, table: Table, flags: Flags, behind: Document | None) -> None:
    """With no servers file behind it, the entry is a bridge to `wardn serve`."""
    document = plan.open(table.path)
    gates = proxies_in(document.container(table.keys, dict))
    if behind:
        mine = (name for name, words in gates.items() if values(words, "--servers") == [str(behind.path)])
    else:
        mine = (name for name, words in gates.items() if values(words, "--connect"))
    name = next(mine, "") or _free_name(plan, client, table.scope)
    words = [*(["--servers", str(behind.path)] if behind else []), *flags.over(gates.get(name))]
    servers = behind.get(table.keys[-1:]) if behind else {}
    keys = [*table.keys, name]
    needed = _variables_needed(plan, client, PROXY, words) if table.scope == "user" else needed_variables(words)
    document.set(keys, entries.gate_entry(client, words, servers, document.get(keys) or {}, needed))
    if (allowed := allowed_servers(client, document)) and name not in allowed:
        document.set([*client.host.allowlist, len(allowed)], name)


def _free_name(plan: Plan, client: Client, scope: Scope) -> str:
    """A project's entry would hide a user's entry of the same name, even a later one, with all its servers."""
    tables = list(client.tables)
    for file in installed_path().glob(f"{client.name}-project-*"):  # a folder below reads these files too
        if (folder := Path(Backups(file).project())).is_relative_to(_root(client)):
            tables += config_locations.client(client.name, folder).tables
    taken = {name for table in tables for name in plan.open(table.path).container(table.keys, dict)}
    return next(name for name in GATE_NAMES[scope == "project" :] if name not in taken)
