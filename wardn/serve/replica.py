"""Lets any replica of a fleet answer any request, whichever one the load balancer chose before."""

import contextlib
import itertools
import os
import re
from collections.abc import Callable
from typing import Any

import msgspec
import trio

from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps, loads
from wardn.fleet.database import AWAY, Database, DatabaseError
from wardn.fleet.escalations import EscalationTables
from wardn.fleet.hook_door import FleetHookDoor
from wardn.fleet.pins import SharedPins
from wardn.fleet.relay import Relay
from wardn.fleet.sessions import StoredSessions
from wardn.fleet.stored import Member
from wardn.hooks.event import HookEvent, read_event
from wardn.mcp.wire import eras, messages
from wardn.mcp.wire.messages import INTERNAL_ERROR, Json, RpcError, member, objects
from wardn.proxy.clients.reply_sink import ReplySink
from wardn.proxy.clients.session import Session
from wardn.proxy.gateway import Gateway
from wardn.review import store
from wardn.serve import limits
from wardn.serve.callers import Caller, Callers
from wardn.serve.exchange import RETRY_SOON, Refusal
from wardn.serve.passing import Collected, Passed, Passing
from wardn.serve.sessions import HttpSession, unknown_session
from wardn.serve.tokens import Identity

_NUMBERED = re.compile(r"([0-9]{1,9})\.")
# The requests that change a session for good, each with its parameter.
_SETTINGS = {"logging/setLevel": "level", "resources/subscribe": "uri", "resources/unsubscribe": "uri"}
_INITIALIZED = {"method": "notifications/initialized"}
_END = {"method": "wardn/end"}


