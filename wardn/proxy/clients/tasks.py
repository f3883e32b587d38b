"""Tasks as clients see them: a handle now, and the result when they ask for it.

The handles are ours and belong to one agent. Behind each is an ordinary call that stays open until its server has
finished (see `task_polling`), so budgets, fences and masking need to know nothing of tasks, in any pairing of eras.
"""

import os
import time

import trio

from wardn.base.jsontext import dumps, loads
from wardn.mcp.wire import eras, messages
from wardn.mcp.wire.messages import INTERNAL_ERROR, INVALID_PARAMS, NO_SUCH_METHOD, Json, RpcError, member
from wardn.proxy.clients.listeners import Listeners
from wardn.proxy.clients.request import Request

KEEP_S = 3600.0  # after its end
MAX_KEPT = 10_000
MAX_KEPT_BYTES = 256 << 20
POLL_MS = 250
METHODS = {
    False: ("tasks/get", "tasks/result", "tasks/cancel", "tasks/list"),
    True: ("tasks/get", "tasks/update", "tasks/cancel"),
}


class Task:
    """It is `working`, or `input_required` while it has `questions`, until its request ends and leaves an `outcome`."""

    def __init__(self, tasks: "Tasks", request: Request) -> None:
        self.id = tasks.prefix + os.urandom(16).hex()
        self.request = request
        self.status = "working"
        self.message = ""
        self.outcome: tuple[bytes, bool] | None = None
        self.collectors: list[Request] = []  # open `tasks/result` requests
        self.questions: Json = {}
        self._tasks = tasks
        self._answers: Json = {}
        self._asked = 0
        self._changed = trio.Event()
        self._created = self._updated = _now()

    def describe(self, modern: bool) -> Json:
        told = {"taskId": self.id, "status": self.status, "createdAt": self._created, "lastUpdatedAt": self._updated}
        if self.message:
            told["statusMessage"] = self.message
        if not modern:
            return told | {"ttl": int(KEEP_S * 1000), "pollInterval": POLL_MS}
        more: Json = {"inputRequests": self.questions} if self.status == "input_required" else {}
        if self.outcome and self.status != "cancelled":
            body, error = loads(self.outcome[0]), self.outcome[1]
            more = {"error": body} if error else {"result": {"resultType": "complete", **body}, "status": "completed"}
        return told | {"ttlMs": None, "pollIntervalMs": POLL_MS} | more

    def update(self, status: str, message: str) -> None:
        if (status, message) != (self.status, self.message):
            self.status, self.message, self._updated = status, message, _now()
            self.wake()
            if self.request.modern:
                self._tasks.listeners.task_changed(self.describe(True))
            else:
                self.request.client.notify(messages.notification("notifications/tasks/status", self.describe(False)))

    def conclude(self, body: Json, error: bool) -> None:
        self.outcome = dumps(body), error
        self._tasks.ended(self)
        if self.status != "cancelled":
            self.update("failed" if error or dumps(body.get("isError")) == b"true" else "completed", "")
        while self.collectors:
            self.deliver(self.collectors.pop())

    def deliver(self, collector: Request) -> None:
        assert self.outcome
        body, error = loads(self.outcome[0]), self.outcome[1]
        collector.reply(body if error else self.marked(body), error)

    def marked(self, body: Json) -> Json:
        return body | {"_meta": member(body, "_meta") | {eras.RELATED_TASK: {"taskId": self.id}}}

    async def ask(self, questions: Json) -> Json:
        self._asked += 1
        keys = {f"{self._asked}-{key}": key for key in questions}  # a key may be used only once in a task's life
        self.questions, self._answers = {ours: questions[key] for ours, key in keys.items()}, {}
        self.update("input_required", self.message)
        try:
            while not self.outcome and self.questions:
                if self.request.modern or not (self.collectors or self._tasks.one_pipe):
                    await self._changed.wait()
                    continue
                key, question = next(iter(self.questions.items()))
                via = self.collectors[0] if self.collectors else self.request
                marked = question | {"params": self.marked(member(question, "params"))}
                self.answer({key: await via.ask_legacy(marked)})
        finally:
            self.questions = {}
            if not self.outcome:
                self.update("working", self.message)
        if self.outcome:
            raise RpcError(INTERNAL_ERROR, "The task that this question belongs to is over.")
        return {keys[ours]: answer for ours, answer in self._answers.items()}

    def answer(self, answers: Json) -> None:
        self._answers |= {key: answers[key] for key in answers if self.questions.pop(key, None)}
        self.wake()

    def wake(self) -> None:
        self._changed.set()
        self._changed = trio.Event()


