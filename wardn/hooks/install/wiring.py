"""Planning an install and an uninstall."""

from pathlib import Path
from typing import Any, NamedTuple

from wardn.base.errors import WardnError
from wardn.base.home import state_path
from wardn.hooks.clients import Client, Scope, Table, runs_proxy
from wardn.hooks.install import entries, handlers
from wardn.hooks.install.documents import Document, open_document
from wardn.hooks.install.plan import History, Plan, short_hash

_ALLOWED = ["mcp", "allowed"]  # Gemini starts only the servers in this list, if there is one


class Choices(NamedTuple):
    scopes: tuple[Scope, ...]
    flags: list[str]  # for both the proxy and the hooks
    connect: bool = False


def servers_path(client: Client, table: Table) -> Path:
    """In the state folder, because entries hold keys that a project's own files may be committed with."""
    return (
        state_path()
        / "servers"
        / f"{client.name}-{table.scope}-{short_hash(table.path, *table.keys)}{table.path.suffix}"
    )


def plan_install(client: Client, choices: Choices) -> Plan:
    plan = Plan(installing=True)
    tables = [table for table in client.tables if table.scope in choices.scopes]
    if choices.connect:
        _add_gate(plan, client, tables[0], choices.flags, {})
    else:
        for table in tables:
            _move_in(plan, client, table, choices.flags)
    if client.host:
        _add_hooks(plan, client, choices)
    elif not any(map(runs_proxy, _entries(plan, tables))):
        files = " or ".join(str(table.path) for table in tables)
        raise WardnError("\n".join([f"{client.name} has no servers to move in {files}", *plan.notes]))
    return plan


def plan_uninstall(client: Client, scopes: tuple[Scope, ...]) -> Plan:
    plan = Plan(installing=False)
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
            document.text = original.text
    return plan


def _add_hooks(plan: Plan, client: Client, choices: Choices) -> None:
    """Hosts add up the hooks of all their files, so wardn's go into one only."""
    wired = [(scope, path) for scope, path in client.hooks if any(handlers.ours(plan.open(path)))]
    scope, path = next(iter(wired or [each for each in client.hooks if each[0] in choices.scopes]))
    if wired and (scope not in choices.scopes or path.suffix == ".toml"):
        plan.notes.append(f"The hooks in {path} already apply here, and stay as they are.")
        return
    handlers.add(plan.open(path), client.host, choices.flags)
    if client.host == "codex":
        plan.notes.append("Codex skips new or changed hooks until you trust them: start codex and enter /hooks.")


def _move_in(plan: Plan, client: Client, table: Table, flags: list[str]) -> None:
    document, behind = plan.open(table.path), plan.open(servers_path(client, table))
    settings = [plan.open(path) for path in client.files()]
    key = table.keys[-1]
    for name, entry in document.container(table.keys, dict).items():
        why = entries.reason_to_stay(name, entry, settings)
        if why is None:
            behind.copy([key, name], document, [*table.keys, name])
            document.remove([*table.keys, name])
            plan.notes.append(f"Server {name} moves to {behind.path}.")
            if "command" not in entry and not entry.keys() & {"headers", "http_headers", "bearer_token_env_var"}:
                plan.notes.append(f"If {name} needs a sign-in: wardn login {name} --servers {behind.path}")
        elif why:
            plan.notes.append(f"Server {name} stays with the client: {why}.")
    if servers := behind.container([key], dict):
        _add_gate(plan, client, table, ["--servers", str(behind.path), *flags], servers)
        if table.scope == "project" and len(table.keys) == 1:
            plan.notes.append(f"{table.path} now names paths on this machine: do not commit that change.")


def _add_gate(plan: Plan, client: Client, table: Table, words: list[str], servers: dict[str, Any]) -> None:
    document = plan.open(table.path)
    name = _gate_in(document, table, words[:2] if servers else words[:1]) or _free_name(plan, client)
    keys = [*table.keys, name]
    document.set(keys, entries.gate_entry(client, words, servers, document.get(keys) or {}))
    if (allowed := document.container(_ALLOWED, list)) and name not in allowed:
        document.set([*_ALLOWED, len(allowed)], name)


def _move_out(plan: Plan, client: Client, table: Table) -> None:
    document, behind = plan.open(table.path), plan.open(servers_path(client, table))
    original, key = open_document(History(table.path).original), table.keys[-1]
    for name, entry in behind.container([key], dict).items():
        if document.get([*table.keys, name]) is None:
            document.copy([*table.keys, name], behind, [key, name])
        elif document.get([*table.keys, name]) != entry:
            plan.notes.append(f"Server {name} was added again since, and stays so. The backups hold the older entry.")
    behind.text = ""
    bridge = _gate_in(document, table, ["--connect"])
    for gate in (_gate_in(document, table, ["--servers", str(behind.path)]), bridge):
        if gate and (gate != bridge or original.get([*table.keys, gate]) is None):
            document.remove([*table.keys, gate])
            if gate in (allowed := document.container(_ALLOWED, list)) and len(allowed) > 1:
                document.remove([*_ALLOWED, allowed.index(gate)])
            if document.get(table.keys) == {} and original.get(table.keys) is None:
                document.remove(table.keys)


def _gate_in(document: Document, table: Table, words: list[str]) -> str:
    """The name of the entry that starts a proxy with these words."""
    found = document.container(table.keys, dict).items()
    return next((name for name, entry in found if runs_proxy(entry) and all(w in entry["args"] for w in words)), "")


def _free_name(plan: Plan, client: Client) -> str:
    """A project's entry would hide the user's entry of the same name, and with it all the servers behind that."""
    taken = {name for table in client.tables for name in plan.open(table.path).container(table.keys, dict)}
    return next(name for name in ("wardn", *(f"wardn-{number}" for number in range(2, 10))) if name not in taken)


def _entries(plan: Plan, tables: list[Table]) -> list[Any]:
    return [entry for table in tables for entry in plan.open(table.path).container(table.keys, dict).values()]
