"""The life of a gateway: its run, and the actors of its servers."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import msgspec
import trio

from wardn.base.posix import ProcessTree
from wardn.core.server_secrets import given_secrets
from wardn.mcp.client import HANG_UP_S
from wardn.mcp.config.pins import pins_path
from wardn.mcp.config.spec import ServerSpec
from wardn.mcp.transports.launch import launch_early
from wardn.mcp.wire import eras
from wardn.mcp.wire.eras import ANY_CLIENT, Greeting
from wardn.policy.loading import policy_file
from wardn.proxy.catalog import Catalog
from wardn.proxy.gateway import Gateway, ask_all
from wardn.proxy.servers.actor import ServerActor
from wardn.proxy.servers.address import HangUp, Open, Server
from wardn.run.file_store import open_file_store
from wardn.run.settings import RunSettings
from wardn.run.supervisor import OpenStore, open_run


@asynccontextmanager
async def open_gateway(
    specs: Sequence[ServerSpec],
    settings: RunSettings,
    *,
    shared: bool = False,
    started: Sequence[ProcessTree | None] | None = None,
    open_store: OpenStore = open_file_store,
) -> AsyncIterator[Gateway]:
    """Open the run and start the servers, unless `launch_early` has. Leaving ends the run first, then the servers.

    Raises WardnError for bad input.
    """
    policy = policy_file(settings.policy)
    catalog = Catalog(list(map(Server, specs)), pins_path(policy) if policy and policy.is_file() else None)
    settings = msgspec.structs.replace(
        settings,
        servers=tuple(spec.name for spec in specs),
        servers_file=specs[0].source if specs else "",
        secrets=tuple(dict.fromkeys([*settings.secrets, *given_secrets(specs)])),
        project_folders=(os.getcwd(), *(folder for server in catalog.servers for folder in server.place.bases)),
    )
    async with trio.open_nursery() as nursery:
        async with open_run(settings, open_store=open_store) as run:
            gateway = Gateway(run, nursery, catalog, shared=shared)
            if not shared and any(spec.command for spec in specs):
                nursery.start_soon(gateway.snapshots.run)
                run.add_losses = gateway.snapshots.add_losses
            for server, tree in zip(catalog.servers, started or launch_early(specs), strict=True):
                run.servers[server.name] = server.mailbox
                nursery.start_soon(ServerActor(gateway, server, tree).run)
                if shared:
                    server.mailbox.post(Open(Greeting(eras.MODERN, ANY_CLIENT)))
            nursery.start_soon(gateway.tick_forever)
            yield gateway
        with trio.move_on_after(0 if gateway.stop_servers_at_once else HANG_UP_S):
            await ask_all(catalog.servers, HangUp)
        nursery.cancel_scope.cancel()
