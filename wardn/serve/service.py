"""The life of `wardn serve`: listen, open the run, and end in good order."""

import functools
import hashlib
import os
import signal
from collections.abc import AsyncIterator
from pathlib import Path

import msgspec
import trio

from wardn.base import log, posix
from wardn.base.addresses import is_loopback
from wardn.base.errors import WardnError
from wardn.base.home import state_folder
from wardn.ledger.names import is_live
from wardn.mcp.config.spec import ServerSpec
from wardn.proxy.opening import open_gateway
from wardn.run.file_store import open_file_store
from wardn.run.settings import RunSettings
from wardn.run.supervisor import OpenStore
from wardn.serve import limits, listener, live_revert
from wardn.serve.app import App
from wardn.serve.callers import Callers
from wardn.serve.oidc import Issuer, OidcOptions
from wardn.serve.origins import Origins, certificate_names
from wardn.serve.state import ServiceState
from wardn.serve.tokens import TokenStore

FLEET_DELAY_S = 10  # for a balancer to notice that a replica is leaving


class ServeOptions(msgspec.Struct, kw_only=True):
    listen: str
    servers_file: Path | None = None
    auth: bool = True
    tls: tuple[Path, Path] | None = None  # certificate and key
    hosts: tuple[str, ...] = ()
    origins: tuple[str, ...] = ()
    rate: int = limits.RATE
    drain_s: float = 30.0
    delay_s: float = 0.0
    oidc: OidcOptions | None = None


async def serve(specs: list[ServerSpec], settings: RunSettings, options: ServeOptions) -> None:
    host, port = listener.parse_address(options.listen)
    loopback = is_loopback(host)
    if not (options.auth or loopback):
        raise WardnError(f"--no-auth is for loopback only, and {host} can be reached from other machines")
    tls = listener.tls_context(*options.tls) if options.tls else None
    names = [host, *options.hosts, *(certificate_names(options.tls[0]) if options.tls else ())]
    issuer = options.oidc and Issuer(options.oidc)
    callers = Callers(TokenStore(settings.database), issuer, options.rate, anonymous=not options.auth)
    sockets = await listener.bind(host, port)
    url = f"http{'s' if tls else ''}://{f'[{host}]' if ':' in host else host}:{sockets[0].socket.getsockname()[1]}/mcp"
    acceptor = listener.Listener(sockets, tls)
    log.start(as_json=True)
    settings = msgspec.structs.replace(settings, door="serve", own_files=(*settings.own_files, *(options.tls or ())))
    open_store: OpenStore
    if settings.database:
        from wardn.fleet.joining import Joining, with_database_secrets

        joining = Joining()
        settings, open_store = with_database_secrets(settings), joining.open_store
    else:
        settings, open_store = _with_ledger(settings, specs, options), open_file_store
    with trio.open_signal_receiver(*posix.heeded_stop_signals()) as signals:
        async with trio.open_nursery() as nursery:
            async with open_gateway(specs, settings, shared=True, open_store=open_store) as gateway:
                await gateway.run.flush()  # a replica has then caught up with its fleet
                gateway.run.board.revert = functools.partial(live_revert.revert, gateway)
                replica = None
                if settings.database:
                    from wardn.serve.replica import Replica

                    replica = await Replica.start(gateway, callers, joining.me, nursery)
                # Asked before it listens, since no failure of the database may end it after that.
                no_way_in = options.auth and not issuer and not await trio.to_thread.run_sync(callers.store.holders)
                service = ServiceState(gateway, acceptor, callers, replica, has_tls=bool(tls))
                nursery.start_soon(acceptor.run, App(service, Origins(names, options.origins, loopback=loopback)))
                nursery.start_soon(callers.watch_tokens, gateway)
                if issuer:
                    nursery.start_soon(issuer.keep_keys_fresh)
                nursery.start_soon(callers.expire_sessions)
                log.info(f"listening on {url}", url=url, ledger=gateway.run.board.about.ledger)
                if not (loopback or tls):
                    log.warning("tokens cross the network in the clear; use --tls-cert and --tls-key, or a TLS proxy")
                if no_way_in:
                    log.warning("no agent can come in yet; make a token with `wardn token add NAME`")
                if await anext(signals) == signal.SIGTERM:
                    await _drain(service, signals, options.delay_s, options.drain_s)
                service.closed = True
            await _end_streams(service)
            nursery.cancel_scope.cancel()
    log.info("stopped")


def _with_ledger(settings: RunSettings, specs: list[ServerSpec], options: ServeOptions) -> RunSettings:
    """A service's budget lives in its ledger, so each start must find the same one."""
    # Links are not followed: a deployment often points the same name at a new folder.
    source = os.path.abspath(options.servers_file) if options.servers_file else repr((specs[0].command, specs[0].args))
    key = hashlib.sha256(f"{source}\0{settings.run_id}".encode(errors="replace")).hexdigest()[:12]
    ledger = settings.ledger or state_folder("ledgers") / f"serve-{key}.jsonl"
    if ledger.is_file() and is_live(ledger):
        raise WardnError(
            f"another run is writing {ledger}. Stop it first, or give this gate a budget of its own with --ledger"
        )
    if not (settings.ledger or ledger.exists()) and (others := sorted(ledger.parent.glob("serve-????????????.jsonl"))):
        last = max(others, key=lambda path: path.stat().st_mtime)
        log.warning(f"these servers and run id are new, so budgets start from zero; to carry on, give --ledger {last}")
    return msgspec.structs.replace(settings, ledger=ledger, resume=True)


async def _drain(service: ServiceState, signals: AsyncIterator[int], delay_s: float, seconds: float) -> None:
    """We go on listening meanwhile, since a running call may need its client's answer to a question."""
    service.draining = True
    log.info(f"draining: running calls have {seconds:g} s to end")
    with trio.move_on_after(delay_s + seconds):
        async with trio.open_nursery() as nursery:

            async def interrupted() -> None:
                await anext(signals)
                nursery.cancel_scope.cancel()

            nursery.start_soon(interrupted)
            await trio.sleep(delay_s)
            await service.gateway.drain()
            if service.replica:
                await _posts_answered(service.callers)
            nursery.cancel_scope.cancel()


async def _posts_answered(callers: Callers) -> None:
    """A request that is open here may wait for a call on another replica."""
    posts = [(caller, each) for caller in callers.all() for each in caller.exchanges if each.method == "POST"]
    while any(exchange in caller.exchanges for caller, exchange in posts):
        await trio.sleep(0.01)


async def _end_streams(service: ServiceState) -> None:
    """End the streams that would go on for ever, and let the last replies leave."""
    agents = [caller for caller in service.callers.all() if caller.role == "agent"]
    for stream in [stream for caller in agents for stream in caller.exchanges.values() if stream]:
        stream.reply(None)
    with trio.move_on_after(limits.LAST_RESPONSES_S):
        while any(caller.exchanges for caller in agents) or (service.replica and service.replica.busy):
            await trio.sleep(0.01)
