"""`POST /hook` of `wardn serve`: hooks on other machines share its budget and its ledger."""

from functools import lru_cache

from wardn.actors.governor import Governor
from wardn.actors.hook.awaited import Awaited
from wardn.actors.hook.door import HookDoor, converse
from wardn.actors.serve.exchange import JSON, Exchange, Refusal
from wardn.base.jsontext import dumps, loads
from wardn.core.own_files import OwnFiles
from wardn.core.rulebook import Rulebook
from wardn.hooks import tools
from wardn.hooks.events import BEFORE, Reply
from wardn.hooks.visits import Visit, read_visit
from wardn.ledger.policy_file import load_policy


async def post(exchange: Exchange) -> None:
    try:
        document = loads(await exchange.body())
    except ValueError as error:
        raise Refusal(400, f"the body is not JSON: {error}") from None

    async def work() -> Reply:
        visit = read_visit(document)
        if visit.moment == BEFORE and not visit.veto:
            visit.veto = _own_files_veto(visit)
        return await _door(exchange.front.governor).answer(visit, exchange.caller.name)

    await exchange.begin(200, [(b"content-type", JSON), (b"x-accel-buffering", b"no")])
    await converse(work, exchange.write, exchange.until_gone)
    await exchange.write(b"", more=False)


@lru_cache(maxsize=1)
def _door(governor: Governor) -> HookDoor:
    return HookDoor(governor, Awaited())


def _own_files_veto(visit: Visit) -> str:
    """The governor guards its own machine's files. This guards the hook's settings and active skill on the other."""
    call, book = tools.call_of(visit), _effects_only()
    return _own_files(tuple(visit.own_files), tuple(visit.state)).veto(call, dumps(call.args), book.rule(call), book)


_own_files = lru_cache(maxsize=256)(OwnFiles)


@lru_cache(maxsize=1)
def _effects_only() -> Rulebook:
    return Rulebook(load_policy("observe", {}).policy)
