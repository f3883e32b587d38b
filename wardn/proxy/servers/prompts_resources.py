"""All servers' prompts and resources: the merged lists, and which server an entry belongs to."""

import re
from typing import TYPE_CHECKING

import trio

from wardn.base import log
from wardn.mcp.config.names import Names
from wardn.mcp.wire.messages import NO_SUCH_METHOD, Json, RpcError

if TYPE_CHECKING:
    from wardn.proxy.gateway import Gateway
    from wardn.proxy.servers.upstream import Upstream

LIST_S = 8.0
MAX_MENTIONED = 10_000

# Each list's capability, its key in the result, and the field that identifies an entry.
LISTS = {
    "prompts/list": ("prompts", "prompts", "name"),
    "resources/list": ("resources", "resources", "uri"),
    "resources/templates/list": ("resources", "resourceTemplates", "uriTemplate"),
}


class Library:
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self._names = Names()
        self._listed: dict[str, dict[Upstream, list[Json]]] = {method: {} for method in LISTS}
        self._prompts: dict[str, tuple[Upstream, str]] = {}
        self._owners: dict[str, Upstream] = {}  # of listed URIs and templates
        self._mentioned: dict[str, Upstream] = {}  # URIs that tools' results have linked to

    def offering(self, capability: str) -> "list[Upstream]":
        return [upstream for upstream in self._gateway.upstreams if upstream.offers(capability)]

    async def fetch(self, method: str, modern: bool) -> "list[tuple[Upstream, Json]]":
        """A list as it is now. A server that does not answer in time keeps its earlier entries."""
        capability, key, label = LISTS[method]
        listed = self._listed[method]

        async def fetch_from(upstream: "Upstream") -> None:
            if link := upstream.connection(modern).link:
                try:
                    entries = await link.list_all(method, key)
                    listed[upstream] = list({e[label]: e for e in entries if isinstance(e.get(label), str)}.values())
                except RpcError as error:
                    if error.code != NO_SUCH_METHOD:
                        why = self._gateway.governor.mask(str(error))
                        log.warning(f"server {upstream.name} did not answer {method}: {why}", server=upstream.name)

        with trio.move_on_after(LIST_S):
            async with trio.open_nursery() as nursery:
                for upstream in self.offering(capability):
                    nursery.start_soon(fetch_from, upstream)
        merged = self._merged(method)
        if method != "prompts/list":
            owners = [(up, e[LISTS[m][2]]) for m in LISTS if m != "prompts/list" for up, e in self._merged(m)]
            self._owners = {uri: upstream for upstream, uri in reversed(owners)}
            return [(upstream, entry) for upstream, entry in merged if self._owners[entry[label]] is upstream]
        self._names.assign((upstream.spec, entry["name"]) for upstream, entry in merged)
        named = [(up, entry, self._names.of(up.name, entry["name"])) for up, entry in merged]
        self._prompts = {name: (upstream, entry["name"]) for upstream, entry, name in named}
        return [(upstream, entry | {"name": name}) for upstream, entry, name in named]

    async def learn(self, capability: str, modern: bool) -> None:
        async with trio.open_nursery() as nursery:
            for method in LISTS:
                if LISTS[method][0] == capability:
                    nursery.start_soon(self.fetch, method, modern)

    def prompt(self, name: str) -> "tuple[Upstream, str] | None":
        """The server, and its own name for the prompt."""
        if name not in self._prompts and len(offering := self.offering("prompts")) == 1 and not offering[0].spec.prefix:
            return offering[0], name
        return self._prompts.get(name)

    def resource(self, uri: str, *, guess: bool = False) -> "Upstream | None":
        """The server that has a URI or template. With `guess`, failing that, the first with others of its scheme."""
        if len(offering := self.offering("resources")) == 1:
            return offering[0]
        if owner := self._owners.get(uri) or self._mentioned.get(uri):
            return owner
        templates = [(up, entry["uriTemplate"]) for up, entry in self._merged("resources/templates/list")]
        fitting = [(len(_literals(template)[0]), up) for up, template in templates if _fits(template, uri)]
        if fitting:
            return max(fitting, key=lambda found: found[0])[1]
        scheme = uri.partition(":")[0] + ":"
        alike = {owner for known, owner in self._owners.items() if guess and known.startswith(scheme)}
        return next((upstream for upstream in offering if upstream in alike), None)

    def mention(self, upstream: "Upstream", uri: str) -> None:
        self._mentioned[uri] = upstream
        if len(self._mentioned) > MAX_MENTIONED:
            del self._mentioned[next(iter(self._mentioned))]

    def _merged(self, method: str) -> "list[tuple[Upstream, Json]]":
        return [(up, entry) for up in self._gateway.upstreams for entry in self._listed[method].get(up, ())]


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
