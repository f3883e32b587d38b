"""The governor's side of the exchange that `wardn.hooks.link` describes, over a socket or over HTTP."""

from collections.abc import Awaitable, Callable

import trio

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps
from wardn.hooks import link
from wardn.hooks.hosts.base import Reply


async def converse(
    work: Callable[[], Awaitable[Reply]],
    send: Callable[[bytes], Awaitable[None]],
    gone: Callable[[], Awaitable[object]],
) -> None:
    """Send signs of life during `work`, and then its outcome. `gone` returns when the hook has left."""

    async def pulse() -> None:
        while True:
            with trio.move_on_after(link.PULSE_S):
                await gone()
                nursery.cancel_scope.cancel()
                return
            with trio.CancelScope(shield=True):  # a send that is cut short would spoil the stream
                await send(b" ")

    outcome: dict[str, object] = {}
    await send(b" ")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(pulse)
        try:
            outcome = {"reply": await work()}
        except (WardnError, OSError) as error:
            outcome = {"error": str(error)}
        except Exception as error:  # one event's fault must not end the session's other calls
            log.warning(f"a hook's event failed: {type(error).__name__}")
            outcome = {"error": f"the governor failed on this event ({type(error).__name__}); try another way"}
        nursery.cancel_scope.cancel()
    if outcome:
        await send(dumps(outcome) + b"\n")
