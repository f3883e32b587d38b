"""What only the agent's own machine knows about an event: the active skill, the host's settings, the disk."""

import contextlib
import re
from functools import lru_cache
from pathlib import Path

from wardn.base.errors import WardnError
from wardn.disk import look
from wardn.hooks import config_locations, tools, vetoes
from wardn.hooks.event import HookEvent
from wardn.hooks.hosts import all_hosts
from wardn.hooks.hosts.base import AFTER, BEFORE, PROMPT
from wardn.hooks.link import socket_folder
from wardn.policy.subjects import SHELL_TOOLS
from wardn.skills import active
from wardn.skills.stop import count_rounds


def prepare(event: HookEvent) -> bool:
    """Fill in the event's server, disk and veto. False if the governor has no business with it."""
    if event.moment == PROMPT and event.words is not None and (skill := active.find(event.project, event.cwd)):
        count_rounds(skill.project, event.session, 0)
    if event.moment not in (BEFORE, AFTER):
        return True
    call, proxied = tools.call_of(event), False
    if not tools.is_built_in(event):
        servers = _configured(event.host.client, event.project)
        spelled = (name for name in servers if re.sub(r"\W", "_", name) == call.server)  # as some hosts spell names
        event.server = call.server if call.server in servers else next(spelled, call.server)
        entry = event.host.server_entry(event.sent) or servers.get(event.server)
        proxied = config_locations.is_gate(event.server, entry)
    if event.moment == BEFORE:
        event.disk, unread = look(call, "command" if tools.is_shell(event) else SHELL_TOOLS.get(call.tool))
        call.disk = event.disk
        event.veto = unread or vetoes.veto(event, call, active.find(event.project, event.cwd))
        if proxied and not event.veto:
            event.veto = vetoes.touches(call, _settings_files(event.project))
    return bool(event.veto) or not proxied  # a proxy decides its calls itself, but knows of no skill and no host


def own_files(project: str) -> tuple[Path, ...]:
    """The files through which an agent could take any host's hooks or proxy away."""
    found = [
        path
        for host in all_hosts()
        if host.moments
        for path in config_locations.client(host.client, Path(project)).files()
    ]
    return (*found, Path(socket_folder()))


@lru_cache(maxsize=1)
def _settings_files(project: str) -> tuple[str, ...]:
    return tuple(str(each) for path in own_files(project) for each in {path, path.resolve()})


@lru_cache(maxsize=1)
def _configured(client: str, project: str) -> dict[str, object]:
    """The host's server entries. As in the host, a project's entry hides the user's."""
    from wardn.hooks.install.documents import open_document

    entries: dict[str, object] = {}
    for table in config_locations.client(client, Path(project)).tables:
        with contextlib.suppress(WardnError):  # its servers are then judged here, under the names that the host gives
            entries |= open_document(table.path).container(table.keys, dict)
    return entries
