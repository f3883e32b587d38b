"""Streamable HTTP to a remote server, in both eras, falling back to HTTP+SSE.

A request is sent twice only if the server has said that it did not run: a redirect, a refused token, a forgotten
session, too many requests. After a broken connection its outcome is unknown, and it fails.
"""

import contextlib
import math
from collections import deque

import trio

from wardn.base import posix
from wardn.base.jsontext import dumps, loads
from wardn.base.terminal import clipped
from wardn.mcp.config.spec import ServerSpec
from wardn.mcp.transports.http.endpoint import Endpoint, Failure, Unauthorized, pause_asked
from wardn.mcp.transports.http.replies import MAX_RETRY_S, RETRY_S, Post, Replies
from wardn.mcp.transports.http.session import PING, Refused, RemoteSession
from wardn.mcp.transports.http.sse import SseChannel
from wardn.mcp.transports.transport import Peer, Transport
from wardn.mcp.wire import eras, http_headers, messages
from wardn.mcp.wire.messages import Json, member

NOTIFY_S = 10.0
MAX_SENDS = 4
BATCH = 64  # messages that are started in one turn

_POST = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
_REPEATABLE = ("initialize", "server/discover", "ping", *(f"{kind}/list" for kind in eras.LIST_KINDS))
_MODERN_ERRORS = (http_headers.HEADER_MISMATCH, messages.MISSING_CAPABILITY, messages.UNSUPPORTED_VERSION)


