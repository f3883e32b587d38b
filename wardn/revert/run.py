"""One revert, from locking its source ledger to its last outcome."""

import contextlib
import math
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import msgspec
import trio

from wardn.audit.calls import Ledger
from wardn.audit.history.clock import Arrivals
from wardn.audit.selection import arrivals_of
from wardn.audit.v1.masking import DEFAULTS
from wardn.base import log, posix
from wardn.base.errors import WardnError, first_error
from wardn.base.files import private_opener
from wardn.base.home import state_folder
from wardn.base.terminal import printable
from wardn.core.screening import Screening
from wardn.core.server_secrets import given_secrets
from wardn.ledger.names import is_live, state_name
from wardn.ledger.runs import run_of
from wardn.ledger.vault import UndoSecrets, Vault
from wardn.mcp.config.servers_file import load_servers
from wardn.mcp.config.spec import ServerSpec
from wardn.policy.patterns import any_glob
from wardn.policy.schema import Secrets
from wardn.revert.changes import Change, Changes
from wardn.revert.progress import FileProgress, Progress
from wardn.revert.reverter import Outcome, Reverter
from wardn.revert.servers import Servers, open_servers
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
    live: bool = False  # the run itself carries it out


class Revert:
    """A ledger that has been read, and the calls in it that are to be undone."""

    def __init__(
        self, request: Request, spool: IO[bytes], vault: UndoSecrets | None = None, progress: Progress | None = None
    ) -> None:
        """A fleet brings the last two. Otherwise they are in the state folder, and beside the ledger."""
        self._request = request
        self.ledger = ledger = Ledger(request.ledger, earlier=request.earlier)
        self.changes = Changes(ledger, spool, live=request.live)
        self._wanted = _wanted(request, ledger, self.changes)
        _check_names(request, ledger, self.changes)
        self._progress, self._vault = progress or FileProgress(ledger, request.out), vault

    def servers_needed(self) -> set[str]:
        chosen = (change for change in self.changes if self._wanted(change) and not change.hosted)
        return {name for change in chosen if change.seq not in self._progress.finished for name in change.servers}

    async def carry_out(self, servers: Servers, screening: Screening, tell: Callable[[Outcome], None]) -> None:
        """`tell` hears of each call as it is dealt with."""
        request, vault = self._request, self._vault or Vault(self.ledger.path, self.ledger.earlier)
        reverter = Reverter(vault, servers, self._progress, screening, dry_run=request.dry_run, force=request.force)
        with contextlib.nullcontext() if request.dry_run else self._progress.writing():
            for change in self.changes:
                if self._wanted(change):
                    tell(await reverter.revert(change))
                else:
                    reverter.pass_over(change)


Prepare = Callable[[Request], contextlib.AbstractContextManager[Revert]]


@contextlib.contextmanager
def prepared(request: Request) -> Iterator[Revert]:
    with _alone(request), tempfile.TemporaryFile() as spool:
        yield Revert(request, spool)


def revert(
    request: Request,
    specs_for: Callable[[set[str]], list[ServerSpec]],
    tell: Callable[[Outcome], None],
    prepare: Prepare = prepared,
) -> None:
    """Undo a run that has ended. `specs_for` gets the names of the servers that were written to."""
    with prepare(request) as planned:
        ledger = planned.ledger
        for caveat in ledger.caveats():
            log.warning(f"ledger {ledger.path}: {caveat}")
        specs = specs_for({*request.servers, *planned.servers_needed()} if request.servers else planned.changes.servers)
        secrets = msgspec.convert((ledger.header.policy or {}).get("secrets", {}), Secrets)
        policy = msgspec.structs.replace(DEFAULTS, secrets=secrets)
        screening = Screening(policy, [*given_secrets(specs), *project_secrets(".")])

        async def with_servers() -> None:
            async with open_servers(specs) as servers:
                await planned.carry_out(servers, screening, tell)

        try:
            trio.run(with_servers)
        except* WardnError as errors:
            raise first_error(errors) from None


def servers_of_run(ledger: Path) -> list[ServerSpec]:
    """The run's own servers. This moves to the run's folder, where their relative paths start."""

    found = run_of(ledger)
    if found and found.is_hooked:
        return []
    advice = "name the servers: --servers FILE, or a single server's command after --"
    if not found or not found.servers:
        raise WardnError(f"no servers file is on record for this run; {advice}")
    for what, path in (("servers file", found.servers), ("folder", found.folder)):
        if not os.path.exists(path):
            raise WardnError(f"the run's {what} {path} is gone; {advice}")
    os.chdir(found.folder)
    print(printable(f"using the servers in {found.servers}"), file=sys.stderr)
    return load_servers(Path(found.servers))


def _check_names(request: Request, ledger: Ledger, changes: Changes) -> None:
    """A slip of the hand must not read as a revert that had nothing to do."""
    known = changes.servers.union(ledger.header.provenance.servers)
    if unknown := set(request.servers) - known:
        raise WardnError(f"--server {min(unknown)}: the ledger has no such server, only {', '.join(sorted(known))}")
    for glob in () if "" in request.agents else request.agents:  # with the empty name, a glob has fitted the host
        if not any(any_glob([glob], agent) for agent in changes.agents):
            raise WardnError(f"--agent {glob}: this run has no call of that agent; see `wardn log --agent`")
    if (seq := max(request.only, default=0)) > changes.last_seq:
        raise WardnError(f"this run has no call with seq {seq}; see `wardn log`")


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
            f"the calls before seq {ledger.first_seq} are in earlier parts of the ledger. Bring their parts back "
            f"(for a fleet, stop it and name them with --ledger), or undo only the rest with --from {ledger.first_seq}"
        )
    return wanted


@contextlib.contextmanager
def _alone(request: Request) -> Iterator[None]:
    """Keeps other reverts out. The ledger's own lock is a run's: holding it would send the next run to a new ledger."""
    ledger = request.ledger
    if not request.live and is_live(ledger):
        raise WardnError(f"ledger {ledger} belongs to a live run; let that end first")
    if request.dry_run:
        yield
        return
    with open(state_folder("reverts") / state_name(ledger.resolve()), "wb", opener=private_opener) as file:
        if not posix.try_lock(file.fileno()):
            raise WardnError(f"another revert of {ledger} is under way; let that end first")
        yield
