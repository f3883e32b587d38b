"""`wardn serve`."""

import gc
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from wardn.base.errors import WardnError
from wardn.base.home import at_home
from wardn.cli.options import DatabaseUrl, RunFlags
from wardn.cli.server_flags import NO_SERVERS, Command, ServerFlags, named_by_policy
from wardn.serve import limits


def serve(
    *command: Command,
    servers: ServerFlags = NO_SERVERS,
    run: RunFlags | None = None,
    listen: str = "127.0.0.1:8848",
    database: DatabaseUrl = "",
    no_auth: bool = False,
    oidc_issuer: str = "",
    oidc_audience: str = "",
    oidc_name: str = "sub",
    oidc_groups: str = "groups",
    oidc_reviewers: tuple[str, ...] = (),
    tls_cert: Path | None = None,
    tls_key: Path | None = None,
    allow_host: tuple[str, ...] = (),
    allow_origin: tuple[str, ...] = (),
    max_rate: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=10**9))] = limits.RATE,
    drain_timeout: Annotated[float, Parameter(validator=validators.Number(gte=0))] = 30,
    drain_delay: Annotated[float | None, Parameter(validator=validators.Number(gte=0))] = None,
) -> None:
    """One gate for many agents, with MCP at /mcp. It always continues its ledger, so a restart refills no budget.

    Example: `wardn serve --servers servers.json --policy policy.json --listen 127.0.0.1:8848`

    Parameters
    ----------
    listen
        HOST:PORT. Port 0 takes any free one.
    database
        A PostgreSQL URL. All replicas with the same one and the same --run-id are one run.
    no_auth
        Let agents in without a token. On loopback only.
    oidc_issuer
        The URL of an OpenID provider, whose JWTs are accepted beside wardn's tokens.
    oidc_audience
        What their `aud` must hold. Best is the gate's own URL.
    oidc_name
        The claim that names the holder, who is then oidc:NAME.
    oidc_groups
        The claim that lists the holder's groups. A dot leads into an object.
    oidc_reviewers
        A group whose members decide held calls, and cannot make calls.
    tls_cert
        A certificate chain (PEM), to serve HTTPS.
    tls_key
        Its private key (PEM).
    allow_host
        A further name that clients reach this gate by, such as a reverse proxy's.
    allow_origin
        A web origin whose pages may call this gate, such as https://app.example.com.
    max_rate
        Requests a second, for each token.
    drain_timeout
        Seconds that running calls may take after SIGTERM.
    drain_delay
        Seconds before that, in which /healthz fails but calls are still taken. Default: 10 with --database, else 0.
    """
    import trio

    from wardn.serve import service
    from wardn.serve.oidc import OidcOptions

    if bool(tls_cert) != bool(tls_key):
        raise WardnError("--tls-cert and --tls-key go together")
    oidc = OidcOptions(oidc_issuer, oidc_audience, oidc_name, oidc_groups, oidc_reviewers)
    if oidc != OidcOptions() and not (oidc_issuer and oidc_audience):
        raise WardnError("the --oidc flags need both --oidc-issuer and --oidc-audience")
    if drain_delay is None:
        drain_delay = service.FLEET_DELAY_S if database else 0
    options = service.ServeOptions(
        listen=listen,
        servers_file=servers.servers and at_home(servers.servers),
        auth=not no_auth,
        tls=(tls_cert, tls_key) if tls_cert and tls_key else None,
        hosts=allow_host,
        origins=allow_origin,
        rate=max_rate,
        oidc=oidc if oidc_issuer else None,
        drain_s=drain_timeout,
        delay_s=drain_delay,
    )
    settings = (run or RunFlags()).settings()
    settings.database = database
    specs = servers.load(command, named_by_policy(settings.policy))
    gc.freeze()
    trio.run(service.serve, specs, settings, options)
