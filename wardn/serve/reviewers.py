"""The review protocol over a websocket, for reviewers on other machines."""

import contextlib

import trio
from trio_websocket import ConnectionClosed, WebSocketConnection
from wsproto.utilities import RemoteProtocolError

from wardn.review.handshake import accept_socket
from wardn.serve.exchange import Refusal
from wardn.serve.state import GateRequest

PING_S = 20  # keeps proxies from closing a quiet socket


async def converse(exchange: GateRequest) -> None:
    try:
        async with accept_socket(exchange.connection) as socket, trio.open_nursery() as nursery:
            exchange.status = 101
            nursery.start_soon(_ping, socket.connection)
            await exchange.service.run.board.converse(
                socket.send, socket.receive, exchange.caller.name, exchange.caller.groups
            )
            nursery.cancel_scope.cancel()
    except* (RemoteProtocolError, trio.TooSlowError):
        pass
    if not exchange.status:
        raise Refusal(400, "this is no websocket handshake", (b"sec-websocket-version", b"13"))


async def _ping(connection: WebSocketConnection) -> None:
    with contextlib.suppress(ConnectionClosed):
        while True:
            await trio.sleep(PING_S)
            await connection.ping()
