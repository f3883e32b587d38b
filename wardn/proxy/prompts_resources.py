"""All servers' prompts and resources: the merged lists, and which server an entry belongs to."""

import re
from collections.abc import Callable

import trio

from wardn.base import log
from wardn.base.bounded import keep_newest
from wardn.mcp.config.names import Names
from wardn.mcp.wire.messages import NO_SUCH_METHOD, Json, RpcError
from wardn.proxy.masked_uris import MaskedUris
from wardn.proxy.servers.address import ListAll, Server

LIST_S = 8.0
MAX_MENTIONED = 10_000

# Each list's capability, its key in the result, and the field that identifies an entry.
LISTS = {
    "prompts/list": ("prompts", "prompts", "name"),
    "resources/list": ("resources", "resources", "uri"),
    "resources/templates/list": ("resources", "resourceTemplates", "uriTemplate"),
}


class PromptsAndResources:
    """Keeps each server's lists as they were last fetched, so that a request for one entry finds its server."""

    def __init__(self, servers: list[Server], mask: Callable[..., str]) -> None:
        self._servers, self._mask = servers, mask
        self.uris = MaskedUris(mask)
        self._names = Names()
        self._listed: dict[str, dict[Server, list[Json]]] = {method: {} for method in LISTS}
        self._prompts: dict[str, tuple[Server, str]] = {}
        self._owners: dict[str, Server] = {}  # of listed URIs and templates
        self._mentioned: dict[str, Server] = {}  # URIs that tools' results have linked to

    def offering(self, capability: str) -> list[Server]:
        return [server for server in self._servers if server.offers(capability)]

    async def fetch(self, method: str, modern: bool) -> list[tuple[Server, Json]]:
        """A list as it is now. A server that does not answer in time keeps its earlier entries."""
        capability, key, label = LISTS[method]
        listed = self._listed[method]

        async def fetch_from(server: Server) -> None:
            try:
                if (entries := await server.mailbox.ask(ListAll(modern, method, key))) is not None:
                    listed[server] = list({e[label]: e for e in entries if isinstance(e.get(label), str)}.values())
            except RpcError as error:
                if error.code != NO_SUCH_METHOD:
                    why = self._mask(str(error))
                    log.warning(f"server {server.name} did not answer {method}: {why}", server=server.name)

        with trio.move_on_after(LIST_S):
            async with trio.open_nursery() as nursery:
                for server in self.offering(capability):
                    nursery.start_soon(fetch_from, server)
        merged = self._merged(method)
        if method != "prompts/list":
            owners = [(server, e[LISTS[m][2]]) for m in LISTS if m != "prompts/list" for server, e in self._merged(m)]
            self._owners = {uri: server for server, uri in reversed(owners)}
            return [(server, entry) for server, entry in merged if self._owners[entry[label]] is server]
        self._names.assign((server.spec, entry["name"]) for server, entry in merged)
        named = [(server, entry, self._names.of(server.name, entry["name"])) for server, entry in merged]
        self._prompts = {name: (server, entry["name"]) for server, entry, name in named}
        return [(server, entry | {"name": name}) for server, entry, name in named]

    async def learn(self, capability: str, modern: bool) -> None:
        async with trio.open_nursery() as nursery:
            for method in LISTS:
                if LISTS[method][0] == capability:
                    nursery.start_soon(self.fetch, method, modern)

    def prompt(self, name: str) -> tuple[Server, str] | None:
        """The server, and its own name for the prompt."""
        if name not in self._prompts and len(offering := self.offering("prompts")) == 1 and not offering[0].spec.prefix:
            return offering[0], name
        return self._prompts.get(name)

    def resource(self, uri: str, *, guess: bool = False) -> Server | None:
        """The server that has a URI or template. With `guess`, failing that, the first with others of its scheme."""
        if len(offering := self.offering("resources")) == 1:
            return offering[0]
        if owner := self._owners.get(uri) or self._mentioned.get(uri):
            return owner
        templates = [(server, entry["uriTemplate"]) for server, entry in self._merged("resources/templates/list")]
        fitting = [(len(_literals(template)[0]), server) for server, template in templates if _fits(template, uri)]
        if fitting:
            return max(fitting, key=lambda found: found[0])[1]
        scheme = uri.partition(":")[0] + ":"
        alike = {owner for known, owner in self._owners.items() if guess and known.startswith(scheme)}
        return next((server for server in offering if server in alike), None)

    def mention(self, server: Server, uri: str) -> None:
        self._mentioned[uri] = server
        keep_newest(self._mentioned, MAX_MENTIONED)

    def _merged(self, method: str) -> list[tuple[Server, Json]]:
        return [(server, entry) for server in self._servers for entry in self._listed[method].get(server, ())]


def _literals(template: str) -> list[str]:
    return re.split(r"\{[^{}]*\}", template)


def _fits(template: str, uri: str) -> bool:
    """Whether the URI has the template's literal parts, in order. Its server decides the rest."""
    first, *others = _literals(template)
    position = len(first) if uri.startswith(first) else -1
    for part in others:
        if position >= 0 and (position := uri.find(part, position)) >= 0:
            position += len(part)
    return position >= 0 and (uri.endswith(others[-1]) if others else uri == first)