class Replica:
    """A session that began on another replica is adopted: its setup is read from the database and repeated here.

    A call stays on the replica that received it. The ids of its tasks, rounds and questions begin with that replica's
    number, so a later message about it can be passed there. An HTTP+SSE session stays where its stream is.
    """

    def __init__(self, gateway: Gateway, callers: Callers, database: Database, me: Member) -> None:
        self._gateway, self._callers, self._database, self._number = gateway, callers, database, me.number
        self.hook_door = FleetHookDoor(gateway.run, database, me.run, self._pass_event)
        self._stored = StoredSessions(database, me.run)
        self._relay = Relay(database.url, me)
        self._passing = Passing(self._relay, self._handle)
        self._escalations = store.shared = EscalationTables(database.url)
        self._question_ids = (f"{self._number}.{number}" for number in itertools.count(1))

    @classmethod
    async def start(cls, gateway: Gateway, callers: Callers, me: Member, nursery: trio.Nursery) -> "Replica":
        database = Database(gateway.run.settings.database)
        replica = cls(gateway, callers, database, me)
        await nursery.start(SharedPins(gateway, database, me.run).run)
        await nursery.start(replica._passing.run)
        nursery.start_soon(replica._expire)
        return replica

    @property
    def busy(self) -> bool:
        """Whether replies have yet to leave for other replicas."""
        return self._relay.backlog > 0

    # Sessions

    async def create(self, caller: Caller, session: HttpSession, hello: Json) -> None:
        session.mcp.question_ids = self._question_ids
        given = member(hello, "params")
        params = {name: given[name] for name in ("protocolVersion", "capabilities", "clientInfo") if name in given}
        if len(dumps(params)) > limits.HEAD_BYTES:
            raise Refusal(413, f"the params of initialize may be at most {limits.HEAD_BYTES >> 10} KB")
        request = {"method": "initialize", "params": self._gateway.mask(params)}
        await self._ask_database(self._stored.create, caller.identity, session.id, request, limits.SESSIONS)

    def mark_initialized(self, session: HttpSession) -> None:
        """The client's own `notifications/initialized` may reach another replica, so none waits for it."""
        session.mcp.receive_parsed(_INITIALIZED, session)

    async def adopt(self, caller: Caller, id: str) -> None:
        """Open here a session that began on another replica, if the caller has such a session."""
        setup = await self._ask_database(self._stored.setup, caller.identity, id)
        if setup and id not in caller.sessions:
            session = HttpSession(self._gateway, caller.identity, caller.sessions, id=id)
            session.mcp.question_ids = self._question_ids
            with trio.CancelScope(shield=True):
                for reply in [_repeat(session, request) for request in setup]:
                    await reply.done.wait()
            self.mark_initialized(session)

    async def end(self, caller: Caller, id: str) -> None:
        await self._ask_database(self._stored.end, caller.identity, id)
        await self._tell_all(Passed(caller.identity, _END, id))

    # Messages

    def owner_of(self, handle: object) -> int:
        """The other replica that made this id, or 0."""
        numbered = isinstance(handle, str) and _NUMBERED.match(handle)
        return int(numbered[1]) if numbered and int(numbered[1]) != self._number else 0

    def concerns_others(self, request: Json) -> bool:
        method = request.get("method")
        if not isinstance(method, str) or "id" not in request:
            return False
        return method in _SETTINGS or method == "tasks/list" or bool(self._owner_of_call(request))

    async def answer(self, caller: Caller, id: str, request: Json, conversation: str, sink: ReplySink) -> None:
        """A request that `concerns_others`, in the session with this id, or "" for a modern one."""
        passed = Passed(caller.identity, request, id, conversation)
        try:
            if owner := self._owner_of_call(request):
                return await self._ask_owner(owner, passed, sink)
            await self._handle(passed, own := Collected())
            if id and own.text and not own.code:
                if request["method"] == "tasks/list":
                    own.text = _with_all_tasks(own.text, await self._tell_all(passed))
                else:
                    await self._keep_setting(passed)
            sink.reply(own.text, own.code)
        except WardnError as error:
            problem = RpcError(INTERNAL_ERROR, f"The outcome is unknown: {_shown(error)}.")
            sink.reply(messages.response(request["id"], problem.body, error=True), problem.code)

    async def pass_on(self, caller: Caller, session: HttpSession, message: Any) -> None:
        """Pass the answers and notifications in a message to the replicas they concern, and wait, to keep the order."""
        for item in objects(message if isinstance(message, list) else [message]):
            method, params = item.get("method"), member(item, "params")
            if method is None or method == "notifications/progress":
                if owner := self.owner_of(params.get("progressToken") if method else item.get("id")):
                    await self._deliver_to(owner, Passed(caller.identity, item, session.id))
            elif method in ("notifications/cancelled", "notifications/roots/list_changed") and "id" not in item:
                await self._tell_all(Passed(caller.identity, item, session.id))

    async def pass_to_stream(self, caller: Caller, id: str, message: Any, conversation: str) -> None:
        """A message of an HTTP+SSE session, which lives where its one stream is."""
        if not await self._deliver_to(self.owner_of(id), Passed(caller.identity, message, id, conversation, sse=True)):
            raise unknown_session()

    async def _pass_event(self, owner: int, event: HookEvent, agent: str) -> Json:
        await self._ask_owner(owner, Passed(Identity(agent, "agent"), event, hook=True), reply := Collected())
        answer: Json = loads(reply.text or b"")
        return answer

    async def _ask_owner(self, owner: int, passed: Passed, sink: ReplySink) -> None:
        if owner not in await self._relay.others():
            raise WardnError("the replica that had this call has left")
        await self._passing.ask(owner, passed, sink)

    async def _deliver_to(self, owner: int, passed: Passed) -> bool:
        """Returns whether that replica has the session."""
        reply = Collected()
        try:
            if is_there := owner in await self._relay.others():
                await self._passing.ask(owner, passed, reply)
        except WardnError as error:
            raise Refusal(503, f"the outcome is unknown: {_shown(error)}") from None
        return is_there and not reply.code

    def _owner_of_call(self, request: Json) -> int:
        params = member(request, "params")
        return self.owner_of(params.get("taskId" if request["method"].startswith("tasks/") else "requestState"))

    async def _keep_setting(self, passed: Passed) -> None:
        method = passed.message["method"]
        key = _SETTINGS[method]
        value = passed.message["params"][key]
        value = self._gateway.prompts_resources.uris.shown(value) if key == "uri" else value
        request = None if method == "resources/unsubscribe" else {"method": method, "params": {key: value}}
        name = f"uri {value}" if key == "uri" else key
        await self._database.in_turn(self._stored.change, passed.identity, passed.session, name, request)
        await self._tell_all(passed)

    async def _tell_all(self, passed: Passed) -> list[Collected]:
        """Pass it to each other replica that has the session open. One that does not answer is leaving."""

        async def tell(replica: int) -> None:
            replies.append(reply := Collected())
            with contextlib.suppress(WardnError):
                await self._passing.ask(replica, msgspec.structs.replace(passed, to_all=True), reply)

        replies: list[Collected] = []
        with contextlib.suppress(WardnError):
            others = await self._relay.others()
            async with trio.open_nursery() as nursery:
                for replica in others:
                    nursery.start_soon(tell, replica)
        return replies

    async def _handle(self, passed: Passed, sink: Collected) -> None:
        """Handle a message here, as the routes would. It ends with the sink's reply, or when the sender has left."""
        if passed.hook:
            return sink.reply(dumps(await self.hook_door.answer(read_event(passed.message), passed.identity.name)))
        caller, message = self._callers.named(passed.identity), passed.message
        if passed.session and passed.session not in caller.sessions and not (passed.to_all or passed.sse):
            with contextlib.suppress(Refusal):
                await self.adopt(caller, passed.session)
        session = caller.sessions.get(passed.session)
        if passed.session and (session is None or session.sse != passed.sse):
            return sink.reply(None, INTERNAL_ERROR)
        if session and passed.to_all and message == _END:
            session.close()
            return sink.reply(None)
        mcp = session.mcp if session else Session(self._gateway, caller.name, sink, eras.MODERN, caller.groups)
        try:
            if session and passed.sse:
                mcp.receive_parsed(message, session, 0, passed.conversation)
            elif mcp.receive_parsed(message, sink, 0, passed.conversation):
                await sink.done.wait()
            sink.reply(None)
        finally:
            if session:
                mcp.reader_gone(sink)
            else:
                mcp.close()
        return None

    async def _expire(self) -> None:
        run = self._gateway.run
        while True:
            await trio.sleep(limits.IDLE_SESSION_S / 100)
            since = trio.current_time() - limits.IDLE_SESSION_S / 50
            in_use: list[tuple[object, str]] = [
                (caller.identity, id)
                for caller in self._callers.all()
                for id, session in caller.sessions.items()
                if session.last_used > since or not session.idle
            ]
            days = run.rules.policy.retention_days.holds
            with contextlib.suppress(WardnError):
                await self._database.in_turn(self._stored.expire, in_use, limits.IDLE_SESSION_S)
                await trio.to_thread.run_sync(self._escalations.prune, run.board.about.policy, days)

    async def _ask_database(self, work: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return await self._database.in_turn(work, *arguments)
        except WardnError as error:
            raise Refusal(503, f"{_shown(error)}; nothing ran", RETRY_SOON) from None


def _shown(error: WardnError) -> str:
    return AWAY if isinstance(error, DatabaseError) else str(error)


def _repeat(session: HttpSession, request: Json) -> Collected:
    session.mcp.receive_parsed(request | {"id": os.urandom(8).hex()}, reply := Collected())
    return reply


def _with_all_tasks(ours: bytes, others: list[Collected]) -> bytes:
    response = loads(ours)
    for other in others:
        response["result"]["tasks"] += member(loads(other.text or b"{}"), "result").get("tasks", [])
    return dumps(response)
