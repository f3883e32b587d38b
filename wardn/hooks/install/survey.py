"""What is wired, and what is broken, for `wardn status`."""

import os
import shlex
import shutil
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import msgspec

from wardn.base.assignments import parse_vars
from wardn.base.errors import WardnError
from wardn.hooks import config_locations
from wardn.hooks.config_locations import CLIENTS, Client
from wardn.hooks.flags import parse_flags
from wardn.hooks.hosts.base import BEFORE, END
from wardn.hooks.install import flags, handlers, shell_startup
from wardn.hooks.install.documents import open_document
from wardn.hooks.install.doors import doors, layer_problems, missing_variables
from wardn.mcp.config.servers_file import server_names
from wardn.policy.loading import load_policy


class Wiring(msgspec.Struct):
    client: str
    hooks: list[str] = []  # the files that have wardn's hooks
    behind: list[str] = []  # servers behind the gate, or the `wardn serve` that it reaches
    direct: list[str] = []  # servers that the client starts itself
    policies: dict[str, str] = {}  # the one in force at each door
    problems: list[str] = []


def survey(project: Path) -> list[Wiring]:
    """Each client in which wardn is installed, for this user or this project."""
    found = []
    for name in CLIENTS:
        client, wiring = config_locations.client(name, project), Wiring(name)
        if not any(map(config_locations.mentions_wardn, client.files())):
            continue
        for problems_of in (_hook_problems, _server_problems, _policy_problems):  # each also fills in `wiring`
            try:
                wiring.problems += problems_of(client, wiring)
            except WardnError as error:
                wiring.problems.append(str(error))
        wiring.problems = list(dict.fromkeys(wiring.problems))
        if wiring.hooks or wiring.behind or wiring.problems:
            found.append(wiring)
    return found


def _hook_problems(client: Client, wiring: Wiring) -> Iterator[str]:
    host, documents = client.host, [open_document(path) for _, path in client.hooks]
    hooked: list[str] = []
    for document in documents:
        for keys, command in handlers.wardn_handlers(document):
            hooked.append(event := keys[1])
            wiring.hooks = list(dict.fromkeys([*wiring.hooks, str(document.path)]))
            try:
                words = shlex.split(os.path.expandvars(command))
                given = parse_flags(list(takewhile(_no_shell_code, words[words.index("hook") + 2 :])))
            except (ValueError, WardnError) as error:
                yield f"{document.path}: {error}"
                continue
            yield from _start_problems(next(word for word in words if "=" not in word), words)
            if host.moments.get(event) == BEFORE:
                if (matcher := document.get([*keys[:3], "matcher"])) not in (None, "", "*", ".*"):
                    yield f"only the tools that match {matcher} are governed: remove that matcher in {document.path}"
                if document.get([*keys, "async"]):
                    yield f"the host does not wait for wardn's verdict: remove async in {document.path}"
            timeout = document.get([*keys, "timeout"])
            timed = isinstance(timeout, int | float) and host.moments.get(event) != END
            if timed and (timeout_s := timeout * host.timeout_unit_s) <= (given.deadline or host.deadline_s):
                yield f"the host gives up on {event} before wardn does: pass --deadline below {timeout_s:g}"
    if not hooked:
        return
    if missing := [event for event in host.moments if event not in hooked]:
        yield f"no hook for {', '.join(missing)}: run `wardn install {client.name}`"
    if len(hooked) > len(set(hooked)):
        yield "an event is hooked twice, so its calls may count twice: remove one of the entries"
    for document in documents:
        if host.off_switch and handlers.switched_off(host, document):
            yield f"hooks are switched off by {'.'.join(host.off_switch[0])} in {document.path}"
    yield from shell_startup.problems(host, Path(wiring.hooks[0]), open_document)
    if why := host.why_hooks_idle([document.data for document in documents], client.project):
        yield why


def _no_shell_code(word: str) -> bool:
    return not word.startswith(("|", "&", ";", ">", "2>"))


def _server_problems(client: Client, wiring: Wiring) -> Iterator[str]:
    for table in client.tables:
        for name, entry in open_document(table.path).container(table.keys, dict).items():
            if not config_locations.runs_proxy(entry):
                wiring.direct.append(name)
                continue
            words = [str(word) for word in entry["args"]]
            yield from _start_problems(str(entry.get("command")), words)
            try:
                named = [server for file in _literal_values(words, "--servers") for server in server_names(Path(file))]
                wiring.behind += named or _literal_values(words, "--connect") or [name]
            except WardnError as error:
                yield str(error)


def _policy_problems(client: Client, wiring: Wiring) -> Iterator[str]:
    for door in doors(client, open_document):
        wiring.policies[door.name] = door.policy
        yield from _load_problems(door.flags)
        yield from layer_problems(door, client.project)
        yield from missing_variables(client, door, open_document)


def _start_problems(program: str, words: list[str]) -> Iterator[str]:
    if shutil.which(os.path.expanduser(program)) is None:
        yield f"{program} is gone: run `wardn install` again"
    yield from _load_problems(words)


def _load_problems(words: list[str]) -> Iterator[str]:
    for policy in _literal_values(words, "--policy"):
        try:
            load_policy(policy, parse_vars(_literal_values(words, "--var")))
        except WardnError as error:
            yield str(error)


def _literal_values(words: list[str], flag: str) -> list[str]:
    """A flag's values, less those with a variable that only the client can expand."""
    return [os.path.expanduser(value) for value in flags.values(words, flag) if "$" not in value or flag == "--var"]
