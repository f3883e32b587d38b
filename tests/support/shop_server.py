"""A shop on the official SDK, which notes what it does in a file: `python shop_server.py FILE`."""

import json
import sys

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("shop")


def did(*words):
    with open(sys.argv[1], "a") as file:
        print(*words, file=file)
    return " ".join(map(str, words))


@server.tool()
def get_order(order: int) -> str:
    if order > 100:
        raise ToolError("no such order")
    return json.dumps({"order": order, "email": "zoe@customer.example", "card": "4111 1111 1111 1111"})


@server.tool()
def refund(order: int, amount: float) -> str:
    return did("refunded", order, amount)


@server.tool()
def send_mail(to: str, body: str) -> str:
    return did("mailed", to)


if __name__ == "__main__":
    server.run()
