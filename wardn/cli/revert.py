"""`wardn revert`: undo a session's changes to the project, or a run's writes through its servers."""

import functools
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from wardn.audit.history.clock import time_span
from wardn.base.errors import CANNOT, WardnError
from wardn.base.home import at_home
from wardn.base.jsontext import dumps
from wardn.base.terminal import clipped, first_few, printable
from wardn.cli.options import DatabaseUrl
from wardn.cli.output import complain, print_json
from wardn.cli.run_choice import Agents, RunKey, Since, chosen
from wardn.cli.server_flags import NO_SERVERS, Command, ServerFlags

if TYPE_CHECKING:
    from wardn.revert.reverter import Outcome

ARGS_WIDTH = 100
NAMED_AT_THE_END = 20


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
        Do not ask before files are put back, on a terminal.
    connect
        The address of a `wardn serve` to revert. Put a reviewer's token in WARDN_TOKEN.
    json
        Print one JSON object per path, or per call.
    """
    from wardn.audit.selection import with_host
    from wardn.cli import revert_files
    from wardn.revert import through_gate
    from wardn.revert.snapshots import finding, reverting

    start, _ = time_span(since)
    printer = _Printer(dry_run=dry_run, as_json=json)

    def ask_the_gate(ledger: Path | None, seqs: Iterable[int]) -> int:
        from wardn.cli.review import Where, login_name
        from wardn.review.protocol import Revert

        if out or globs or redo or servers.given(command):
            raise WardnError("a live gate reverts itself, so leave out --servers, --out, --path and --redo")
        by = "" if connect else login_name()  # the token has a name
        asked = Revert(agent, start if since else None, first, tuple(seqs), server, dry_run, force, by=by)
        for outcome in through_gate.revert(Where(queue=ledger, connect=connect).scope(), asked):
            printer.tell(outcome)
        return printer.finish("recorded in the gate's ledger")

    if connect:
        if ledger or key:
            raise WardnError("--connect names one run, so it goes without --ledger and --run")
        return ask_the_gate(None, only)
    if database and (key or not ledger):
        from wardn.fleet import revert as fleet
        from wardn.revert import run

        if not (key and servers.given(command)) or out or globs or redo:
            raise WardnError(
                "with --database or WARDN_DATABASE, give --run NAME and the servers, and no --out, --path or --redo. "
                "A fleet that is running takes --connect URL instead"
            )
        request = run.Request(
            ledger=Path(), earlier=[at_home(part).absolute() for part in ledger], out=Path(), first=first,
            servers=server, agents=agent, since=start, only=frozenset(only), dry_run=dry_run, force=force,
        )  # fmt: skip
        prepare = functools.partial(fleet.prepared, database, key)
        run.revert(request, functools.partial(servers.load, command), printer.tell, prepare)
        return printer.finish("recorded in the database")
    is_of_one_run = ledger or key or since or agent or server or out or servers.given(command)
    given = chosen(ledger, key, agent, start, reads=False) if is_of_one_run else None
    agent = with_host(agent, given[0]) if given else agent
    if given is None:
        work = finding.newest_work(files_only=bool(globs or redo))
        if not (first or only or redo):  # a seq is one run's
            work = finding.with_both_doors(work)
    elif server or out or servers.given(command) or (agent and redo):
        work = finding.Work()
    else:
        work = finding.work_of_run(given[0], agent, files_only=bool(globs or redo))
    choice = reverting.Request(first=first, since=start, only=only, paths=globs, force=force, redo=redo)
    code = revert_files.revert_files(work, choice, dry_run=dry_run, yes=yes, as_json=json)
    seqs = frozenset(only)
    if code is not None:
        if not (seqs := work.through_servers & seqs if only else work.through_servers):
            return code
    elif given is None and work.ledger is None:
        raise WardnError("no session has changed this project's files; to undo a run, name it as `wardn runs` shows it")
    elif globs or redo:
        raise WardnError("--path and --redo are for a project's files, and no snapshots of that run are here")
    from wardn.revert import run

    path, earlier = given or (work.ledger or Path(), None)
    if given is None:
        complain(f"undoing the run of {path} through its servers")
    if through_gate.is_served(path):
        return ask_the_gate(path, seqs) or code or 0
    out = at_home(out or f"{path}.revert.jsonl")
    path, earlier = path.absolute(), earlier and [part.absolute() for part in earlier]
    request = run.Request(
        ledger=path, earlier=earlier, out=out.absolute(), first=first, servers=server, agents=agent, since=start,
        only=seqs, dry_run=dry_run, force=force,
    )  # fmt: skip
    run.revert(
        request,
        lambda named: servers.load(command, named) if servers.given(command) else run.servers_of_run(path),
        printer.tell,
    )
    return printer.finish(f"revert ledger: {out}") or code or 0


class _Printer:
    """Prints each outcome as it comes, and then the totals."""

    def __init__(self, *, dry_run: bool, as_json: bool) -> None:
        self._dry_run, self._as_json = dry_run, as_json
        self._counts: Counter[str] = Counter()
        self._remaining: list[str] = []

    def tell(self, outcome: "Outcome") -> None:
        self._counts[outcome.status] += 1
        if outcome.status == "remains" and len(self._remaining) < NAMED_AT_THE_END:
            self._remaining.append(f"seq {outcome.seq} ({clipped(outcome.tool, 48)})")
        if self._as_json:
            print_json(outcome)
        elif outcome.status != "earlier":
            print(*_lines(outcome, self._dry_run), sep="\n", flush=True)

    def finish(self, recorded: str) -> int:
        """Returns the exit code."""
        counts, dry_run = self._counts, self._dry_run
        if not self._as_json:
            if counts["earlier"]:
                print(f"{counts['earlier']} call(s) were dealt with by an earlier revert")
            done = counts["undone"]
            print(f"would apply {done} undo(s)" if dry_run else f"applied {done} undo(s) — {recorded}")
        if left := counts["remains"]:
            named = first_few(self._remaining, NAMED_AT_THE_END, left)
            complain(f"{left} call(s) {'would not be' if dry_run else 'could not be'} undone: {named}")
        return CANNOT if left else 0


def _lines(outcome: "Outcome", dry_run: bool) -> list[str]:
    lines = [f"seq {outcome.seq}  {_call(f'{outcome.server}/{outcome.tool}', outcome.args)}"]
    verb = "would undo with" if dry_run else "undone with"
    lines += [f"  {verb} {_call(step.tool, step.args)}" for step in outcome.steps]
    if outcome.why:
        label = "NOT UNDONE" if outcome.status == "remains" else "nothing to undo"
        lines.append(f"  {label}: {printable(outcome.why)}")
    return lines


def _call(tool: str, args: dict[str, Any]) -> str:
    # Each value is cut by itself, so that a long content cannot push the path out of sight.
    shown = (f"{clipped(name, 32)}={clipped(dumps(value).decode(), ARGS_WIDTH)}" for name, value in args.items())
    return "  ".join([clipped(tool, 100), *shown])
