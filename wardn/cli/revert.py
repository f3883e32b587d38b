"""`wardn revert`: undo a session's changes to the project, or a run's writes through its servers."""

import os
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from wardn.audit.history.clock import time_span
from wardn.base.errors import CANNOT, WardnError
from wardn.base.home import at_home
from wardn.base.jsontext import dumps
from wardn.base.terminal import clipped, printable
from wardn.cli.output import complain, print_json
from wardn.cli.run_choice import Agents, RunKey, Since, chosen
from wardn.cli.server_flags import NO_SERVERS, Command, ServerFlags

if TYPE_CHECKING:
    from wardn.mcp.config.spec import ServerSpec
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
    json: bool = False,
) -> int:
    """Undo what an agent did. What has changed since is left alone. Exit 2 if anything remains.

    By itself, it takes this project's newest session that changed something, and puts its files back. A proxy's or
    service's run that you name is undone through its servers, which start as in the run unless you name them too.

    Example: `wardn revert --dry-run`

    Example: `wardn revert --ledger run.jsonl`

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
    json
        Print one JSON object per path, or per call.
    """
    from wardn.cli import revert_files
    from wardn.revert.snapshots import finding

    start, _ = time_span(since)
    given = chosen(ledger, key) if ledger or key or since or agent or server or out or servers.given(command) else None
    if given is None:
        work = finding.newest_work(files_only=bool(globs or redo))
    elif agent or server or out or servers.given(command):
        work = finding.Work()
    else:
        work = finding.work_of_run(given[0], files_only=bool(globs or redo))
    choice = revert_files.Choice(first, start, only, globs, force, redo)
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
    out = at_home(out or f"{path}.revert.jsonl")
    counts: Counter[str] = Counter()
    remaining: list[str] = []

    def tell(outcome: "Outcome") -> None:
        counts[outcome.status] += 1
        if outcome.status == "remains" and len(remaining) < NAMED_AT_THE_END:
            remaining.append(f"seq {outcome.seq} ({clipped(outcome.tool, 48)})")
        if json:
            print_json(outcome)
        elif outcome.status != "earlier":
            print(*_lines(outcome, dry_run), sep="\n", flush=True)

    path, earlier = path.absolute(), earlier and [part.absolute() for part in earlier]
    request = run.Request(
        ledger=path, earlier=earlier, out=out.absolute(), first=first, servers=server, agents=agent, since=start,
        only=seqs, dry_run=dry_run, force=force,
    )  # fmt: skip
    run.revert(request, lambda named: servers.load(command, named) if servers.given(command) else _as_run(path), tell)
    if not json:
        if counts["earlier"]:
            print(f"{counts['earlier']} call(s) were dealt with by an earlier revert")
        done = counts["undone"]
        print(f"would apply {done} undo(s)" if dry_run else f"applied {done} undo(s) — revert ledger: {out}")
    if left := counts["remains"]:
        named = ", ".join(remaining) + (f" and {left - len(remaining)} more" if left > len(remaining) else "")
        print(f"wardn: {left} call(s) {'would not be' if dry_run else 'could not be'} undone: {named}", file=sys.stderr)
    return CANNOT if left or code else 0


def _as_run(ledger: Path) -> "list[ServerSpec]":
    """The run's own servers. This moves to the run's folder, where their relative paths start."""
    from wardn.ledger.runs import run_of
    from wardn.mcp.config.servers_file import load_servers

    found = run_of(ledger)
    if found and found.door.startswith("hook"):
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
