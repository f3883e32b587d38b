"""Multi-round-trip calls: a modern client is sent away with questions and a handle, and comes back with answers.

The rounds are one call, judged and charged once. A retry repeats the name and the arguments, so a client could swap
them after approval. Hence the handle is ours, works once, and only for the same agent, name and arguments.
"""

import os

import trio

from wardn.base.jsontext import dumps
from wardn.mcp.wire.messages import INTERNAL_ERROR, INVALID_PARAMS, Json, RpcError, member
from wardn.proxy.clients.request import Request

PATIENCE_S = 600.0
MAX_PARKED = 10_000


class _Parked:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.expires = trio.current_time() + PATIENCE_S
        self.answers: Json | None = None
        self.outcome: tuple[Json, bool] | None = None  # if the call ended while the client was away
        self.over = trio.Event()

    def conclude(self, body: Json, error: bool) -> None:
        self.outcome = body, error


class Rounds:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._parked: dict[str, _Parked] = {}  # oldest first
        self._closed = False

    async def ask(self, request: Request, questions: Json) -> Json:
        while isinstance(request.detour, _Parked) and not request.done:  # its last asker gave up
            await request.detour.over.wait()
        if self._closed or request.done or request.client.input_ended or len(self._parked) >= MAX_PARKED:
            raise RpcError(INTERNAL_ERROR, "The client cannot be asked now.")
        handle = self._prefix + os.urandom(16).hex()
        request.detour = self._parked[handle] = parked = _Parked(request)
        asked = {"inputRequests": questions} if questions else {}
        request.respond({"resultType": "input_required", **asked, "requestState": handle})
        await parked.over.wait()
        if parked.answers is None:
            raise RpcError(INTERNAL_ERROR, "The client did not come back with an answer.")
        return parked.answers

    def resume(self, retry: Request) -> None:
        """Hand a retry to the call that waits for it. Raises RpcError if none does."""
        handle = retry.params["requestState"]
        parked = self._parked.get(handle) if isinstance(handle, str) else None
        if parked is None or _identity(parked.request) != _identity(retry):
            raise RpcError(INVALID_PARAMS, "This requestState is unknown, used, expired or from a different call.")
        if not isinstance(retry.params.get("inputResponses") or {}, dict):
            raise RpcError(INVALID_PARAMS, "inputResponses must be an object.")
        del self._parked[handle]
        parked.answers = member(retry.params, "inputResponses")
        parked.request.take_over(retry)
        for answer in parked.answers.values():
            if isinstance(answer, dict) and "roots" in answer:
                retry.client.roots.learn(answer)
        parked.over.set()
        if parked.outcome:
            parked.request.respond(*parked.outcome)

    def expire(self) -> None:
        while self._parked:
            handle, parked = next(iter(self._parked.items()))
            if parked.expires > trio.current_time() and not self._closed:
                return
            del self._parked[handle]
            parked.request.cancel()
            parked.over.set()

    def close(self) -> None:
        """No client can come back any more."""
        self._closed = True
        self.expire()


def _identity(request: Request) -> bytes:
    params = request.params
    called = [params.get("name"), params.get("uri"), params.get("arguments") or {}]
    return dumps([request.client.agent, request.method, called], sort=True)
