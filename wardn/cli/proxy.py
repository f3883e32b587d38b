"""`wardn proxy`: the gate on standard input and output."""

from wardn.cli.options import RunFlags
from wardn.cli.server_flags import NO_SERVERS, Command, ServerFlags, named_by_policy


def proxy(*command: Command, servers: ServerFlags = NO_SERVERS, run: RunFlags | None = None) -> None:
    """Stand between an MCP client and its servers. The client starts this in their place.

    Example: `wardn proxy --policy policy.json --ledger run.jsonl --servers servers.json`

    Example: `wardn proxy -- npx -y @modelcontextprotocol/server-filesystem ~/notes`
    """
    from wardn.mcp.launch import launch_early

    settings = (run or RunFlags()).settings()
    specs = servers.load(command, named_by_policy(settings.policy))
    started = launch_early(specs)  # they boot while the rest of wardn loads

    import gc

    import trio

    from wardn.actors.relay.stdio_door import serve_stdio

    gc.freeze()
    trio.run(serve_stdio, specs, settings, started)
