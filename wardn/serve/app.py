"""Checks where a request comes from and whose it is, then hands it to its route."""

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.base.http.messages import Message
from wardn.serve import discovery
from wardn.serve.callers import Credential
from wardn.serve.connection import Connection, Gone
from wardn.serve.exchange import RETRY_SOON, Exchange, Refusal, placeholder_request, unreadable
from wardn.serve.origins import Origins, is_local
from wardn.serve.routes import ROUTES, Route
from wardn.serve.state import GateRequest, ServiceState
from wardn.serve.tokens import BadToken


class App:
    """Answers one HTTP request at each call, and returns whether its connection can take another."""

    def __init__(self, service: ServiceState, origins: Origins) -> None:
        self.service, self.origins = service, origins

    async def __call__(self, connection: Connection, request: Message | None) -> bool:
        exchange = GateRequest(connection, request or placeholder_request())
        exchange.service = self.service
        try:
            try:
                if request is None:
                    raise unreadable(connection)
                await self._route(exchange)
            except Refusal as refusal:
                _log_refusal(exchange, refusal)
                await exchange.refuse(refusal)
        except* Gone:
            pass
        except* Exception as errors:  # one request's fault must not end the others
            log.warning(f"a request to {exchange.path} failed: {errors.exceptions[0]!r}")
            exchange.connection.abort()
        finally:
            if exchange.status:
                self.service.responses[exchange.status] += 1
        return exchange.reusable

    async def _route(self, exchange: GateRequest) -> None:
        path, method = exchange.path.removesuffix("/"), exchange.method
        if path != "/healthz":  # load balancers probe under any name
            self.origins.check(exchange)
        exchange.check_open()
        if (routes := ROUTES.get(path)) is None:
            raise Refusal(404, "nothing is here; MCP is at /mcp")
        if method == "OPTIONS" and exchange.extra_headers:
            return await _preflight(exchange, ", ".join(routes))
        if (route := routes.get(method)) is None:
            raise Refusal(405, f"{path} does not take {method}", (b"allow", ", ".join(routes).encode()))
        if route.who == "anyone" or (route.who == "operator" and is_local(exchange)):
            return await route.handler(exchange)
        credential = await self._authorize(exchange, route)
        exchange.caller.exchanges[exchange] = None
        credential.exchanges.add(exchange)
        try:
            return await route.handler(exchange)
        finally:
            del exchange.caller.exchanges[exchange]
            exchange.caller.calls.discard(exchange)
            credential.exchanges.remove(exchange)

    async def _authorize(self, exchange: GateRequest, route: Route) -> Credential:
        callers, given = self.service.callers, exchange.header(b"authorization")
        try:
            credential = await callers.identify(given)
        except BadToken as problem:
            if callers.anonymous is None or route.who == "reviewer":
                raise Refusal(401, str(problem), discovery.challenge(exchange, invalid=bool(given))) from None
            credential = callers.anonymous
        except WardnError as error:
            log.warning(f"a token cannot be checked: {error}")
            raise Refusal(503, "the token cannot be checked now; nothing ran", RETRY_SOON) from None
        exchange.caller = caller = credential.caller
        self.service.listener.without_token.pop(exchange.connection, None)
        if route.who not in (caller.role, "operator"):
            raise Refusal(403, f"this is for {route.who}s, and {caller.name} holds a token for {caller.role}s")
        caller.admit()
        return credential


async def _preflight(exchange: Exchange, methods: str) -> None:
    wanted = exchange.header(b"access-control-request-headers") or "authorization"
    allowed = [(b"access-control-allow-methods", methods.encode()), (b"access-control-allow-headers", wanted.encode())]
    await exchange.respond(200, headers=allowed)


def _log_refusal(exchange: Exchange, refusal: Refusal) -> None:
    if refusal.status in (401, 403, 413, 421):  # the others are a client's everyday probing, or come in floods
        client, path = exchange.connection.client, exchange.path[:100]
        log.warning(f"refused a request from {client}: {refusal}", status=refusal.status, client=client, path=path)
