"""Which policy is in force at each of a client's doors, and what a change of policy does there."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from wardn.base.errors import WardnError
from wardn.base.terminal import first_few
from wardn.hooks.config_locations import Client, Scope, proxies_in
from wardn.hooks.install import handlers, project_policy
from wardn.hooks.install.documents import Document
from wardn.hooks.install.flags import chosen, values
from wardn.hooks.install.project_policy import HOOKS, PROXY
from wardn.policy.loading import door_preset, load_policy
from wardn.policy.project import load_in_project
from wardn.policy.schema import Policy, listed

_SHOWN = 8


class InstalledDoor(NamedTuple):
    name: str  # "hooks", or "proxy" and its entry's name
    kind: str
    scope: Scope
    flags: list[str]  # those that choose the policy here
    own_flags: list[str]  # those of its command, which are the same unless this project has a policy of its own

    @property
    def policy(self) -> str:
        if url := "".join(values(self.flags, "--connect")):
            return f"that of {url}"
        return _source(self.flags, self.kind) + (" (in this project)" if self.flags != self.own_flags else "")


def doors(client: Client, read: Callable[[Path], Document]) -> list[InstalledDoor]:
    found: dict[str, InstalledDoor] = {}

    def add(name: str, kind: str, scope: Scope, words: list[str], replaceable: bool) -> None:
        own, choices = chosen(words), read(project_policy.path(client.name)).data
        here = project_policy.flags_for(choices, client.project, kind) if replaceable else []
        found.setdefault(name, InstalledDoor(name, kind, scope, here or own, own))

    for scope, path in client.hooks:
        for _, command in handlers.wardn_handlers(read(path)):
            words = handlers.words_of(command)
            add(HOOKS, HOOKS, scope, words, not values(words, "--connect"))
    for table in client.tables:
        for name, words in proxies_in(read(table.path).container(table.keys, dict)).items():
            installed = Path("".join(values(words, "--servers"))).match(f"{client.name}-user-????????.*")
            add(f"{PROXY} {name}", PROXY, table.scope, words, installed)
    return list(found.values())


def policy_of(flags: list[str], kind: str) -> Policy | None:
    """None if it is another machine's, or does not load."""
    with contextlib.suppress(WardnError):
        if not values(flags, "--connect"):
            return load_policy(_source(flags, kind), _variables(flags), hooks=kind == HOOKS).policy
    return None


def layer_problems(door: InstalledDoor, project: Path) -> Iterator[str]:
    """Why the project's own files cannot be laid over a policy that loads."""
    if policy_of(door.flags, door.kind):
        try:
            load_in_project(_source(door.flags, door.kind), _variables(door.flags), door.kind == HOOKS, project)
        except WardnError as error:
            yield str(error)


def needed_variables(flags: list[str]) -> list[str]:
    """What a proxy with these flags must find in its environment."""
    if values(flags, "--connect"):
        return ["WARDN_TOKEN"]
    policy = policy_of(flags, PROXY)
    return [policy.judge.api_key_env] if policy and policy.judge and policy.judge.api_key_env else []


def missing_variables(client: Client, door: InstalledDoor, read: Callable[[Path], Document]) -> Iterator[str]:
    """Those that a proxy needs, but that its entry does not get from the client."""
    if door.kind == PROXY:
        name = door.name.removeprefix(f"{PROXY} ")
        entry = next(filter(None, (read(table.path).get([*table.keys, name]) for table in client.tables)))
        for variable in needed_variables(door.flags):
            if not client.host.passes(entry, variable):
                yield f"{name} does not get {variable}: run `wardn install {client.name}`, or set it in its env"


def describe_changes(before: list[InstalledDoor], after: list[InstalledDoor]) -> Iterator[str]:
    """A door that is new is compared with its default policy, which is what its user may expect."""
    earlier = {door.name: door for door in before}
    for door in after:
        old = earlier.get(door.name) or door._replace(flags=[], own_flags=[])
        if old.flags == door.flags or old.policy == door.policy:
            yield f"  {door.name}: {door.policy}"
            continue
        yield f"  {door.name}: {door.policy}, instead of {old.policy}"
        was, now = policy_of(old.flags, door.kind), policy_of(door.flags, door.kind)
        if was and now:
            yield from (f"    - {loss}" for loss in _losses(was, now))


def _source(flags: list[str], kind: str) -> str:
    return "".join(values(flags, "--policy")[-1:]) or door_preset(kind == HOOKS)


def _variables(flags: list[str]) -> dict[str, str]:
    return dict(pair.partition("=")[::2] for pair in values(flags, "--var"))


def _losses(was: Policy, now: Policy) -> Iterator[str]:
    def undone(policy: Policy) -> list[str]:
        return [tool for rule in policy.rules if rule.inverse for tool in listed(rule.match.tool) or [rule.id]]

    if was.default != now.default:
        yield f"a call that no rule matches gets {now.default}, where it got {was.default}"
    if lost := [tool for tool in dict.fromkeys(undone(was)) if tool not in undone(now)]:
        yield f"there is no undo any more for {first_few(lost, _SHOWN)}"
    kept = [(rule.match, rule.disposition) for rule in now.rules]
    strict = [rule for rule in was.rules if rule.disposition in ("deny", "quarantine") and not rule.inverse]
    if lost := [rule.id for rule in strict if (rule.match, rule.disposition) not in kept]:
        yield f"these rules no longer refuse or hold calls as they did: {first_few(lost, _SHOWN)}"
