"""Planning an uninstall: the servers go back to the client's own settings, and wardn's entries go."""

from pathlib import Path

from wardn.base.errors import WardnError
from wardn.base.home import installed_path
from wardn.hooks.config_locations import (
    GATE_NAME,
    Client,
    Scope,
    Table,
    proxies_in,
)
from wardn.hooks.install import project_policy
from wardn.hooks.install.backups import Backups
from wardn.hooks.install.documents import Document, open_document
from wardn.hooks.install.flags import values
from wardn.hooks.install.plan import Plan
from wardn.hooks.install.project_policy import HOOKS, PROXY
from wardn.hooks.install.wiring import allowed_servers, remove_hooks, servers_path, set_project_policy


def plan_uninstall(client: Client, scopes: tuple[Scope, ...]) -> Plan:
    plan = Plan(client.project, installing=False)
    for table in client.tables:
        if table.scope in scopes:
            _move_out(plan, client, table)
    for scope, path in client.hooks:
        if scope in scopes and path.suffix != ".toml":
            remove_hooks(plan, client, path)
    if "project" in scopes:
        for kind in (HOOKS, PROXY):
            set_project_policy(plan, client, kind, [])
    if "user" in scopes:
        plan.open(project_policy.path(client.name)).text = ""
    for document in plan.changed():
        backups = Backups(document.path)
        original = open_document(backups.original)
        if document.data == original.data and (backups.untouched(document.before) or document.text.strip() == "{}"):
            document.restore(original)
    here = [servers_path(client, table) for table in client.tables]
    for file in sorted(installed_path().glob(f"{client.name}-project-*")):
        if file not in here:
            folder = Backups(file).project() or "its folder"
            plan.notes.append(f"Another project's servers are still behind the gate: uninstall in {folder} too.")
    return plan


def _move_out(plan: Plan, client: Client, table: Table) -> None:
    document, own = plan.open(table.path), plan.open(servers_path(client, table))
    original = open_document(Backups(table.path).original)
    _return_servers(plan, table, own)
    for gate, words in proxies_in(document.container(table.keys, dict)).items():
        file = Path("".join(values(words, "--servers")))
        if file.match(f"servers/{client.name}-{table.scope}-????????.*"):
            if not file.exists():
                raise WardnError(f"{file} is gone, and with it the servers behind {gate}; restore it from a backup")
            if file != own.path:  # the project was moved or copied, so another may still use that file
                _return_servers(plan, table, open_document(file))
        elif not (values(words, "--connect") and GATE_NAME.fullmatch(gate)) or original.get([*table.keys, gate]):
            continue  # wired by hand
        document.remove([*table.keys, gate])
        if gate in (allowed := allowed_servers(client, document)) and len(allowed) > 1:
            document.remove([*client.host.allowlist, allowed.index(gate)])
        if document.get(table.keys) == {} and original.get(table.keys) is None:
            document.remove(table.keys)
    own.text = ""


def _return_servers(plan: Plan, table: Table, behind: Document) -> None:
    document, key = plan.open(table.path), table.keys[-1]
    for name, entry in behind.container([key], dict).items():
        if document.get([*table.keys, name]) is None:
            document.copy([*table.keys, name], behind, [key, name])
        elif document.get([*table.keys, name]) != entry:
            plan.keeps_backups = True
            plan.notes.append(f"Server {name} was added again since, and stays so. The backups hold the older entry.")
