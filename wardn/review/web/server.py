"""`wardn review web`: the page's files, and a websocket that relays every run to it and answers its History.

The files hold no data. The socket opens only to a page that proves it has the token, which it got from the link's
fragment. The proof answers a challenge, so a page that reconnects to another program on this port tells it nothing.
"""

import hmac
import os
import secrets
import threading
import webbrowser
from collections.abc import Callable
from importlib import resources

import trio

from wardn.audit.history import retention
from wardn.audit.page import VIEW
from wardn.review import loopback, protocol
from wardn.review.client import Scope, open_hub
from wardn.review.handshake import HANDSHAKE_S, FirstRequest, Socket, accept_socket
from wardn.review.web import addresses, history

WRONG_TOKEN = 4401
LAUNCH_S = 120
ALIVE_S = 1

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src ws://{host}; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = [
    ("Cache-Control", "no-store"),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "no-referrer"),
    ("Cross-Origin-Opener-Policy", "same-origin"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
]

NewHistory = Callable[[], history.PageHistory]


async def serve_page(
    scope: Scope, by: str, named: bool, port: int | None, launch: bool, new_token: bool, new_history: NewHistory
) -> None:
    """`named` says that `by` was given for this start, and so replaces any name that was typed on the page before."""
    scope.runs()  # a bad address is an error now, not on the page
    with addresses.listening(port, new_token) as (listener, token):
        port = loopback.port_of(listener)
        site = _Site(scope, by, secrets.token_hex(8) if named else by, port, token, new_history)
        url = f"http://{loopback.HOST}:{port}/"
        print(f"Review at {url}#{token}")
        print("Anyone on this machine with that link can see, approve and undo calls. Ctrl-C stops.", flush=True)
        if launch and _has_desktop():
            threading.Thread(target=webbrowser.open, args=[f"{url}#{site.launch_code()}"], daemon=True).start()
        try:
            await loopback.serve(listener, site.serve)
        finally:
            retention.prune()  # a search may have brought old calls back into the index


def _has_desktop() -> bool:
    """Without one, `webbrowser` would start a text browser in this terminal."""
    return os.uname().sysname == "Darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


class _Site:
    """Serves the files and the socket. A page drops the name that was typed on it when `naming` changes."""

    def __init__(self, scope: Scope, by: str, naming: str, port: int, token: str, new_history: NewHistory) -> None:
        self._new_history = new_history
        self._scope = scope
        self._welcome = protocol.encode({"type": "welcome", "by": by, "naming": naming, "token": token})
        self._port = port
        self._token = token
        self._launch = ("", 0.0)
        files = (*VIEW.iterdir(), *(resources.files(__package__) / "page").iterdir())
        self._files = {f"/{file.name}": file.read_bytes() for file in files}
        self._files["/index.html"] = self._files["/index.html"].replace(b"{{history}}", self._files["/history.html"])

    def launch_code(self) -> str:
        """A stand-in for the token that works once, since other users can read a browser's command line."""
        self._launch = secrets.token_urlsafe(24), trio.current_time() + LAUNCH_S
        return self._launch[0]

    async def serve(self, stream: trio.SocketStream) -> None:
        first = FirstRequest(stream)
        if not await first.is_local():
            return
        name = "/index.html" if first.path == "/" else first.path
        if first.wants_socket:
            async with accept_socket(first) as socket:
                if await self._admit(socket):
                    await self._relay(socket)
        elif name in self._files:
            kind = ("Content-Type", f"{_TYPES[name.rpartition('.')[2]]}; charset=utf-8")
            policy = ("Content-Security-Policy", _POLICY.format(host=first.headers[b"host"].decode()))
            await first.respond(200, self._files[name], [kind, policy, *_HEADERS])
        else:
            await first.respond(404)

    async def _admit(self, socket: Socket) -> bool:
        nonce = secrets.token_hex(16)
        with trio.move_on_after(HANDSHAKE_S):
            await socket.send(protocol.encode({"type": "challenge", "nonce": nonce}))
            proof = (await socket.receive() or "").encode()

            def proves(secret: str) -> bool:
                return hmac.compare_digest(proof, hmac.digest(secret.encode(), nonce.encode(), "sha256").hex().encode())

            if launched := trio.current_time() < self._launch[1] and proves(self._launch[0]):
                self._launch = ("", 0.0)
            if (launched or proves(self._token)) and not addresses.is_withdrawn(self._port, self._token):
                await socket.send(self._welcome)
                return True
            await socket.connection.aclose(WRONG_TOKEN, "wrong token")
        return False

    async def _relay(self, socket: Socket) -> None:
        async with open_hub(self._scope) as hub, trio.open_nursery() as nursery:

            async def pass_updates() -> None:
                async for update in hub:
                    await socket.send(protocol.encode(update))

            async def send_heartbeats() -> None:
                """A page cannot ping, and would take a suspended server's silence for nothing to review."""
                while not addresses.is_withdrawn(self._port, self._token):
                    await trio.sleep(ALIVE_S)
                    await socket.send(protocol.encode({"type": "alive"}))
                await socket.connection.aclose(WRONG_TOKEN, "wrong token")

            async def answer_history(text: str) -> None:
                await socket.send(await past.answer(text))

            past = self._new_history()
            hub.follow()
            nursery.start_soon(send_heartbeats)
            nursery.start_soon(pass_updates)
            while (text := await socket.receive()) is not None:
                if text.startswith(history.PREFIX):
                    nursery.start_soon(answer_history, text)
                elif isinstance(request := protocol.parse_request(text), protocol.Reply):
                    await socket.send(protocol.encode(request))
                else:
                    await hub.send(request)
            nursery.cancel_scope.cancel()
