"""A reviewer's revert of the running service: through its own servers, while those take no other call."""

import functools
import math
from pathlib import Path
from typing import Any

import msgspec
import trio

from wardn.base.errors import WardnError
from wardn.core.events import Fence, Happened, Unfence
from wardn.core.records import Reverted
from wardn.proxy.gateway import Gateway
from wardn.proxy.servers import address
from wardn.revert.reverter import Outcome
from wardn.revert.run import Prepare, Request, prepared
from wardn.revert.servers import Server, described
from wardn.review.protocol import Reply, Revert

FENCE_S = 30.0  # for the calls that are running on those servers to end
POLL_S = 0.1


async def revert(gateway: Gateway, asked: Revert) -> Reply:
    """Once the undos have begun, they go on to their end even if the reviewer leaves.

    The ledger is read twice: to learn which servers to fence, and again behind the fence, where it cannot be stale.
    """
    run = gateway.run
    prepare: Prepare = prepared
    if run.replica:
        from wardn.fleet import revert as fleet

        prepare = functools.partial(fleet.prepared, run.settings.database, run.settings.run_id)
    request = Request(
        ledger=run.ledger_path, out=Path(f"{run.ledger_path}.revert.jsonl"), agents=asked.agents,
        since=-math.inf if asked.since is None else asked.since, first=asked.first, only=frozenset(asked.only),
        servers=asked.servers, dry_run=asked.dry_run, force=asked.force, live=True,
    )  # fmt: skip
    try:
        names = await trio.to_thread.run_sync(_servers_needed, prepare, request)
        fence = Fence(() if asked.dry_run else tuple(names))
        try:
            with trio.fail_after(FENCE_S):
                await run.governor.ask(fence)
            outcomes = await trio.to_thread.run_sync(_Undoing(gateway, names, asked).carry_out, prepare, request)
        finally:
            run.governor.post(Unfence(fence.ref))
    except trio.TooSlowError:
        raise WardnError(f"nothing was undone: a call to {' or '.join(names)} still runs; try again") from None
    except OSError as error:
        raise WardnError(f"the revert has stopped: {error}") from None
    await run.flush()
    return Reply(ok=True, outcomes=msgspec.to_builtins(outcomes))


def _servers_needed(prepare: Prepare, request: Request) -> list[str]:
    with prepare(msgspec.structs.replace(request, dry_run=True)) as revert:
        return sorted(revert.servers_needed())


class _Undoing:
    """Runs a revert on a thread with its own event loop, as it syncs files. Its tool calls go to the gate's loop."""

    def __init__(self, gateway: Gateway, fenced: list[str], asked: Revert) -> None:
        self._run, self._asked = gateway.run, asked
        self._gate = trio.lowlevel.current_trio_token()
        self._addresses = {server.name: server for server in gateway.servers if server.name in fenced}
        self._servers: dict[str, Server] = {}
        self._outcomes: list[Outcome] = []

    def carry_out(self, prepare: Prepare, request: Request) -> list[Outcome]:
        with prepare(request) as revert:
            trio.run(revert.carry_out, self, self._run.rules.screening, self._record)
        return self._outcomes

    async def get(self, name: str, roots: tuple[str, ...]) -> Server:
        """A service's servers have no client's roots."""
        if (found := self._addresses.get(name)) is None:
            raise WardnError(f"the gate no longer has server {name}, or the call came after the revert began")
        if name not in self._servers:
            call = functools.partial(self._call, found)
            self._servers[name] = await described(found.spec, call, set(found.offer.all_tools))
        if self._servers[name].broken:
            raise WardnError(f"server {name} left an earlier step of this revert unanswered")
        return self._servers[name]

    async def _call(self, server: address.Server, tool: str, args: dict[str, Any]) -> dict[str, Any]:
        ask = functools.partial(trio.from_thread.run, self._ask, server, tool, args, trio_token=self._gate)
        return await trio.to_thread.run_sync(ask)

    async def _ask(self, server: address.Server, tool: str, args: dict[str, Any]) -> dict[str, Any]:
        """On the gate's own loop. A gate that stops does not wait for the answer."""

        async def give_up() -> None:
            while not self._run.stopping:
                await trio.sleep(POLL_S)
            scope.cancel()

        if self._run.stopping:
            raise WardnError("the gate is stopping")
        answer: Any = WardnError(f"server {server.name} did not answer {tool}")
        async with trio.open_nursery() as nursery:
            with trio.move_on_after(self._run.rules.policy.call_timeout_s) as scope:
                nursery.start_soon(give_up)
                try:
                    answer = await server.mailbox.ask(address.CallTool(tool, args))
                except WardnError as error:
                    answer = error
            nursery.cancel_scope.cancel()
        if isinstance(answer, WardnError):
            raise answer
        return dict(answer)

    def _record(self, outcome: Outcome) -> None:
        self._outcomes.append(outcome)
        asked = self._asked
        if outcome.status != "earlier" and not asked.dry_run:
            record = Reverted(outcome.seq, outcome.status, asked.by, asked.proved, outcome.why, outcome.steps)
            self._gate.run_sync_soon(self._run.governor.post, Happened(record))