class Tasks:
    """Every client's tasks. One that has ended is kept for KEEP_S, or less when there are too many."""

    def __init__(self, listeners: Listeners, prefix: str, *, one_pipe: bool) -> None:
        self.listeners, self.prefix = listeners, prefix
        self.one_pipe = one_pipe  # whether the client can be reached without a request of its own being open
        self._all: dict[str, Task] = {}
        self._ended: dict[str, float] = {}  # oldest first
        self._kept_bytes = 0

    def owned(self, id: object, agent: str) -> Task | None:
        task = self._all.get(id) if isinstance(id, str) else None
        return task if task and task.request.client.agent == agent else None

    def detach(self, request: Request, extra: Json) -> None:
        if request.done or request.detour or request.client.input_ended:
            return
        request.detour = task = Task(self, request)
        self._all[task.id] = task
        told = task.describe(request.modern)
        request.respond(extra | ({"resultType": "task", **told} if request.modern else {"task": told}))

    def serve(self, request: Request) -> None:
        """Answer one of the `tasks/` methods. Raises RpcError."""
        session, method = request.client, request.method
        if method not in METHODS[request.modern]:
            raise RpcError(NO_SUCH_METHOD, f"Method not found: {method}")
        if method == "tasks/list":
            own = [task for task in self._all.values() if task.request.client is session]
            return request.reply({"tasks": [task.describe(False) for task in own]})
        task = self.owned(request.params.get("taskId"), session.agent)
        if task is None:
            raise RpcError(INVALID_PARAMS, "No such task.")
        if method == "tasks/result":
            if task.outcome:
                return task.deliver(request)
            task.collectors.append(request)
            request.on_cancel = lambda: task.collectors.remove(request)
            return task.wake()
        if method == "tasks/update":
            task.answer(member(request.params, "inputResponses"))
        elif method == "tasks/cancel" and not task.outcome:
            task.update("cancelled", "")
            task.request.cancel()
        elif method == "tasks/cancel" and not request.modern:
            raise RpcError(INVALID_PARAMS, f"The task is already {task.status}.")
        return request.reply({} if request.modern and method != "tasks/get" else task.describe(request.modern))

    def ended(self, task: Task) -> None:
        assert task.outcome
        self._ended[task.id] = trio.current_time()
        self._kept_bytes += len(task.outcome[0])

    def expire(self) -> None:
        while self._ended:
            id, ended = next(iter(self._ended.items()))
            crowded = len(self._ended) > MAX_KEPT or self._kept_bytes > MAX_KEPT_BYTES
            if not crowded and ended + KEEP_S > trio.current_time():
                return
            del self._ended[id]
            self._kept_bytes -= len((self._all.pop(id).outcome or (b"",))[0])

    def abandon(self, session: object) -> None:
        """Cancel the running tasks of a legacy session that has ended, or of a pipe that has."""
        for task in [task for task in self._all.values() if task.request.client is session and not task.outcome]:
            if (self.one_pipe or not task.request.modern) and not task.collectors:
                task.update("cancelled", "")
                task.request.cancel()


def task_of(request: Request) -> Task | None:
    return request.detour if isinstance(request.detour, Task) else None


def _now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
