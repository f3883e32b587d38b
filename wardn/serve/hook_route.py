"""`POST /hook` of `wardn serve`: hooks on other machines share its budget and its ledger."""

from functools import lru_cache

from wardn.base.jsontext import loads
from wardn.hooks import tools, vetoes
from wardn.hooks.events import BEFORE, Reply
from wardn.hooks.session.door import HookDoor, converse
from wardn.hooks.session.pending_results import Awaited
from wardn.hooks.visits import read_visit
from wardn.run.governor import Governor
from wardn.serve.exchange import JSON, Refusal
from wardn.serve.state import GateRequest


async def post(exchange: GateRequest) -> None:
    try:
        document = loads(await exchange.body())
    except ValueError as error:
        raise Refusal(400, f"the body is not JSON: {error}") from None

    async def work() -> Reply:
        visit = read_visit(document)
        if visit.moment == BEFORE and not visit.veto:  # the governor guards only its own machine's files
            visit.veto = vetoes.touches(tools.call_of(visit), tuple(visit.own_files), tuple(visit.state))
        return await _door(exchange.service.governor).answer(visit, exchange.caller.name)

    await exchange.begin(200, [(b"content-type", JSON), (b"x-accel-buffering", b"no")])
    await converse(work, exchange.write, exchange.until_gone)
    await exchange.write(b"", more=False)


@lru_cache(maxsize=1)
def _door(governor: Governor) -> HookDoor:
    return HookDoor(governor, Awaited())
