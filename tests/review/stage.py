"""A real run (governor, ledger and review queue) in a thread, driven as a door would, and a plain reviewer for it."""

import contextlib
import json
import socket
import subprocess
import threading
from concurrent.futures import Future

import trio
import wsproto
from wsproto import events

from tests.support.client import eventually
from tests.support.command import WARDN
from wardn.core.answers import Answer
from wardn.core.events import Answered, Cancelled
from wardn.policy.calls import Call
from wardn.review.live import live_runs
from wardn.run.messages import Flush
from wardn.run.settings import RunSettings
from wardn.run.supervisor import open_run
from wardn.run.ticket import Ticket

PATIENCE_S = 20

WRITE = {
    "id": "writes",
    "match": {"tool": "put"},
    "disposition": "quarantine",
    "effect": "write",
    "reason": "files are shared",
    "capture": {"tool": "get", "args_from": {"path": "path"}},
    "inverse": {"tool": "put", "args": {"path": "$args.path", "content": "$capture.value"}},
}
RULES = [
    {"id": "odd", "match": {"tool": "peek"}, "disposition": "warn", "reason": "unusual"},
    {"id": "reads", "match": {"tool": "[gp]e*"}, "disposition": "allow", "effect": "read", "reason": "harmless"},
    {"id": "web", "match": {"tool": "fetch"}, "disposition": "allow", "effect": "read", "reason": "x", "taints": True},
    {"id": "never", "match": {"tool": "wipe"}, "disposition": "deny", "reason": "too much"},
    {"id": "prod", "match": {"args": {"key": {"equals": "prod"}}}, "disposition": "quarantine", "reason": "live data"},
    {"id": "ask", "match": {"tool": "drop"}, "disposition": "quarantine", "effect": "destructive", "reason": "deletes"},
    WRITE,
]


def text_answer(text, failed=False):
    return Answer.of({"content": [{"type": "text", "text": text}], "isError": failed})


class Sent(Ticket):
    def __init__(self, run, call, note="", returns="done", host_asks=False):
        self.run, self.call, self.note, self.returns, self.host_asks = run, call, note, returns, host_asks
        self.ran = False
        self.answer = None
        self.held = threading.Event()
        self.reply = Future()

    @property
    def qid(self):
        return f"q{self.seq}"

    def result(self):
        """ "ran", or the refusal that the agent reads."""
        return self.reply.result(PATIENCE_S)

    def forward(self, command):
        self.ran = True
        if command.hosted:
            self.reply.set_result("asked" if command.question else "ran")
        else:
            self.run.run.post(Answered(self.id, self.seq, self.call, text_answer(self.returns)))

    def finish(self, answer):
        self.answer = answer
        self.reply.set_result("ran")

    def refuse(self, text):
        self.reply.set_result(text)

    def hold(self):
        self.held.set()

    async def read(self, tool, args):
        found = self.run.files.get(args["path"], text_answer("ENOENT: no such file", failed=True))
        return text_answer(found) if isinstance(found, str) else found

    async def elicit(self, question):
        self.run.questions.append(question)
        return self.run.elicited


