"""`wardn proxy`: the gate on standard input and output."""

import contextlib
import gc
import threading
from dataclasses import replace
from pathlib import Path

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.base.home import installed_path
from wardn.cli.options import RunFlags
from wardn.cli.server_flags import NO_SERVERS, Command, ServerFlags, named_by_policy


def proxy(*command: Command, servers: ServerFlags = NO_SERVERS, run: RunFlags | None = None, connect: str = "") -> None:
    """Stand between an MCP client and its servers. The client starts this in their place.

    Example: `wardn proxy --policy policy.json --ledger run.jsonl --servers servers.json`

    Example: `wardn proxy -- npx -y @modelcontextprotocol/server-filesystem ~/notes`

    Parameters
    ----------
    connect
        The URL of a `wardn serve` to join instead, with the token in WARDN_TOKEN.
    """
    if connect:
        if servers.given(command) or replace(run or RunFlags(), sign_key=None) != RunFlags():
            raise WardnError("--connect takes no servers, policy or ledger: the gate that it joins has its own")
        from wardn.mcp.bridge import run_bridge

        run_bridge(connect)
        return
    from wardn.mcp.transports.launch import launch_early

    run = run or RunFlags()
    if servers.servers and servers.servers.parent == installed_path():  # as `wardn install` starts it
        from wardn.hooks.install import backups, project_policy

        run.policy, run.var = project_policy.chosen_for_proxy(servers.servers) or (run.policy, run.var)
        backups.prune()
    settings = run.settings()
    with contextlib.suppress(FileNotFoundError):  # a client may start it in a folder that is gone
        settings.project = Path.cwd()
    specs = servers.load(command, named_by_policy(settings.policy))
    started = launch_early(specs, strict=bool(command))  # they boot while the rest of wardn loads

    from wardn.core.server_secrets import given_secrets
    from wardn.guards.screen import Screen
    from wardn.run.env_files import project_secrets

    known = [*given_secrets(specs), *project_secrets(".")]
    compiling = threading.Thread(target=Screen, args=[known])  # on another core; a run that knows the same reuses it
    compiling.start()

    import trio

    from wardn.proxy.stdio_door import serve_stdio

    log.start()
    compiling.join()
    gc.freeze()
    trio.run(serve_stdio, specs, settings, started)