class HttpTransport(Transport):
    """Posts each message in a task of its own, and passes what comes back to the peer.

    The handshake's messages go one at a time. While a lost session is being replaced, other messages wait. A failure
    that any message would meet ends `run`, unless `keep_trying`: then each request fails, and the next tries again.
    """

    names_causes = True

    def __init__(self, spec: ServerSpec, peer: Peer, *, keep_trying: bool = False) -> None:
        self._peer, self._keep_trying = peer, keep_trying
        self._endpoint = Endpoint(spec)
        self._session = RemoteSession()
        self._replies = Replies(self._endpoint, self._session, peer)
        self._sse: SseChannel | None = None
        self._put, self._queue = trio.open_memory_channel[Post](math.inf)
        self._starting: deque[Post] = deque()
        self._open: dict[bytes, Post] = {}  # by the id on the wire
        self._turns = trio.Semaphore(posix.raise_file_limit(1024) // 2)  # each call that is out takes a socket
        self._unsent = 0
        self._modern = False
        self._renewing = trio.StrictFIFOLock()
        self._listening = trio.CancelScope()
        self._ended = ""

    @property
    def backlog(self) -> int:
        return self._unsent

    def send(self, text: bytes, request: int | None = None) -> None:
        message = loads(text)
        self._unsent += len(text)
        if isinstance(message, list):
            message = {"method": "a batch"} | ({} if request is None else {"id": [request]})
        self._put.send_nowait(Post(text, message, request))

    async def run(self) -> str:
        try:
            async with trio.open_nursery() as self._nursery:
                if self._endpoint.spec.transport == "sse":
                    self._use_sse()
                async for post in self._queue:
                    await self._dispatch(post)
                    # Calls that leave together come back together, and share the writes to the ledger and the client.
                    for _ in range(min(self._queue.statistics().current_buffer_used, BATCH - 1)):
                        await self._dispatch(self._queue.receive_nowait())
        finally:
            self._endpoint.close()
        return self._ended

    def can_call(self, tool: Json) -> bool:
        if fault := self._modern and http_headers.misplaced_mark(member(tool, "inputSchema")):
            self._peer.complained(f"tool {tool.get('name')} is left out: {fault}")
        return not fault

    async def hang_up(self) -> None:
        self._listening.cancel()
        if self._session.id:
            with contextlib.suppress(Failure):
                async with self._endpoint.request("DELETE", self._session.headers()):
                    pass

    async def _dispatch(self, post: Post) -> None:
        self._unsent -= len(post.text)
        self._session.sending(post.message)
        if post.request is not None:
            self._open[dumps(post.message.get("id"))] = post
        if post.method == "initialize":  # each half of the handshake must arrive before whatever follows it
            await self._send_or_fail(post)
        elif post.method == "notifications/initialized":
            await self._send_or_fail(post)
            self._start_listening()
        elif post.method == "notifications/cancelled":
            if given_up := self._open.get(dumps(member(post.message, "params").get("requestId"))):
                given_up.scope.cancel()
            if not self._modern:  # in the modern era, closing its stream has said so
                self._start(post)
        else:
            self._start(post)

    def _start(self, post: Post) -> None:
        """trio begins tasks in any order, so each takes the oldest message when it does."""
        self._starting.append(post)
        self._nursery.start_soon(self._send_oldest)

    async def _send_oldest(self) -> None:
        await self._send_or_fail(self._starting.popleft())

    async def _send_or_fail(self, post: Post) -> None:
        if post.request is None:
            post.scope.relative_deadline = NOTIFY_S
        failure = None
        try:
            with post.scope:
                await (self._deliver_in_turn(post) if post.method == "tools/call" else self._deliver(post))
        except Failure as error:
            failure = error
        if post.request is not None:
            self._open.pop(dumps(post.message.get("id")), None)
        if failure is None or post.answered:
            return
        probing = post.method == "server/discover" and isinstance(failure, Unauthorized)  # as some legacy servers say
        # Calls that are still running may yet be answered, by a server that is draining.
        if failure.lasting and not probing and not self._keep_trying and not self._calls_running():
            self._end(str(failure))
        if post.request is not None:
            self._peer.failed(post.request, str(failure), sent=failure.sent)

    def _calls_running(self) -> bool:
        return any(post.method != "subscriptions/listen" and not post.answered for post in self._open.values())

    async def _deliver_in_turn(self, post: Post) -> None:
        try:
            self._turns.acquire_nowait()  # with no checkpoint, which would shuffle the calls
        except trio.WouldBlock:
            await self._turns.acquire()
        try:
            await self._deliver(post)
        finally:
            self._turns.release()

    async def _deliver(self, post: Post) -> None:
        if self._sse:
            if post.method == "server/discover":
                raise Failure("speaks only HTTP+SSE", sent=False)
            await self._endpoint.wait_until_wanted()
            return await self._sse.post(post.text)
        renewed = False
        for _ in range(MAX_SENDS):
            if post.request is not None:
                await self._endpoint.wait_until_wanted()
            if self._renewing.locked():
                async with self._renewing:
                    pass
            generation, headers = self._session.generation, self._headers(post)
            # Any other notification, and any answer of ours, concerned the old session.
            may_renew = not renewed and (post.request is not None or post.method == "notifications/initialized")
            may_renew = may_renew and bool(self._session.version) and not self._modern
            try:
                return await self._post(post, headers)
            except Unauthorized:
                if not (may_renew and self._session.id):
                    raise
                await self._renew(generation)
                renewed = True
                continue
            except Refused as error:
                refused = error
            if refused.busy and post.request is not None:
                if post.method in _REPEATABLE or (refused.status == 429 and refused.reply.get("id") is None):
                    continue
            elif may_renew and refused.status != 429 and (ping := await self._ping_refusal(headers)):
                renewed = True
                if post.method in _REPEATABLE or refused.did_not_run(ping):
                    await self._renew(generation)
                    continue
                with contextlib.suppress(Failure):  # this request may have run, so the session is for the next
                    await self._renew(generation)
            break
        return await self._handle_refusal(post, refused)

    async def _ping_refusal(self, headers: dict[str, str]) -> Refused | None:
        """How the server turns even a ping away in this session, if it does.

        Servers report a lost session with any status and any words. This tells it from the fault of one request.
        """
        with trio.move_on_after(NOTIFY_S), contextlib.suppress(Failure):
            try:
                await self._post(Post(dumps(PING), PING, quiet=True), headers)
            except Refused as refused:
                if not (refused.busy or refused.status == 429 or refused.error.get("code") == messages.NO_SUCH_METHOD):
                    return refused
        return None

    async def _post(self, post: Post, headers: dict[str, str]) -> None:
        """Raises Failure or Refused."""
        headers = headers | http_headers.trace_context(post.message)
        async with self._endpoint.request("POST", headers, post.text) as response:
            if post.method == "initialize" and response.is_success:
                self._session.id = response.header(b"mcp-session-id") or ""
            if response.is_event_stream:
                await self._replies.read_events(response, post)
            else:
                body = await response.body(messages.MAX_MESSAGE_BYTES)
                if not response.is_success:
                    raise Refused(response.status, body, busy=pause_asked(response) is not None)
                if body.strip():
                    self._replies.take(body, post)
        if post.method and "id" in post.message and not post.answered:
            if not self._modern:
                await self._replies.resume(post)
            if not post.answered:
                raise Failure(f"ended its response (HTTP {response.status}) without an answer", sent=True)

    def _headers(self, post: Post) -> dict[str, str]:
        version = http_headers.envelope_version(post.message)
        if post.method == "initialize" or version is not None:
            self._modern = version is not None
        if not self._modern:
            return _POST if post.method == "initialize" else _POST | self._session.headers()
        tool = member(post.message, "params").get("name") if post.method == "tools/call" else None
        mirrored = http_headers.mirrored(post.message, self._peer.input_schema(tool) if isinstance(tool, str) else {})
        mirrored["mcp-protocol-version"] = str(version or eras.MODERN)
        return _POST | {name: http_headers.wrap(value) for name, value in mirrored.items() if value is not None}

    async def _handle_refusal(self, post: Post, refused: Refused) -> None:
        status, error = refused.status, refused.error
        ours = bool(error) and "id" in post.message and refused.reply.get("id") == post.message["id"]
        if ours or (post.request is not None and error.get("code") in _MODERN_ERRORS):
            self._replies.pass_on(messages.response(post.message.get("id"), error, error=True), post)
        elif post.method == "initialize" and status in (400, 404, 405) and not self._keep_trying:
            await self._use_sse().post(post.text)
        else:
            said = f": {clipped(str(error['message']), 200)}" if error.get("message") else ""
            lasting = post.method == "initialize" and status in (403, 421, 429, 502, 503, 504)
            raise Failure(f"answered HTTP {status}{said}", sent=not 400 <= status < 500, lasting=lasting)

    def _start_listening(self) -> None:
        if not self._sse:
            self._listening.cancel()
            self._listening = trio.CancelScope()
            self._nursery.start_soon(self._listen, self._listening)

    async def _listen(self, scope: trio.CancelScope) -> None:
        """Keep the session's stream for unsolicited messages open, if the server has one."""
        stream, worked, generation = Post(b"", {}), False, self._session.generation
        with scope:
            while True:
                with contextlib.suppress(Failure):
                    status = await self._replies.get(stream)
                    if status == 200:
                        worked, stream.retry_s = True, min(stream.retry_s, RETRY_S) / 2
                    elif worked and await self._ping_refusal(_POST | self._session.headers()):
                        await self._renew(generation)
                    elif status < 500 and status not in (409, 429):
                        return
                stream.retry_s = min(stream.retry_s * 2, MAX_RETRY_S)
                await trio.sleep(stream.retry_s)

    async def _renew(self, generation: int) -> None:
        async with self._renewing:
            if generation != self._session.generation:
                return
            session_id = self._session.id
            try:
                with trio.fail_after(NOTIFY_S):
                    for message in self._session.renewal():
                        post = Post(dumps(message), message, quiet=True)
                        await self._post(post, self._headers(post))
                session_id = self._session.id
            except Unauthorized:
                raise
            except (Failure, Refused, trio.TooSlowError) as error:
                raise Failure(f"lost its session and gave no new one: {error}", sent=False, lasting=True) from None
            finally:
                self._session.id = session_id  # half a handshake is of no use, so the next request begins again
            self._session.generation += 1
        self._peer.received(self._session.changes())
        self._start_listening()

    def _use_sse(self) -> SseChannel:
        self.names_causes = False
        channel = self._sse = SseChannel(self._endpoint, self._peer)

        async def listen() -> None:
            try:
                await channel.listen()
            except Failure as failure:
                self._end(str(failure))

        self._nursery.start_soon(listen)
        return channel

    def _end(self, why: str) -> None:
        self._ended = self._ended or why
        self._nursery.cancel_scope.cancel()
