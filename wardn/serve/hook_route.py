"""`POST /hook` of `wardn serve`: hooks on other machines share its budget and its ledger."""

from wardn.base.jsontext import loads
from wardn.hooks import tools, vetoes
from wardn.hooks.event import read_event
from wardn.hooks.hosts.base import BEFORE, Reply
from wardn.hooks.session.exchange import converse
from wardn.serve.exchange import JSON, Refusal
from wardn.serve.state import GateRequest


async def post(exchange: GateRequest) -> None:
    try:
        document = loads(await exchange.body())
    except ValueError as error:
        raise Refusal(400, f"the body is not JSON: {error}") from None

    async def work() -> Reply:
        event = read_event(document)
        event.vouched, event.groups = exchange.caller.conversations, exchange.caller.groups
        if event.moment == BEFORE and not event.veto:  # the governor guards only its own machine's files
            event.veto = vetoes.touches(tools.call_of(event), tuple(event.own_files), tuple(event.state), event.absent)
        return await exchange.service.hook_door.answer(event, exchange.caller.name)

    await exchange.begin(200, [(b"content-type", JSON), (b"x-accel-buffering", b"no")])
    await converse(work, exchange.write, exchange.until_gone)
    await exchange.write(b"", more=False)
