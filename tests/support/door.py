"""A door with no wire: tickets whose servers are coroutines, for driving the real governor on a mock clock."""

import contextlib
import json

import trio

from wardn.core.records import Approval
from wardn.policy.calls import NO_HINTS, READ_ONLY, Call
from wardn.run.settings import RunSettings
from wardn.run.supervisor import open_run
from wardn.run.tickets import Answer, Answered, Arrived, Cancelled, Decided, Ticket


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
        super().__init__(call)
        self.door = door
        self.done = trio.Event()
        self.answer = self.refusal = None
        self.stalled = self.abandoned = self.forwarded = False

    def forward(self):
        self.forwarded = True
        if self.call.hosted:
            self.done.set()
        else:
            self.door.nursery.start_soon(self._run)

    async def _run(self):
        await self.door.governor.post([Answered(self, await self.read(self.call.tool, self.call.args))])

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

    def abandon(self):
        self.abandoned = True

    @property
    def text(self):
        return self.refusal or self.answer.text()


class Door:
    """Also the review desk: `reviewer(hold)` may be a coroutine function that returns a verdict."""

    def __init__(self, server, reviewer):
        self.server = server
        self.reviewer = reviewer
        self.holds = []

    async def start(self, tool, args=None, server="s", **fields):
        fields.setdefault("hints", READ_ONLY if tool == "get" else NO_HINTS)
        ticket = FakeTicket(self, Call(server, tool, args or {}, **fields))
        await self.governor.post([Arrived(ticket)])
        return ticket

    async def call(self, *words, **fields):
        ticket = await self.start(*words, **fields)
        await ticket.done.wait()
        return ticket

    async def decide(self, seq, verdict, reason=""):
        await self.governor.post([Decided(Approval(seq, verdict, "reviewer", reason))])

    async def cancel(self, ticket):
        await self.governor.post([Cancelled(ticket)])

    def opened(self, hold):
        async def review():
            await self.decide(hold.attempt.seq, await self.reviewer(hold))

        self.holds.append(hold)
        if self.reviewer:
            self.nursery.start_soon(review)

    def closed(self, approval):
        pass

    def noted(self, record):
        pass


@contextlib.asynccontextmanager
async def open_door(policy, ledger, server=None, reviewer=None, **settings):
    door = Door(server or Store(), reviewer)
    async with trio.open_nursery() as door.nursery:
        async with open_run(RunSettings(policy=policy, ledger=ledger, **settings), lambda _: door) as door.governor:
            yield door
        door.nursery.cancel_scope.cancel()


def records(ledger, kind=None):
    found = [json.loads(line) for line in ledger.read_text().splitlines()[1:]]
    return [record for record in found if kind in (None, record["kind"])]
