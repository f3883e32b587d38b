"""The snapshots around a hook's calls. They stay on the agent's machine, also where a `wardn serve` decides."""

import time

import msgspec
import trio

from wardn.base.errors import WardnError
from wardn.hooks import tools
from wardn.hooks.event import TERMS, Door, HookEvent, Terms
from wardn.hooks.hosts.base import AFTER, BEFORE, PROMPT, STOP, Reply
from wardn.policy.calls import READ_ONLY
from wardn.policy.risks import wanted_of
from wardn.revert.snapshots import losses
from wardn.revert.snapshots.actor import ProjectSnapshots
from wardn.revert.snapshots.targets import Beginning, intent_of

_LAST_RECORDS_S = 1.0


class SnapshottingDoor:
    """Wraps a door. The run's `Terms` come back in each reply, and say which call to begin or end a snapshot for."""

    def __init__(self, door: Door, snapshots: ProjectSnapshots) -> None:
        self._door, self._snapshots = door, snapshots
        self._latest: HookEvent | None = None  # with its token, which posting a record to a `wardn serve` needs
        self._terms: Terms | None = None  # the latest

    async def answer(self, event: HookEvent) -> Reply:
        snapshots = self._snapshots
        self._latest = HookEvent(event.host_name, {}, event.project, event.home, token=event.token)
        if event.moment == STOP or (event.moment == PROMPT and event.words is not None):
            await snapshots.end()
            await self._post_records()
        if event.moment == BEFORE:
            await self._add_losses(event)
        event.wants_terms, event.notes = True, snapshots.take_notes() if event.moment == AFTER else []
        try:
            reply = await self._door(event)
        except BaseException:
            snapshots.put_back([], event.notes)
            raise
        if terms := self._take_terms(reply):
            if terms.seq and snapshots.enabled:
                call = tools.call_of(event)
                argument = tools.shell_argument(event, call)
                writes = await trio.to_thread.run_sync(intent_of, call, argument)  # a read waits for nothing
                if writes and event.moment == BEFORE:
                    await snapshots.begin([Beginning(terms.seq, call, argument, terms.asked)])
                elif writes:
                    await snapshots.end(terms.seq, event.ran_s)
            await self._post_records()
        return reply

    def _take_terms(self, reply: Reply) -> Terms | None:
        if TERMS not in reply:
            return None
        self._terms = msgspec.convert(reply.pop(TERMS), Terms)
        self._snapshots.configure(self._terms.snapshots)
        return self._terms

    async def _add_losses(self, event: HookEvent) -> None:
        call = tools.call_of(event)
        if call.hints == READ_ONLY:
            return
        if self._terms is None and self._latest:
            self._take_terms(await self._door(msgspec.structs.replace(self._latest, wants_terms=True)))
        argument, writes = tools.shell_argument(event, call), bool(self._terms and self._terms.weighs_writes)
        if wanted := await trio.to_thread.run_sync(wanted_of, call, argument, writes):
            event.disk = await losses.with_losses(call, wanted, self._snapshots)
            event.wait_s = event.until - time.time()

    async def finish(self) -> None:
        """The session has ended, and with it the calls that were never reported."""
        with trio.move_on_after(_LAST_RECORDS_S):
            await self._snapshots.end()
            await self._post_records()

    async def _post_records(self) -> None:
        if self._latest and (records := self._snapshots.take_records()):
            try:
                await self._door(msgspec.structs.replace(self._latest, files=records))
            except WardnError:  # the result that is on its way to the agent matters more
                self._snapshots.put_back(records, [])
