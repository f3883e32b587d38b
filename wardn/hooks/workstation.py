"""What only the agent's own machine knows about an event: the active skill, the host's settings, the disk."""

import contextlib
import os
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from wardn.base.errors import WardnError
from wardn.base.home import state_path
from wardn.disk import look, look_at_git
from wardn.hooks import config_locations, tools, vetoes
from wardn.hooks.event import HookEvent
from wardn.hooks.hosts import all_hosts, host_named
from wardn.hooks.hosts.base import AFTER, BEFORE, PROMPT
from wardn.hooks.link import socket_folder
from wardn.policy.calls import Call
from wardn.policy.subjects import Subject
from wardn.run.env_use import with_excused
from wardn.skills import active
from wardn.skills.stop import count_rounds


def prepare(event: HookEvent, masked_here: bool = True) -> bool:
    """Fill in the event's server, disk and veto. False if the governor has no business with it."""
    if event.moment == PROMPT and event.words is not None and (skill := active.find(event.project, event.cwd)):
        count_rounds(skill.project, event.session, 0)
    if event.moment not in (BEFORE, AFTER):
        return True
    proxied = False
    if names := event.host.mcp_names(event.sent):
        servers = _configured(event.host.client, event.project)
        # A numbered gate may be in a file of another host's that this one reads.
        event.host.name_server(event.sent, [*servers, *config_locations.GATE_NAMES[1:]])
        server = (event.host.mcp_names(event.sent) or names)[0]
        spelled = (name for name in servers if re.sub(r"\W", "_", name) == server)  # as some hosts spell names
        event.server = server if server in servers else next(spelled, server)
        proxied = config_locations.is_gate(
            event.server, event.host.server_entry(event.sent) or servers.get(event.server)
        )
    call = tools.call_of(event)
    if event.moment == BEFORE:
        argument = tools.shell_argument(event, call)
        call.disk, unread = look(call, argument)
        event.disk = call.disk = with_excused(call, argument, event.project, masked_here)
        event.veto = unread or vetoes.veto(event, call, active.find(event.project, event.cwd))
        if argument and not event.veto:
            event.veto = vetoes.brings_folder(Subject(call, argument), _settings_files(event.project, event.host_name))
        if argument and not masked_here and not event.veto:  # a remote governor cannot ask this machine's git
            event.veto = look_at_git(Subject(call, argument), _settings_files(event.project, event.host_name))
        if proxied and not event.veto:
            files = _settings_files(event.project, event.host_name)
            event.veto = vetoes.touches(call, files, absent=vetoes.absent_among(files))
    return bool(event.veto) or not proxied  # a proxy decides its calls itself, but knows of no skill and no host


def governors_veto(event: HookEvent, call: Call, policies: Iterable[Path]) -> str:
    """What a session's governor would add to `prepare`'s veto, for `wardn explain`, which has no session."""
    files = (*_settings_files(event.project, event.host_name), *map(os.path.abspath, policies))
    argument = tools.shell_argument(event, call)
    in_git = look_at_git(Subject(call, argument), files) if argument else ""
    return in_git or vetoes.touches(call, files, (str(state_path()),), vetoes.absent_among(files))


def own_files(project: str, running: str) -> tuple[Path, ...]:
    """The files through which an agent in the `running` host could take any host's hooks or proxy away."""
    here, found = Path(project), [Path(socket_folder())]
    for host in filter(lambda host: host.moments, all_hosts()):
        client = config_locations.client(host.client, here)
        if host.name in (running, *host_named(running).also_runs):
            # Which of the folders above it reads differs by version, and by where the person starts it next.
            found += [folder / name for folder in here.parents for name in host.project_hooks]
        if host.name == running:
            found += host.switch_files(Path.home(), here)
        if host.name == running or host.program or any(map(config_locations.mentions_wardn, client.files())):
            found += client.files()  # an editor that wardn is not installed in keeps its files open to agents
            found += [startup[0] for _, file in client.hooks if (startup := host.startup_settings(file))]
    return tuple(dict.fromkeys(found))


@lru_cache(maxsize=1)
def _settings_files(project: str, running: str) -> tuple[str, ...]:
    return tuple(str(each) for path in own_files(project, running) for each in {path, path.resolve()})


@lru_cache(maxsize=1)
def _configured(client: str, project: str) -> dict[str, object]:
    """The host's server entries. As in the host, a project's entry hides the user's."""
    from wardn.hooks.install.documents import open_document

    entries: dict[str, object] = {}
    for table in config_locations.client(client, Path(project)).tables:
        with contextlib.suppress(WardnError):  # its servers are then judged here, under the names that the host gives
            entries |= open_document(table.path).container(table.keys, dict)
    return entries
