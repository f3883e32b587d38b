"""Following a task on a server until it has a result, in either era."""

from typing import Protocol

import trio

from wardn.mcp.link import Link, Waiter
from wardn.mcp.wire.messages import INTERNAL_ERROR, Json, RpcError, member
from wardn.proxy.clients.request import Request

FASTEST_POLL_S = 0.05
SLOWEST_POLL_S = 5.0


class Follower(Protocol):
    """The `UpstreamRequest` whose answer was a task."""

    request: Request
    over: bool

    def task_reported(self, state: Json) -> None: ...

    def collected_by(self, id: int | None) -> None: ...

    async def ask(self, questions: Json) -> Json: ...


async def follow(sent: Follower, link: Link, state: Json) -> Json:
    """The task's result. Raises RpcError with its error. Abandoning the request cancels the task."""
    handle = {"taskId": state["taskId"]}
    if sent.request.modern and link.modern:
        handle["_meta"] = sent.request.greeting.envelope()
    try:
        return await (_poll if link.modern else _collect)(sent, link, handle, state)
    finally:
        if sent.over:
            link.request("tasks/cancel", handle, Waiter())


async def _collect(sent: Follower, link: Link, handle: Json, state: Json) -> Json:
    """Legacy: `tasks/result` waits for the end, and carries the task's questions. Polling only adds its status."""

    async def watch(state: Json) -> None:
        while True:
            sent.task_reported(state)
            await trio.sleep(_pause(state.get("pollInterval")))
            try:
                state = await link.call("tasks/get", handle)
            except RpcError:
                return

    waiter = Waiter()
    id = link.request("tasks/result", handle, waiter)
    sent.collected_by(id)
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(watch, state)
            await waiter.done.wait()
            nursery.cancel_scope.cancel()
    finally:
        sent.collected_by(None)
        link.cancel(id)
    return await waiter.result()


async def _poll(sent: Follower, link: Link, handle: Json, state: Json) -> Json:
    answered: set[str] = set()
    state = await link.call("tasks/get", handle)
    while state.get("status") in ("working", "input_required"):
        sent.task_reported(state)
        if questions := {key: asked for key, asked in member(state, "inputRequests").items() if key not in answered}:
            answers = await sent.ask(questions)
            answered |= answers.keys()
            await link.call("tasks/update", handle | {"inputResponses": answers})
        else:
            await trio.sleep(_pause(state.get("pollIntervalMs")))
        state = await link.call("tasks/get", handle)
    if state.get("status") == "completed":
        return member(state, "result")
    ended = {"code": INTERNAL_ERROR, "message": f"The server ended the task as {state.get('status')}."}
    raise RpcError.of(member(state, "error") or ended)


def _pause(milliseconds: object) -> float:
    asked = milliseconds / 1000 if isinstance(milliseconds, int | float) and milliseconds < 1e9 else 1.0
    return min(max(asked, FASTEST_POLL_S), SLOWEST_POLL_S)
