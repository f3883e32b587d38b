"""Opening a connection to an origin: directly or through the environment's proxy, with TLS where its address says."""

import base64
from typing import Any

import httpx2
import socksio
import trio

from wardn.base.http.messages import ResponseReader, Unreadable
from wardn.base.http.routes import authorities, proxy_for

CONNECT_S = 10.0

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


class Unreachable(Exception):
    """No request was sent."""


class Dialer:
    """Makes connections to one origin. If it `forwards`, each request must carry its whole URL and the `login`."""

    def __init__(self, origin: httpx2.URL) -> None:
        """Raises ValueError or InvalidURL for a proxy that cannot be used."""
        self._origin = origin
        self._proxy = proxy = httpx2.Proxy(address) if (address := proxy_for(origin)) else None
        self.login = {"proxy-authorization": basic(*proxy.auth)} if proxy and proxy.auth else {}
        # An HTTP proxy is handed plain HTTP requests whole, and opens a tunnel only for HTTPS.
        self.forwards = proxy is not None and proxy.url.scheme.startswith("http") and origin.scheme == "http"

    async def dial(self) -> tuple[trio.SocketStream, trio.abc.Stream]:
        """The socket, and the stream over it that takes requests. Raises Unreachable."""
        first = self._proxy.url if self._proxy else self._origin
        try:
            with trio.fail_after(CONNECT_S):
                plain = await trio.open_tcp_stream(first.raw_host.decode(), _port(first))
                try:
                    return plain, await self._reach_origin(await _secured(plain, first))
                except BaseException:
                    plain.socket.close()
                    raise
        except trio.TooSlowError:
            raise Unreachable(f"no connection within {CONNECT_S:g} s") from None
        except (OSError, ValueError, OverflowError, trio.BrokenResourceError, socksio.SOCKSError, Unreadable) as error:
            raise Unreachable(cause(error)) from None

    async def _reach_origin(self, stream: trio.abc.Stream) -> trio.abc.Stream:
        if self._proxy is None or self.forwards:
            return stream
        if self._proxy.url.scheme.startswith("socks"):
            await self._ask_socks(stream, self._proxy.raw_auth)
        else:
            await self._ask_tunnel(stream)
        return await _secured(stream, self._origin)

    async def _ask_tunnel(self, stream: trio.abc.Stream) -> None:
        host = self._origin.raw_host.decode()
        target = f"{f'[{host}]' if ':' in host else host}:{_port(self._origin)}"
        await stream.send_all(request_head("CONNECT", target, {"host": target} | self.login))
        reader = ResponseReader()
        while not reader.messages:
            if reader.fault or not (data := await stream.receive_some()):
                raise reader.fault or Unreachable("the proxy closed the connection")
            reader.feed(bytes(data))
        if (status := reader.messages[0].status) >= 300:
            raise Unreachable(f"the proxy answered HTTP {status}")

    async def _ask_socks(self, stream: trio.abc.Stream, login: tuple[bytes, bytes] | None) -> None:
        socks, methods = socksio.SOCKS5Connection(), socksio.SOCKS5AuthMethod

        async def ask(question: Any, field: str, wanted: object, refusal: str) -> None:
            socks.send(question)
            await stream.send_all(socks.data_to_send())
            if getattr(socks.receive_data(bytes(await stream.receive_some())), field) != wanted:
                raise Unreachable(f"the proxy {refusal}")

        method = methods.USERNAME_PASSWORD if login else methods.NO_AUTH_REQUIRED
        await ask(socksio.SOCKS5AuthMethodsRequest([method]), "method", method, "wants another kind of login")
        if login:
            await ask(socksio.SOCKS5UsernamePasswordRequest(*login), "success", True, "refused our name and password")
        address = self._origin.raw_host.decode(), _port(self._origin)
        connect = socksio.SOCKS5CommandRequest.from_address(socksio.SOCKS5Command.CONNECT, address)
        await ask(connect, "reply_code", socksio.SOCKS5ReplyCode.SUCCEEDED, "could not connect")


def request_head(method: str, target: str, headers: dict[str, str]) -> bytes:
    """Raises ValueError for a header that would not stay on its line."""
    lines = [f"{name}: {value}" for name, value in headers.items()]
    if not "".join(lines).isprintable():
        raise ValueError("a header has characters that HTTP does not allow")
    return "\r\n".join([f"{method} {target} HTTP/1.1", *lines, "\r\n"]).encode("latin-1")


def basic(user: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"


def cause(error: BaseException) -> str:
    while not str(error) and (inner := error.__cause__ or error.__context__):
        error = inner
    return str(error).rstrip(".") or type(error).__name__


def kind_of(error: BaseException) -> str:
    """The name of its first cause, which unlike its words never holds an address."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return "TooSlowError" if isinstance(error, trio.Cancelled) else type(error).__name__


async def _secured(stream: trio.abc.Stream, url: httpx2.URL) -> trio.abc.Stream:
    if url.scheme != "https":
        return stream
    name = url.raw_host.decode().removesuffix(".")
    secure = await trio.to_thread.run_sync(  # since it may load the system's certificates
        lambda: trio.SSLStream(stream, authorities(), server_hostname=name, https_compatible=True)
    )
    await secure.do_handshake()
    return secure


def _port(url: httpx2.URL) -> int:
    return url.port or _PORTS[url.scheme]
