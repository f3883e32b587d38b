"""Checks where a request comes from and whose it is, then hands it to its route."""

from wardn.base import log
from wardn.base.http.messages import Message
from wardn.serve.connection import Connection, Gone
from wardn.serve.exchange import Exchange, Refusal, stand_in, unreadable
from wardn.serve.origins import Origins, is_local
from wardn.serve.routes import ROUTES, Route
from wardn.serve.state import GateRequest, ServiceState


class App:
    def __init__(self, service: ServiceState, origins: Origins) -> None:
        self.service, self.origins = service, origins

    async def __call__(self, connection: Connection, request: Message | None) -> bool:
        exchange = GateRequest(connection, request or stand_in())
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
        self._authorize(exchange, route)
        exchange.caller.exchanges[exchange] = None
        try:
            return await route.handler(exchange)
        finally:
            del exchange.caller.exchanges[exchange]

    def _authorize(self, exchange: GateRequest, route: Route) -> None:
        given = exchange.header(b"authorization")
        caller = self.service.callers.identify(given)
        if caller is None or (route.who == "reviewer" and caller is self.service.callers.anonymous):
            why = "this token is unknown or was revoked" if given else "a bearer token is needed"
            challenge = b'Bearer realm="wardn"' + (b', error="invalid_token"' if given else b"")
            raise Refusal(401, f"{why}; see `wardn token add`", (b"www-authenticate", challenge))
        exchange.caller = caller
        self.service.listener.without_token.pop(exchange.connection, None)
        if route.who not in (caller.role, "operator"):
            raise Refusal(403, f"this is for {route.who}s, and {caller.name} holds a token for {caller.role}s")
        caller.admit()


async def _preflight(exchange: Exchange, methods: str) -> None:
    wanted = exchange.header(b"access-control-request-headers") or "authorization"
    allowed = [(b"access-control-allow-methods", methods.encode()), (b"access-control-allow-headers", wanted.encode())]
    await exchange.respond(200, headers=allowed)


def _log_refusal(exchange: Exchange, refusal: Refusal) -> None:
    if refusal.status in (401, 403, 413, 421):  # the others are a client's everyday probing, or come in floods
        client, path = exchange.connection.client, exchange.path[:100]
        log.warning(f"refused a request from {client}: {refusal}", status=refusal.status, client=client, path=path)
