"""What only the agent's own machine knows about a visit: the active skill, and the host's settings."""

import contextlib
import re
from functools import lru_cache
from pathlib import Path

from wardn.base.errors import WardnError
from wardn.hooks import config_locations, tools, vetoes
from wardn.hooks.events import AFTER, BEFORE, PROMPT
from wardn.hooks.link import socket_folder
from wardn.hooks.visits import Visit
from wardn.skills import active
from wardn.skills.stop import count_rounds


def prepare(visit: Visit) -> bool:
    """Fill in the visit's server and veto. False if the governor has no business with it."""
    if visit.moment == PROMPT and visit.words is not None and (skill := active.find(visit.project, visit.cwd)):
        count_rounds(skill.project, visit.session, 0)
    if visit.moment not in (BEFORE, AFTER):
        return True
    call, proxied = tools.call_of(visit), False
    if not tools.is_built_in(visit):
        servers = _configured(visit.host, visit.project)
        spelled = (name for name in servers if re.sub(r"\W", "_", name) == call.server)  # as Codex spells names
        visit.server = call.server if call.server in servers else next(spelled, call.server)
        entry = visit.event.get("mcp_context") or servers.get(visit.server)
        proxied = config_locations.is_gate(visit.server, entry)
    if visit.moment == BEFORE:
        visit.veto = vetoes.veto(visit, call, active.find(visit.project, visit.cwd))
        if proxied and not visit.veto:
            visit.veto = vetoes.touches(call, _settings_files(visit.project))
    return bool(visit.veto) or not proxied  # a proxy decides its calls itself, but knows of no skill and no host


def own_files(project: str) -> tuple[Path, ...]:
    """The files through which an agent could take any host's hooks or proxy away."""
    found = [
        path
        for name in config_locations.CLIENT_OF_HOST.values()
        for path in config_locations.client(name, Path(project)).files()
    ]
    return (*found, Path(socket_folder()))


@lru_cache(maxsize=1)
def _settings_files(project: str) -> tuple[str, ...]:
    return tuple(str(each) for path in own_files(project) for each in {path, path.resolve()})


@lru_cache(maxsize=1)
def _configured(host: str, project: str) -> dict[str, object]:
    """The host's server entries. As in the host, a project's entry hides the user's."""
    from wardn.hooks.install.documents import open_document

    entries: dict[str, object] = {}
    for table in config_locations.client(config_locations.CLIENT_OF_HOST[host], Path(project)).tables:
        with contextlib.suppress(WardnError):  # its servers are then judged here, under the names that the host gives
            entries |= open_document(table.path).container(table.keys, dict)
    return entries
