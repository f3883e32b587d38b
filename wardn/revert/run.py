"""One revert, from locking its source ledger to its last outcome."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import trio

from wardn.audit.calls import Ledger
from wardn.audit.v1.masking import DEFAULTS
from wardn.base import log, posix
from wardn.base.errors import WardnError
from wardn.core.screening import Screening, given_secrets
from wardn.mcp.config.spec import ServerSpec
from wardn.policy.schema import Secrets
from wardn.revert.changes import Changes
from wardn.revert.progress import Progress
from wardn.revert.reverter import Outcome, Reverter
from wardn.revert.servers import open_servers


class Request(msgspec.Struct, kw_only=True):
    ledger: Path
    out: Path
    first: int = 0  # calls with a lower seq stay
    servers: tuple[str, ...] = ()  # if any are named, calls to others stay
    dry_run: bool = False
    force: bool = False


def revert(
    request: Request, specs_for: Callable[[set[str]], list[ServerSpec]], tell: Callable[[Outcome], None]
) -> None:
    """`specs_for` gets the names of the servers that were written to. `tell` hears of each call as it is dealt with."""
    ledger = Ledger(request.ledger)
    with _locked(ledger.path), tempfile.TemporaryFile() as spool:
        changes = Changes(ledger, spool)
        for caveat in ledger.caveats():
            log.warning(f"ledger {ledger.path}: {caveat}")
        known = changes.servers.union(ledger.header.provenance.servers)
        for name in sorted(set(request.servers) - known):
            raise WardnError(f"--server {name}: the ledger has no such server, only {', '.join(sorted(known))}")
        specs = specs_for(set(request.servers) or changes.servers)
        progress = Progress(ledger, request.out)
        with contextlib.nullcontext() if request.dry_run else progress.writing():
            trio.run(_revert, request, ledger, changes, specs, progress, tell)


async def _revert(
    request: Request,
    ledger: Ledger,
    changes: Changes,
    specs: list[ServerSpec],
    progress: Progress,
    tell: Callable[[Outcome], None],
) -> None:
    secrets = msgspec.convert((ledger.header.policy or {}).get("secrets", {}), Secrets)
    policy = msgspec.structs.replace(DEFAULTS, secrets=secrets)
    screening = Screening(policy, given_secrets(specs))
    async with open_servers(specs) as servers:
        reverter = Reverter(ledger.path, servers, progress, screening, dry_run=request.dry_run, force=request.force)
        for change in changes:
            if change.seq >= request.first and (not request.servers or change.server in request.servers):
                tell(await reverter.revert(change))
            else:
                reverter.pass_over(change)


@contextlib.contextmanager
def _locked(ledger: Path) -> Iterator[None]:
    """The lock that a run takes, so that none continues this ledger or moves it aside meanwhile."""
    with ledger.open("rb") as file:
        if not posix.try_lock(file.fileno()):
            raise WardnError(f"ledger {ledger} belongs to a live run, or to another revert; let that end first")
        yield
