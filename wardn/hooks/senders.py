"""Which host really sent an event. Some also run the hooks that were written for another."""

from wardn.base.errors import WardnError
from wardn.hooks.hosts import all_hosts, host_named
from wardn.hooks.hosts.base import Host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def sender(named: Host, event: "dict[str, Any]") -> Host:
    if named.recognises(event):
        return named
    return next((host for host in all_hosts() if named.name in host.also_runs and host.recognises(event)), named)


def another_hook_decides(host: Host, named: Host, event_name: str, project: str) -> bool:
    """Whether `host` also sends this event to a wardn hook that comes before the one written for `named`."""
    if host is named:
        return False
    from pathlib import Path

    from wardn.hooks import config_locations
    from wardn.hooks.install import handlers
    from wardn.hooks.install.documents import open_document

    order = (host.name, *host.also_runs)
    for name in order[: order.index(named.name)]:
        for _, path in config_locations.client(host_named(name).client, Path(project)).hooks:
            try:
                document = open_document(path)
                hooked = [keys[1] for keys, _ in handlers.wardn_handlers(document)]
            except WardnError:  # the host cannot read it either
                continue
            if event_name in hooked and not handlers.switched_off(host, document):
                return True
    return False
