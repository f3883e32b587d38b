"""All that a run's doors and actors share: its mailboxes, and the immutable values that the actors publish."""

import itertools
from collections import Counter
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import trio

from wardn.base.jsontext import dumps
from wardn.core import undo, wording
from wardn.core.answers import Answer
from wardn.core.commands import Given, Hold, Read
from wardn.core.events import Answered, Arrived, Captured, Event, Reported
from wardn.core.rules import Rules
from wardn.policy.calls import Call
from wardn.review.board import Board
from wardn.run.mailbox import Mailbox
from wardn.run.messages import Drain, Flush, Inspect
from wardn.run.settings import RunSettings
from wardn.run.ticket import Ticket
from wardn.run.workers import Workers

if TYPE_CHECKING:
    from wardn.run.tracing import Tracing

MAX_UNSCREENED_BYTES = 16 << 20  # of one server's results; past that, its output is left unread
ID_BITS = 40  # the higher bits of a call's id, and of a request's ref, are the number of its replica


class Run:
    """A door brings calls with `submit` and everything else with `post`. Both lead to the intake: the one way in."""

    board: Board  # the reviewers' way in
    key = ""  # in the state folder's list of runs, if it is there
    tracing: "Tracing | None" = None  # the governor's

    def __init__(
        self, settings: RunSettings, ledger: Path, policy: Path | None, rules: Rules, workers: Workers, replica: int = 0
    ) -> None:
        self.replica = replica  # 0 outside a fleet
        self.settings = settings
        self.ledger_path = ledger
        self.policy_path = policy
        self.workers = workers
        self.tickets: dict[int, Ticket] = {}  # the doors' open calls, by id
        self._ids = itertools.count(replica << ID_BITS | 1)

        self.intake = Mailbox[Any]()
        self.governor = Mailbox[Any](replica << ID_BITS | 1)
        self.review = Mailbox[Any](replica << ID_BITS | 1)
        self.replies = Mailbox[Any]()  # for the doors
        self.servers: dict[str, Mailbox[Any]] = {}
        self.post: Callable[[Event], None] = self.intake.post
        self.room = self.intake.room
        # For what changes the review queue. Each replica of a fleet has one, and the governor gives them one order.
        self.share: Callable[[Any], None] = self.governor.post if replica else self.review.post
        self.state_digest: Callable[[undo.State], str] = undo.state_digest

        # Set by a door that keeps snapshots for its servers. It adds to a call what that would lose.
        self.add_losses: Callable[[Call], Awaitable[None]] | None = None
        # Set in a fleet. It fetches what the results with these seqs gave their agents.
        self.recall_given: Callable[[list[int]], Awaitable[list[Given]]] | None = None

        # Each of these has one actor that replaces it.
        self.rules = rules
        self.env_files: frozenset[str] = frozenset()  # those whose secrets the masker knows
        self.true_holds: dict[int, Hold] = {}  # by id; in a fleet, the review queue gets only masked ones
        self.policy_problem = ""  # why the policy file, as it is now, is not in force
        self.tainted: frozenset[str] = frozenset()  # the agents; kept only while there is a judge
        self.awaits_reply = False  # the judge has told an agent to ask its person
        self.server_health: dict[str, str] = {}
        self.stopping = False
        self.unscreened = Counter[str]()  # bytes of results, by server
        self.screened = trio.lowlevel.ParkingLot()

    def submit(
        self, ticket: Ticket, call: Call, host_asks: bool = False, note: str = "", tools: frozenset[str] | None = None
    ) -> None:
        """Bring a call. `Arrived` explains the other arguments."""
        self.post(Arrived(self.enroll(ticket), call, dumps(call.args), host_asks, note, tools))

    def report(self, ticket: Ticket, call: Call, answer: Answer) -> None:
        """Bring the result of hosted call `ticket.seq`. It comes back screened, through `ticket.finish`."""
        size = len(answer.raw) + len(dumps(call.args))
        self.post(Reported(self.enroll(ticket), ticket.seq, call, answer, size))

    def answer(self, event: Answered) -> None:
        """Bring a server's answer. Its call has passed the intake, which needs to see it only for the judge."""
        (self.intake if self.rules.has_judge else self.governor).post(event)

    def enroll(self, ticket: Ticket) -> int:
        ticket.id = id = next(self._ids)
        if self.replies.closed:
            ticket.refuse(wording.GONE)
        else:
            self.tickets[id] = ticket
        return id

    def owns(self, id: int) -> bool:
        """Whether a call or a reviewer's request came to this process."""
        return id >> ID_BITS == self.replica

    async def flush(self) -> None:
        """Wait until all that was posted is recorded."""
        await self.intake.ask(Flush())

    async def drain(self) -> None:
        """Cancel the holds, refuse new calls, and wait for those that run."""
        await self.intake.ask(Drain())

    async def status(self) -> dict[str, Any]:
        status: dict[str, Any] = await self.governor.ask(Inspect())
        return status

    def runner(self, server: str) -> Mailbox[Any]:
        """The mailbox of whoever runs this server's calls."""
        return self.servers.get(server) or self.replies

    async def room_for_results(self, server: str) -> None:
        await self.room()
        await self.governor.room()
        while self.unscreened[server] > MAX_UNSCREENED_BYTES:
            await self.screened.park()

    async def serve_read(self, command: Read, read: Callable[[str, dict[str, Any]], Awaitable[Answer | None]]) -> None:
        """Carry out a `Read`, as whoever runs its call."""
        if command.ref:
            return await self.runner(command.server).answer_with(command.ref, read, command.tool, command.args)
        answer = None
        with trio.move_on_after(self.rules.policy.call_timeout_s):
            answer = await read(command.tool, command.args)
        return self.post(Captured(command.id, answer))
