"""Planning an install and an uninstall."""

from pathlib import Path
from typing import Any

from wardn.base.errors import WardnError
from wardn.base.home import state_path
from wardn.hooks.config_locations import GATE_NAME, Client, Scope, Table, runs_proxy
from wardn.hooks.install import entries, handlers
from wardn.hooks.install.documents import Document, open_document
from wardn.hooks.install.flags import Flags, chosen, values
from wardn.hooks.install.plan import History, Plan, short_hash
from wardn.hooks.install.unproxyable import ALLOWED, Ties


def servers_path(client: Client, table: Table) -> Path:
    """In the state folder, because entries hold keys that a project's own files may be committed with."""
    return (
        state_path()
        / "servers"
        / f"{client.name}-{table.scope}-{short_hash(table.path, *table.keys)}{table.path.suffix}"
    )


def plan_install(client: Client, scopes: tuple[Scope, ...], given: list[str]) -> Plan:
    """`given` are flags for both the proxy and the hooks."""
    plan = Plan(client.project, installing=True)
    tables = [table for table in client.tables if table.scope in scopes]
    if not tables:
        raise WardnError(f"{client.name} has no settings for a project here; leave out --scope")
    earlier = [handlers.words_of(command) for _, path in client.hooks for _, command in handlers.ours(plan.open(path))]
    earlier += [_words(entry) for entry in _entries(plan, client.tables) if runs_proxy(entry)]
    flags = Flags(given, chosen(earlier[0]) if earlier else [])
    if not values(flags.over(None), "--connect"):
        ties = Ties(client)
        for table in tables:
            _move_in(plan, client, table, flags, ties)
    elif given:
        _add_gate(plan, client, tables[0], flags, None)
    if client.hooks:
        _add_hooks(plan, client, scopes, flags)
    elif not any(map(runs_proxy, _entries(plan, tables))):
        files = " or ".join(str(table.path) for table in tables)
        raise WardnError("\n".join([f"{client.name} has no servers to move in {files}", *plan.notes]))
    return plan


def plan_uninstall(client: Client, scopes: tuple[Scope, ...]) -> Plan:
    plan = Plan(client.project, installing=False)
    for table in client.tables:
        if table.scope in scopes:
            _move_out(plan, client, table)
    for scope, path in client.hooks:
        if scope in scopes and path.suffix != ".toml":
            handlers.remove(plan.open(path), open_document(History(path).original))
    for document in plan.changed():
        history = History(document.path)
        original = open_document(history.original)
        if document.data == original.data and (history.untouched(document.before) or document.text.strip() == "{}"):
            document.restore(original)
    here = [servers_path(client, table) for table in client.tables]
    for file in sorted((state_path() / "servers").glob(f"{client.name}-project-*")):
        if file not in here:
            folder = History(file).project() or "its folder"
            plan.notes.append(f"Another project's servers are still behind the gate: uninstall in {folder} too.")
    return plan


def _add_hooks(plan: Plan, client: Client, scopes: tuple[Scope, ...], flags: Flags) -> None:
    """Hosts add up the hooks of all their files, so wardn's go into one only."""
    wired = [(scope, path) for scope, path in client.hooks if any(handlers.ours(plan.open(path)))]
    scope, path = next(iter(wired or [each for each in client.hooks if each[0] in scopes]))
    if wired and (scope not in scopes or path.suffix == ".toml"):
        plan.notes.append(f"The hooks in {path} already apply here, and stay as they are.")
        return
    handlers.add(plan.open(path), client.host, flags)
    if client.host.trust_step:
        plan.notes.append(f"{client.host.trust_step}.")


def _move_in(plan: Plan, client: Client, table: Table, flags: Flags, ties: Ties) -> None:
    document, behind = plan.open(table.path), plan.open(servers_path(client, table))
    key = table.keys[-1]
    for name, entry in document.container(table.keys, dict).items():
        why = ties.reason_to_stay(table, name, entry)
        if why is None:
            behind.copy([key, name], document, [*table.keys, name])
            document.remove([*table.keys, name])
            plan.notes.append(f"Server {name} moves to {behind.path}.")
            if "command" not in entry and not entry.keys() & {"headers", "http_headers", "bearer_token_env_var"}:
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
    gates = _gates(document, table)
    if behind:
        mine = (name for name, words in gates.items() if values(words, "--servers") == [str(behind.path)])
    else:
        mine = (name for name, words in gates.items() if values(words, "--connect"))
    name = next(mine, "") or _free_name(plan, client, table.scope)
    words = [*(["--servers", str(behind.path)] if behind else []), *flags.over(gates.get(name))]
    servers = behind.get(table.keys[-1:]) if behind else {}
    keys = [*table.keys, name]
    document.set(keys, entries.gate_entry(client, words, servers, document.get(keys) or {}))
    if (allowed := document.container(ALLOWED, list)) and name not in allowed:
        document.set([*ALLOWED, len(allowed)], name)


def _move_out(plan: Plan, client: Client, table: Table) -> None:
    document, own = plan.open(table.path), plan.open(servers_path(client, table))
    original = open_document(History(table.path).original)
    _give_back(plan, table, own)
    for gate, words in _gates(document, table).items():
        file = Path("".join(values(words, "--servers")))
        if file.match(f"servers/{client.name}-{table.scope}-????????.*"):
            if not file.exists():
                raise WardnError(f"{file} is gone, and with it the servers behind {gate}; restore it from a backup")
            if file != own.path:  # the project was moved or copied, so another may still use that file
                _give_back(plan, table, open_document(file))
        elif not (values(words, "--connect") and GATE_NAME.fullmatch(gate)) or original.get([*table.keys, gate]):
            continue  # wired by hand
        document.remove([*table.keys, gate])
        if gate in (allowed := document.container(ALLOWED, list)) and len(allowed) > 1:
            document.remove([*ALLOWED, allowed.index(gate)])
        if document.get(table.keys) == {} and original.get(table.keys) is None:
            document.remove(table.keys)
    own.text = ""


def _give_back(plan: Plan, table: Table, behind: Document) -> None:
    document, key = plan.open(table.path), table.keys[-1]
    for name, entry in behind.container([key], dict).items():
        if document.get([*table.keys, name]) is None:
            document.copy([*table.keys, name], behind, [key, name])
        elif document.get([*table.keys, name]) != entry:
            plan.notes.append(f"Server {name} was added again since, and stays so. The backups hold the older entry.")


def _gates(document: Document, table: Table) -> dict[str, list[str]]:
    """The entries that start a proxy, each with its flags."""
    return {name: _words(entry) for name, entry in document.container(table.keys, dict).items() if runs_proxy(entry)}


def _words(proxy: dict[str, Any]) -> list[str]:
    return [str(word) for word in proxy["args"][proxy["args"].index("proxy") :]]


def _free_name(plan: Plan, client: Client, scope: Scope) -> str:
    """A project's entry would hide a user's entry of the same name, even a later one, with all its servers."""
    taken = {name for table in client.tables for name in plan.open(table.path).container(table.keys, dict)}
    names = ["wardn", *(f"wardn-{number}" for number in range(2, 10))]
    return next(name for name in names[scope == "project" :] if name not in taken)


def _entries(plan: Plan, tables: list[Table]) -> list[Any]:
    return [entry for table in tables for entry in plan.open(table.path).container(table.keys, dict).values()]
