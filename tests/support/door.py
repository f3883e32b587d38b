"""A door with no wire: tickets whose servers are coroutines, for driving the real governor on a mock clock."""

import contextlib
import json

import trio

from wardn.core.answers import Answer
from wardn.core.commands import Hold
from wardn.core.events import Answered, Cancelled, Decided
from wardn.core.records import Approval
from wardn.policy.calls import NO_HINTS, READ_ONLY, Call
from wardn.run.messages import Stop
from wardn.run.settings import RunSettings
from wardn.run.supervisor import open_run
from wardn.run.ticket import Ticket
from wardn.run.workers import Workers


def said(text, error=False, **fields):
    return Answer.of({"content": [{"type": "text", "text": text}], **({"isError": True} if error else {}), **fields})


class Store:
    """A key-value server. `delay` in the arguments is how long a call takes."""

    def __init__(self):
        self.data = {}
        self.seen = []

    async def __call__(self, server, tool, args):
        self.seen.append((server, tool, args))
        await trio.sleep(args.get("delay", 0))
        key = (server, args.get("key"))
        if tool == "get":
            return said(self.data[key]) if key in self.data else said("no such key", error=True)
        if tool == "put":
            self.data[key] = args["text"]
        if tool == "drop":
            self.data.pop(key, None)
        return said(args.get("say", "ok"), error=tool == "fail")


class FakeTicket(Ticket):
    def __init__(self, door, call):
        self.door, self.call = door, call
        self.done = trio.Event()
        self.answer = self.refusal = None
        self.stalled = self.forwarded = False

    def forward(self, command):
        self.forwarded = True
        if self.call.hosted:
            self.done.set()
        else:
            self.door.nursery.start_soon(self._run)

    async def _run(self):
        self.door.run.post(Answered(self.id, self.seq, self.call, await self.read(self.call.tool, self.call.args)))

    async def read(self, tool, args):
        return await self.door.server(self.call.server, tool, args)

    def finish(self, answer):
        self.answer = answer
        self.done.set()

    def refuse(self, text):
        self.refusal = text
        self.done.set()

    def hold(self):
        self.stalled = True

    @property
    def text(self):
        return self.refusal or self.answer.text()


class Door:
    """Also the review queue: `reviewer(hold)` may be a coroutine function that returns a verdict."""

    def __init__(self, server, reviewer):
        self.server = server
        self.reviewer = reviewer
        self.holds = []

    async def start(self, tool, args=None, server="s", **fields):
        fields.setdefault("hints", READ_ONLY if tool == "get" else NO_HINTS)
        ticket = FakeTicket(self, Call(server, tool, args or {}, **fields))
        await self.run.room()
        self.run.submit(ticket, ticket.call)
        return ticket

    async def call(self, *words, **fields):
        ticket = await self.start(*words, **fields)
        await ticket.done.wait()
        return ticket

    async def decide(self, seq, verdict, reason=""):
        self.run.post(Decided(Approval(seq, verdict, "reviewer", reason)))

    async def cancel(self, ticket):
        self.run.post(Cancelled(ticket.id))

    async def report(self, ticket, answer):
        ticket.done = trio.Event()
        self.run.report(ticket, ticket.call, answer)
        await ticket.done.wait()

    async def review(self, run):
        async def answer(hold):
            if (verdict := await self.reviewer(hold)) == "cancel":
                run.post(Cancelled(hold.id))
            else:
                await self.decide(hold.attempt.seq, verdict)

        while True:
            for message in await run.review.receive():
                if isinstance(message, Stop):
                    return
                if isinstance(message, Hold):
                    self.holds.append(message)
                    if self.reviewer:
                        self.nursery.start_soon(answer, message)


class SimulatedWorkers(Workers):
    """No task awaits a thread, since a mock clock cannot wait for one. `delay()` says how long each job takes."""

    def __init__(self, delay=lambda: 0):
        self._delay, self._disk = delay, trio.StrictFIFOLock()

    async def aside(self, work, *arguments):
        return work(*arguments)

    async def disk(self, work, *arguments):
        async with self._disk:
            return await self.screen(0, work, *arguments)

    async def screen(self, size, work, *arguments):
        await trio.sleep(self._delay())
        return work(*arguments)


@contextlib.asynccontextmanager
async def open_door(policy, ledger, server=None, reviewer=None, workers=None, **settings):
    door, settings = Door(server or Store(), reviewer), RunSettings(policy=policy, ledger=ledger, **settings)
    async with trio.open_nursery() as door.nursery:
        async with open_run(settings, workers or SimulatedWorkers(), door.review) as door.run:
            yield door
        door.nursery.cancel_scope.cancel()


def records(ledger, kind=None):
    found = [json.loads(line) for line in ledger.read_text().splitlines()[1:]]
    return [record for record in found if kind in (None, record["kind"])]
