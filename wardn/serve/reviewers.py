"""The review protocol over a websocket, for reviewers on other machines."""

from wardn.serve.state import GateRequest


async def converse(exchange: GateRequest) -> None:
    async def send(text: str) -> None:
        await exchange.send({"type": "websocket.send", "text": text})

    async def receive() -> str | None:
        message = await exchange.receive()
        if message["type"] != "websocket.receive":
            return None
        return str(message.get("text") or (message.get("bytes") or b"").decode(errors="replace"))

    await exchange.receive()  # websocket.connect
    await exchange.send({"type": "websocket.accept"})
    exchange.status = 101
    await exchange.service.run.board.converse(send, receive, exchange.caller.name)
