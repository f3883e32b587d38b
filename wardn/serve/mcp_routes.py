"""MCP over HTTP: Streamable HTTP in both eras at /mcp, and 2024-11-05's HTTP+SSE at /sse and /messages."""

import time
from typing import Any
from urllib.parse import parse_qsl

import trio

from wardn.mcp.wire import eras, http_headers, messages
from wardn.mcp.wire.messages import INVALID_PARAMS, Json, RpcError, member, objects
from wardn.proxy.clients.session import Session
from wardn.serve.exchange import Refusal
from wardn.serve.sessions import HttpSession
from wardn.serve.state import GateRequest
from wardn.serve.streams import Stream

_MODERN_STATUS = {
    messages.PARSE_ERROR: 400,
    messages.INVALID_REQUEST: 400,
    messages.MISSING_CAPABILITY: 400,
    messages.UNSUPPORTED_VERSION: 400,
    http_headers.HEADER_MISMATCH: 400,
    messages.NO_SUCH_METHOD: 404,
}


async def post(exchange: GateRequest) -> None:
    message = await _read(exchange)
    single = message if isinstance(message, dict) else {}
    version, session_id = exchange.header(b"mcp-protocol-version"), exchange.header(b"mcp-session-id")
    began, is_call = time.perf_counter(), single.get("method") == "tools/call"
    if is_call:
        exchange.caller.calls.add(exchange)
    if http_headers.envelope_version(single) is not None or version == eras.MODERN:
        await _stateless(exchange, single)
    elif single.get("method") == "initialize":
        await _initialize(exchange, single)
    elif version is not None and version not in eras.LEGACY:
        raise Refusal(400, f"protocol version {version[:40]} is not supported", id=single.get("id"))
    else:
        await _in_session(exchange, await _session(exchange, session_id), message)
    if is_call:
        exchange.service.call_seconds.observe(time.perf_counter() - began)


async def listen(exchange: GateRequest) -> None:
    id = exchange.header(b"mcp-session-id")
    if id is None or exchange.header(b"mcp-protocol-version") == eras.MODERN:
        raise Refusal(405, "send MCP requests with POST; HTTP+SSE is at /sse", (b"allow", b"POST"))
    await (await _session(exchange, id)).stream_to(_event_stream(exchange))


async def end_session(exchange: GateRequest) -> None:
    id = exchange.header(b"mcp-session-id")
    if id is None:
        raise Refusal(405, "there is no session to end without Mcp-Session-Id", (b"allow", b"POST"))
    session = await _session(exchange, id)
    if replica := exchange.service.replica:
        await replica.end(exchange.caller, id)
    session.close()
    await exchange.respond(200)


async def open_sse(exchange: GateRequest) -> None:
    stream = _event_stream(exchange)
    session = _new_session(exchange, sse=True)
    stream.send(b"messages?session=" + session.id.encode(), b"endpoint")
    try:
        await session.stream_to(stream)
    finally:
        session.close()


async def post_sse(exchange: GateRequest) -> None:
    message = await _read(exchange)
    id, replica = dict(parse_qsl(exchange.query)).get("session", ""), exchange.service.replica
    if replica and replica.owner_of(id):
        await replica.pass_to_stream(exchange.caller, id, message, exchange.conversation)
    else:
        session = exchange.caller.session(id, sse=True)
        await _wait_for_room(session, message)
        session.mcp.receive_parsed(message, session, 0, exchange.conversation)
    await exchange.respond(202)


async def _session(exchange: GateRequest, id: str | None) -> HttpSession:
    if id and id not in exchange.caller.sessions and (replica := exchange.service.replica):
        await replica.adopt(exchange.caller, id)
    return exchange.caller.session(id)


async def _with_other_replicas(exchange: GateRequest, session: str, message: Json, stream: Stream) -> None:
    assert exchange.service.replica
    conversation = exchange.conversation
    async with trio.open_nursery() as nursery:
        nursery.start_soon(exchange.service.replica.answer, exchange.caller, session, message, conversation, stream)
        await _answer(exchange, stream, modern=not session)
        nursery.cancel_scope.cancel()


async def _read(exchange: GateRequest) -> Any:
    # A page can send other types to any site without asking first.
    if (exchange.header(b"content-type") or "").partition(";")[0].strip().lower() != "application/json":
        raise Refusal(415, "send Content-Type: application/json")
    text = await exchange.body()
    try:
        message = messages.parse(text)
    except RpcError as problem:
        why = f"the message cannot be used: {problem}"
        raise Refusal(400, why, code=problem.code, id=messages.salvage_id(text)) from None
    if not (message and isinstance(message, dict | list)):
        raise Refusal(400, "the body is no JSON-RPC message")
    if isinstance(message, dict) and not ("method" in message or "result" in message or "error" in message):
        raise Refusal(400, "the message is neither a request nor a response", id=messages.salvage_id(text))
    if exchange.header(b"traceparent"):
        for item in objects(message if isinstance(message, list) else [message]):
            _add_trace(exchange, member(item, "params"))
    return message


