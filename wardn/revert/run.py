"""One revert, from locking its source ledger to its last outcome."""

import contextlib
import math
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import trio

from wardn.audit.calls import Ledger
from wardn.audit.history.clock import Arrivals
from wardn.audit.selection import arrivals_of
from wardn.audit.v1.masking import DEFAULTS
from wardn.base import log, posix
from wardn.base.errors import WardnError
from wardn.base.files import private_opener
from wardn.base.home import state_folder
from wardn.core.screening import Screening, given_secrets
from wardn.ledger.names import is_live, state_name
from wardn.ledger.vault import Vault
from wardn.mcp.config.spec import ServerSpec
from wardn.policy.patterns import any_glob
from wardn.policy.schema import Secrets
from wardn.revert.changes import Change, Changes
from wardn.revert.progress import Progress
from wardn.revert.reverter import Outcome, Reverter
from wardn.revert.servers import open_servers
from wardn.run.env_files import project_secrets


class Request(msgspec.Struct, kw_only=True):
    ledger: Path
    out: Path
    earlier: list[Path] | None = None  # the ledger's parts; None: those that lie beside it
    agents: tuple[str, ...] = ()  # globs; if any are given, other agents' calls stay
    since: float = -math.inf  # earlier calls stay
    first: int = 0  # calls with a lower seq stay
    only: frozenset[int] = frozenset()  # if it has any seq, other calls stay
    servers: tuple[str, ...] = ()  # if any are named, calls to others stay
    dry_run: bool = False
    force: bool = False


def revert(
    request: Request, specs_for: Callable[[set[str]], list[ServerSpec]], tell: Callable[[Outcome], None]
) -> None:
    """`specs_for` gets the names of the servers that were written to. `tell` hears of each call as it is dealt with."""
    ledger = Ledger(request.ledger, earlier=request.earlier)
    with _alone(ledger.path, request.dry_run), tempfile.TemporaryFile() as spool:
        changes = Changes(ledger, spool)
        for caveat in ledger.caveats():
            log.warning(f"ledger {ledger.path}: {caveat}")
        known = changes.servers.union(ledger.header.provenance.servers)
        for name in sorted(set(request.servers) - known):
            raise WardnError(f"--server {name}: the ledger has no such server, only {', '.join(sorted(known))}")
        specs = specs_for(set(request.servers) or changes.servers)
        wanted = _wanted(request, ledger, changes)
        progress = Progress(ledger, request.out)
        with contextlib.nullcontext() if request.dry_run else progress.writing():
            trio.run(_revert, request, ledger, changes, wanted, specs, progress, tell)


async def _revert(
    request: Request,
    ledger: Ledger,
    changes: Changes,
    wanted: Callable[[Change], bool],
    specs: list[ServerSpec],
    progress: Progress,
    tell: Callable[[Outcome], None],
) -> None:
    secrets = msgspec.convert((ledger.header.policy or {}).get("secrets", {}), Secrets)
    policy = msgspec.structs.replace(DEFAULTS, secrets=secrets)
    screening = Screening(policy, [*given_secrets(specs), *project_secrets(".")])
    vault = Vault(ledger.path, ledger.earlier)
    async with open_servers(specs) as servers:
        reverter = Reverter(vault, servers, progress, screening, dry_run=request.dry_run, force=request.force)
        for change in changes:
            if wanted(change):
                tell(await reverter.revert(change))
            else:
                reverter.pass_over(change)


def _wanted(request: Request, ledger: Ledger, changes: Changes) -> Callable[[Change], bool]:
    """Raises WardnError if it cannot be known which calls are meant."""
    timed = request.since > -math.inf
    arrivals = arrivals_of(ledger) if timed else Arrivals(0, 0)

    def wanted(change: Change) -> bool:
        return (
            change.seq >= request.first
            and (not request.only or change.seq in request.only)
            and (not request.servers or change.server in request.servers)
            and (not request.agents or any_glob(list(request.agents), change.agent))
            and arrivals.span(change.seq)[1] >= request.since
        )

    for change in filter(wanted, changes) if timed else ():
        if arrivals.span(change.seq)[0] < request.since:
            raise WardnError(f"--since: no time is on record for seq {change.seq}; choose calls with --from SEQ")
    if ledger.first_seq > max(request.first, 1) and arrivals.span(ledger.first_seq)[0] >= request.since:
        raise WardnError(
            f"the calls before seq {ledger.first_seq} are not in {ledger.path} or beside it. Bring their parts back, "
            f"or undo only the rest with --from {ledger.first_seq}"
        )
    return wanted


@contextlib.contextmanager
def _alone(ledger: Path, dry_run: bool) -> Iterator[None]:
    """Keeps other reverts out. The ledger's own lock is a run's: holding it would send the next run to a new ledger."""
    if is_live(ledger):
        raise WardnError(f"ledger {ledger} belongs to a live run; let that end first")
    if dry_run:
        yield
        return
    with open(state_folder("reverts") / state_name(ledger.resolve()), "wb", opener=private_opener) as file:
        if not posix.try_lock(file.fileno()):
            raise WardnError(f"another revert of {ledger} is under way; let that end first")
        yield
