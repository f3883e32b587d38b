"""The rows over HTTP: agents that call `serve`, and calls to a remote server."""

import asyncio
import contextlib

from benchmarks import clients, contenders
from benchmarks.clients import Agent, call_template, http_rate, listening
from benchmarks.contenders import SERVER, WARDN
from benchmarks.measuring import Row, add_tokens, in_turns, side_by_side


def serve(setups, rounds):
    async def idle(port, pid):
        agents = [await Agent().open(port, tokens[number % len(tokens)]) for number in range(1000)]
        megabytes = clients.memory_mb(pid, "VmRSS")
        for agent in agents:
            agent.close()
        return megabytes

    tokens = add_tokens(32)
    ports = {name: clients.free_port() for name in ("wardn", "mcp-proxy", "supergateway", "FastMCP")}
    commands = {
        "wardn": [*WARDN, "serve", *setups.gate_flags(), "--listen", f"127.0.0.1:{ports['wardn']}"],
        "mcp-proxy": [*contenders.mcp_proxy(ports["mcp-proxy"]), "--", *SERVER],
        "supergateway": contenders.supergateway(ports["supergateway"]),
        "FastMCP": [*setups.command("FastMCP"), str(ports["FastMCP"])],
    }
    with contextlib.ExitStack() as stack:
        gates = {name: stack.enter_context(listening(commands[name], port)) for name, port in ports.items()}
        for work, agents, targets in (
            ("32 agents", tokens, [("mcp-proxy", "≥", 2), ("FastMCP", "≥", 5)]),
            ("one agent", tokens[:1], [("mcp-proxy", "≥", 1)]),
        ):
            for name in ("mcp-proxy", "supergateway"):  # Node is at its fastest only after many calls
                http_rate(ports[name], agents, 8)
            measures = {name: lambda p=port, a=agents: http_rate(p, a) for name, port in ports.items()}
            yield Row(f"`serve`, {work} over HTTP", "calls/s", in_turns(measures, min(rounds, 3)), targets)
        megabytes = asyncio.run(idle(ports["wardn"], gates["wardn"].pid))
        yield Row("`serve` with 1,000 idle agents", "MB", {"wardn": megabytes}, [(None, "≤", 100)])


def remote(setups, rounds):
    port = clients.free_port()
    servers = setups.file(".json", {"mcpServers": {"s0": {"url": f"http://127.0.0.1:{port}/mcp"}}})

    def proxy(program):
        return [*program, "proxy", "--policy", setups.policy(), "--ledger", setups.file(".jsonl"), "--servers", servers]

    with listening([*SERVER, "", str(port)], port):
        for work, in_flight in (("32 in flight", 32), ("one at a time", 1)):
            commands = {"wardn": proxy(WARDN), "1.0.0": proxy(contenders.released_wardn())}
            figures = side_by_side(commands, lambda c, _, n=in_flight: c.rate(call_template("get"), n, 1), rounds)
            yield Row(f"calls to a remote server, {work}", "calls/s", figures, [("1.0.0", "≥", 3)] * (in_flight > 1))


ROWS = {"serve": serve, "remote": remote}
