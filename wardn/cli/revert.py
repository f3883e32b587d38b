"""`wardn revert`: undo a session's changes to the project, or a run's writes through its servers."""

import contextlib
import functools
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from msgspec.structs import replace

from wardn.audit.history.clock import time_span
from wardn.base.errors import WardnError
from wardn.cli.options import DatabaseUrl
from wardn.cli.output import agrees, complain
from wardn.cli.revert_calls import CallsRevert
from wardn.cli.run_choice import Agents, RunKey, Since, chosen
from wardn.cli.server_flags import NO_SERVERS, Command, ServerFlags

if TYPE_CHECKING:
    from wardn.revert.snapshots.reverting import Request


def revert(
    *command: Command,
    ledger: tuple[Path, ...] = (),
    key: RunKey = "",
    agent: Agents = (),
    since: Since = "",
    servers: ServerFlags = NO_SERVERS,
    out: Path | None = None,
    dry_run: bool = False,
    first: Annotated[int, Parameter(name="--from", show_default=False)] = 0,
    only: tuple[int, ...] = (),
    globs: Annotated[tuple[str, ...], Parameter(name="--path")] = (),
    server: tuple[str, ...] = (),
    force: bool = False,
    redo: bool = False,
    yes: bool = False,
    connect: str = "",
    database: DatabaseUrl = "",
    json: bool = False,
) -> int:
    """Undo what an agent did. What has changed since is left alone. Exit 2 if anything remains.

    By itself, it takes this project's newest session that changed something, and puts its files back. A proxy's or
    service's run that you name is undone through its servers, which start as in the run unless you name them too. A
    service that is running does it itself.

    Example: `wardn revert --dry-run`

    Example: `wardn revert --ledger run.jsonl`

    Example: `wardn revert --agent billing --since 1h`

    Parameters
    ----------
    ledger
        The run's ledger. Repeat it for parts that do not lie beside it, oldest first.
    out
        The revert ledger, from which a second revert continues. Default: LEDGER.revert.jsonl.
    dry_run
        Only read, and show what would be undone.
    first
        Undo only the call with this seq and those after it.
    only
        Undo only the call with this seq. May be repeated.
    globs
        Put back only the project's files that match this glob. May be repeated.
    server
        Undo only the calls to this server. May be repeated.
    force
        Also undo what may be someone else's work, or has no check. What is known to have changed since still stays.
    redo
        Take back the last revert of the project's files.
    yes
        Do not ask first, on a terminal.
    connect
        The address of a `wardn serve` to revert. Put a reviewer's token in WARDN_TOKEN.
    json
        Print one JSON object per path, or per call.
    """
    from wardn.revert.snapshots.reverting import Request

    start, _ = time_span(since)
    files = Request(first=first, since=start, only=only, paths=globs, force=force, redo=redo)
    calls = CallsRevert(
        agents=agent, since=start, first=first, only=frozenset(only), servers=server, out=out,
        load_servers=functools.partial(servers.load, command) if servers.given(command) else None,
        dry_run=dry_run, force=force, as_json=json,
    )  # fmt: skip
    in_database = database and (key or not ledger)
    if files.files_only and (connect or in_database):
        raise WardnError("--path and --redo are for this machine's files, so they go without --connect and --database")
    if connect and (ledger or key):
        raise WardnError("--connect names one run, so it goes without --ledger and --run")
    if connect:
        return calls.by_gate(connect=connect)
    if in_database:
        return calls.in_database(database, key, ledger)
    if ledger or key or since or agent or calls.names_servers:
        return _revert_run(*chosen(ledger, key, agent, start, reads=False), files, calls, yes)
    return _revert_newest_session(files, calls, yes)


def _revert_run(ledger: Path, earlier: list[Path] | None, files: "Request", calls: CallsRevert, yes: bool) -> int:
    """From its snapshots, or else through its servers."""
    from wardn.audit.selection import with_host
    from wardn.cli.revert_files import revert_files
    from wardn.revert.snapshots.finding import work_of_run

    calls.agents = with_host(calls.agents, ledger)
    if not (calls.names_servers or (calls.agents and files.redo)):
        work = work_of_run(ledger, calls.agents, files_only=files.files_only)
        if (code := revert_files(work, files, dry_run=calls.dry_run, yes=yes, as_json=calls.as_json)) is not None:
            return code
    if files.files_only:
        raise WardnError("--path and --redo are for a project's files, and no snapshots of that run are here")
    return calls.of_ledger(ledger, earlier)


def _revert_newest_session(files: "Request", calls: CallsRevert, yes: bool) -> int:
    """Its files first, and then what only its servers can undo."""
    from wardn.cli.revert_files import revert_files
    from wardn.revert.snapshots.finding import newest_work, with_both_doors

    work = newest_work(files_only=files.files_only)
    if not (files.first or files.only or files.redo):  # a seq is one run's
        work = with_both_doors(work)
    if (code := revert_files(work, files, dry_run=calls.dry_run, yes=yes, as_json=calls.as_json)) is not None:
        calls.only = work.through_servers & calls.only if calls.only else work.through_servers
        if not calls.only:
            return code
    if work.ledger is None:
        raise WardnError("no session has changed this project's files; to undo a run, name it as `wardn runs` shows it")
    complain(f"undoing the run of {work.ledger} through its servers")
    if sys.stdin.isatty() and not (yes or calls.dry_run):
        with contextlib.redirect_stdout(sys.stderr):
            replace(calls, dry_run=True, as_json=False).of_ledger(work.ledger, None)
        if not agrees("Undo these?", sys.stderr):
            raise WardnError("no call was undone through its server")
    return calls.of_ledger(work.ledger, None) or code or 0