def _add_trace(exchange: GateRequest, params: Json) -> None:
    """MCP carries trace context in `_meta`, on any transport. An HTTP library puts it in headers."""
    meta = member(params, "_meta")
    if "traceparent" not in meta:
        trace = {name: value for name in http_headers.TRACE if (value := exchange.header(name.encode()))}
        params["_meta"] = trace | meta


async def _stateless(exchange: GateRequest, message: Json) -> None:
    if "method" not in message:
        raise Refusal(400, f"in {eras.MODERN} a POST holds one request or one notification")
    if "id" not in message and http_headers.envelope_version(message) is None:
        return await exchange.respond(202)
    _check_envelope(exchange, message)
    stream = exchange.open_stream()
    session = Session(exchange.service.gateway, exchange.caller.name, stream, eras.MODERN, exchange.caller.groups)
    expected = http_headers.mirrored(message, await _input_schema(session, message))
    _check_headers(exchange, message, {"mcp-protocol-version": http_headers.envelope_version(message), **expected})
    try:
        if (replica := exchange.service.replica) and replica.concerns_others(message):
            return await _with_other_replicas(exchange, "", message, stream)
        await session.room()
        if session.receive_parsed(message, stream, 0, exchange.conversation):
            return await _answer(exchange, stream, modern=True)
        return await exchange.respond(202)
    finally:
        session.close()


def _check_envelope(exchange: GateRequest, message: Json) -> None:
    meta = member(member(message, "params"), "_meta")
    if not (isinstance(meta.get(eras.VERSION), str) and isinstance(meta.get(eras.CAPABILITIES), dict)):
        why = f"params._meta needs {eras.VERSION} and {eras.CAPABILITIES}"
        raise Refusal(400, why, code=INVALID_PARAMS, id=message.get("id"))


async def _input_schema(session: Session, message: Json) -> Json:
    """That of the tool being called, if this agent can see it."""
    gateway, name = session.gateway, member(message, "params").get("name")
    if message["method"] != "tools/call" or not isinstance(name, str):
        return {}
    if not gateway.is_open[True]:
        await gateway.open_for(eras.Greeting(eras.MODERN))
    tool = gateway.catalog.tools.get(name)
    if tool is None or not gateway.shows(tool, session):
        return {}
    return member(tool.shown, "inputSchema")


def _check_headers(exchange: GateRequest, message: Json, expected: dict[str, str | None]) -> None:
    """We decide on the body. A router in front of us may have decided on the headers, so the two must agree."""
    for name, value in expected.items():
        if not http_headers.agrees(exchange.header(name.encode()), value):
            why = f"the header {name} is missing or does not match the body"
            raise Refusal(400, why, code=http_headers.HEADER_MISMATCH, id=message.get("id"))


async def _initialize(exchange: GateRequest, message: Json) -> None:
    session, stream = _new_session(exchange), exchange.open_stream()
    begun, replica = False, exchange.service.replica
    try:
        if replica:
            await replica.create(exchange.caller, session, message)
        if not session.mcp.receive_parsed(message, stream):
            raise Refusal(400, "initialize needs an id")
        exchange.extra_headers.append((b"mcp-session-id", session.id.encode()))
        await _answer(exchange, stream)
        if (begun := not stream.code) and replica:
            replica.mark_initialized(session)
    finally:
        if not begun:
            session.close()


async def _in_session(exchange: GateRequest, session: HttpSession, message: Any) -> None:
    stream = exchange.open_stream()
    if replica := exchange.service.replica:
        if isinstance(message, dict) and replica.concerns_others(message):
            return await _with_other_replicas(exchange, session.id, message, stream)
        await replica.pass_on(exchange.caller, session, message)
    await _wait_for_room(session, message)
    session.posts[stream] = None
    try:
        if not session.mcp.receive_parsed(message, stream, 0, exchange.conversation):
            return await exchange.respond(202)
        return await _answer(exchange, stream)
    finally:
        del session.posts[stream]
        if not stream.ended:
            stream.reply(None)
            session.mcp.reader_gone(stream)


async def _wait_for_room(session: HttpSession, message: Any) -> None:
    if isinstance(message, list) or ("id" in message and "method" in message):  # answers and cancels never wait
        await session.mcp.room()


async def _answer(exchange: GateRequest, stream: Stream, *, modern: bool = False) -> None:
    if not await stream.fits_json():
        await stream.deliver()
    elif stream.last is None:
        await exchange.respond(202)
    else:
        malformed = stream.code in (messages.PARSE_ERROR, messages.INVALID_REQUEST) and b'"id":null' in stream.last[:40]
        await exchange.respond(_MODERN_STATUS.get(stream.code, 200) if modern or malformed else 200, stream.last)


def _new_session(exchange: GateRequest, *, sse: bool = False) -> HttpSession:
    return HttpSession(exchange.service.gateway, exchange.caller.identity, exchange.caller.sessions, sse=sse)


def _event_stream(exchange: GateRequest) -> Stream:
    stream = exchange.open_stream()
    if not stream.accepts_events:
        raise Refusal(406, "send Accept: text/event-stream")
    return stream
