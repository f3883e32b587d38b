"""`wardn review web`: the page's files, and a websocket that relays every run to it.

The files hold no data. The socket opens only to a page that proves it has the token, which it got from the link's
fragment. The proof answers a challenge, so a page that reconnects to another program on this port tells it nothing.
"""

import contextlib
import hmac
import os
import secrets
import threading
import webbrowser
from importlib import resources

import msgspec
import trio

from wardn.base.errors import WardnError
from wardn.base.files import write_private
from wardn.base.home import state_folder
from wardn.base.jsontext import dumps
from wardn.review import loopback, protocol
from wardn.review.client import Scope, open_hub
from wardn.review.handshake import HANDSHAKE_S, Knock, Socket

WRONG_TOKEN = 4401
LAUNCH_S = 120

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


class _Address(msgspec.Struct):
    """Kept between starts, so that an open page finds its way back."""

    port: int = 0
    token: str = ""


async def serve_page(scope: Scope, by: str, port: int | None, launch: bool, new_token: bool) -> None:
    scope.runs()  # a bad address is an error now, not on the page
    listener, token = _listen(port, new_token)
    site = _Site(scope, by, token)
    url = f"http://{loopback.HOST}:{loopback.port_of(listener)}/"
    print(
        f"Review at {url}#{token}\nAnyone on this machine with that link can approve calls. Ctrl-C stops.", flush=True
    )
    if launch and _has_desktop():
        threading.Thread(target=webbrowser.open, args=[f"{url}#{site.launch_code()}"], daemon=True).start()
    await loopback.serve(listener, site.serve)


def _has_desktop() -> bool:
    """Without one, `webbrowser` would start a text browser in this terminal."""
    return os.uname().sysname == "Darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


def _listen(port: int | None, new_token: bool) -> tuple[trio.SocketListener, str]:
    path, last = state_folder() / "web.json", _Address()
    with contextlib.suppress(OSError, ValueError):
        last = msgspec.json.decode(path.read_bytes(), type=_Address)
    try:
        listener = loopback.listen(last.port if port is None else port)
    except OSError as error:
        if port is not None:
            raise WardnError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from None
        listener = loopback.listen()
    now = _Address(loopback.port_of(listener), last.token)
    if new_token or now.port != last.port or not now.token:
        now.token = secrets.token_urlsafe(24)
    write_private(path, dumps(now))
    return listener, now.token


class _Site:
    def __init__(self, scope: Scope, by: str, token: str) -> None:
        self._scope = scope
        self._by = by
        self._token = token
        self._launch = ("", 0.0)
        self._files = {f"/{file.name}": file.read_bytes() for file in (resources.files(__package__) / "page").iterdir()}

    def launch_code(self) -> str:
        """A stand-in for the token that works once, since other users can read a browser's command line."""
        self._launch = secrets.token_urlsafe(24), trio.current_time() + LAUNCH_S
        return self._launch[0]

    async def serve(self, stream: trio.SocketStream) -> None:
        knock = Knock(stream)
        if not await knock.is_local():
            return
        name = "/index.html" if knock.path == "/" else knock.path
        if knock.wants_socket:
            async with knock.upgraded() as socket:
                if await self._admit(socket):
                    await self._relay(socket)
        elif name in self._files:
            kind = ("Content-Type", f"{_TYPES[name.rpartition('.')[2]]}; charset=utf-8")
            policy = ("Content-Security-Policy", _POLICY.format(host=knock.headers[b"host"].decode()))
            await knock.respond(200, self._files[name], [kind, policy, *_HEADERS])
        else:
            await knock.respond(404)

    async def _admit(self, socket: Socket) -> bool:
        nonce = secrets.token_hex(16)
        with trio.move_on_after(HANDSHAKE_S):
            await socket.send(protocol.encode({"type": "challenge", "nonce": nonce}))
            proof = (await socket.receive() or "").encode()

            def proves(secret: str) -> bool:
                return hmac.compare_digest(proof, hmac.digest(secret.encode(), nonce.encode(), "sha256").hex().encode())

            if launched := trio.current_time() < self._launch[1] and proves(self._launch[0]):
                self._launch = ("", 0.0)
            if launched or proves(self._token):
                await socket.send(protocol.encode({"type": "welcome", "by": self._by, "token": self._token}))
                return True
            await socket.connection.aclose(WRONG_TOKEN, "wrong token")
        return False

    async def _relay(self, socket: Socket) -> None:
        async with open_hub(self._scope) as hub, trio.open_nursery() as nursery:

            async def pass_updates() -> None:
                async for update in hub:
                    await socket.send(protocol.encode(update))

            hub.follow()
            nursery.start_soon(pass_updates)
            while (text := await socket.receive()) is not None:
                request = protocol.parse_request(text)
                if isinstance(request, protocol.Reply):
                    await socket.send(protocol.encode(request))
                else:
                    await hub.send(request)
            nursery.cancel_scope.cancel()