class Run:
    def __init__(self, ledger, policy=None, **settings):
        policy = {"format": "wardn-policy/1", "default": "quarantine", "rules": RULES, **(policy or {})}
        self.ledger = ledger
        self.settings = RunSettings(policy=policy, ledger=ledger, **settings)
        self.files = {}
        self.questions = []
        self.elicited = None
        self._ready = Future()
        self._ended = Future()
        threading.Thread(target=self._main, daemon=True).start()
        self._ready.result(PATIENCE_S)

    def _main(self):
        async def run():
            with trio.CancelScope() as self._scope:
                async with open_run(self.settings) as self.run, trio.open_nursery() as self.nursery:
                    self._token = trio.lowlevel.current_trio_token()
                    self.board = self.run.board
                    self._ready.set_result(None)
                    await trio.sleep_forever()

        try:
            trio.run(run)
            self._ended.set_result(None)
        except BaseException as error:
            (self._ended if self._ready.done() else self._ready).set_exception(error)

    def inside(self, function, *args):
        return trio.from_thread.run_sync(function, *args, trio_token=self._token)

    def post(self, *events):
        """Each is an event, or a ticket to submit. Returns once the review queue has heard of them."""

        async def post():
            for event in events:
                if isinstance(event, Sent):
                    self.run.submit(event, event.call, event.host_asks, event.note)
                else:
                    self.run.post(event)
            if not self.run.rules.has_judge:  # which may take its time
                await self._flush()

        trio.from_thread.run(post, trio_token=self._token)

    def flush(self):
        trio.from_thread.run(self._flush, trio_token=self._token)

    async def _flush(self):
        await self.run.flush()
        await self.run.review.ask(Flush())

    def call(self, tool, args=None, *, server="kv", note="", returns="done", **more):
        ticket = Sent(self, Call(server, tool, args or {}, **more), note, returns)
        self.post(ticket)
        return ticket

    def held(self, tool="drop", args=None, **more):
        """A call that now waits for a person."""
        ticket = self.call(tool, {"key": "a"} if args is None else args, **more)
        eventually(lambda: ticket.qid in self.board.items or ticket.reply.done())
        assert not ticket.reply.done(), ticket.result()
        return ticket

    def cancel(self, ticket):
        self.post(Cancelled(ticket.id))
        eventually(lambda: self.board.items[ticket.qid].state == "cancelled")

    def end(self):
        if not self._ended.done():
            self.inside(self._scope.cancel)
        self._ended.result(PATIENCE_S)

    def records(self, kind):
        self.end()
        return [
            record for record in map(json.loads, self.ledger.read_text().splitlines()) if record.get("kind") == kind
        ]

    @property
    def entry(self):
        return next(run for run in live_runs() if run.key == self.board.key)


class Reviewer:
    """A websocket client that shares no code with wardn's own."""

    def __init__(self, url, headers, host=None):
        address, _, path = url.removeprefix("ws://").partition("/")
        self.socket = socket.create_connection(("127.0.0.1", int(address.split(":")[1])), PATIENCE_S)
        self._wire = wsproto.WSConnection(wsproto.ConnectionType.CLIENT)
        self._write(events.Request(host or address, f"/{path}", extra_headers=list(headers.items())))
        self.status = getattr(self._event(), "status_code", 101)

    def send(self, message):
        self._write(events.TextMessage(message if isinstance(message, str) else json.dumps(message)))

    def receive(self):
        text = ""
        while isinstance(event := self._event(), events.TextMessage):
            text += event.data
            if event.message_finished:
                return json.loads(text)
        return {"type": "closed", "code": event.code}

    def until(self, kind):
        while (message := self.receive())["type"] != kind:
            assert message["type"] != "closed", message
        return message

    def ask(self, kind, item_id=None, **fields):
        self.send({"type": kind, "by": "ana", **({"id": item_id} if item_id else {}), **fields})
        return self.until("reply")

    def _write(self, event):
        self.socket.sendall(self._wire.send(event))

    def _event(self):
        while (event := next(self._wire.events(), None)) is None:
            self._wire.receive_data(self.socket.recv(1 << 20) or None)
        return event


def reviewer(run):
    return reviewer_of(run.entry)


def reviewer_of(entry):
    client = Reviewer(entry.url, {"Authorization": f"Bearer {entry.token}"})
    client.snapshot = client.receive()
    return client


@contextlib.contextmanager
def running(*words, **options):
    """A wardn command that goes on until it is stopped."""
    with subprocess.Popen([*WARDN, *map(str, words)], stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def web(*flags):
    """`wardn review web`, as the link that it prints."""
    with running("review", "web", "--no-open", *flags) as process:
        yield process.stdout.readline().split()[-1]
