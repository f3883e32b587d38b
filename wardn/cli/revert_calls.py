"""`wardn revert` for calls to servers: the three places where it is done, and what is printed."""

import functools
import math
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from wardn.base.errors import CANNOT, WardnError
from wardn.base.home import at_home
from wardn.base.jsontext import dumps
from wardn.base.terminal import clipped, first_few, printable
from wardn.cli.output import complain, print_json
from wardn.ledger.names import check_not_reserved

if TYPE_CHECKING:
    from wardn.mcp.config.spec import ServerSpec
    from wardn.revert.reverter import Outcome
    from wardn.revert.run import Request

ARGS_WIDTH = 100
NAMED_AT_THE_END = 20


class CallsRevert(msgspec.Struct, kw_only=True):
    """What was asked for. Each way of doing it returns the exit code."""

    agents: tuple[str, ...]
    since: float
    first: int
    only: frozenset[int]
    servers: tuple[str, ...]
    load_servers: "Callable[[set[str]], list[ServerSpec]] | None"  # None: the run's own
    out: Path | None
    dry_run: bool
    force: bool
    as_json: bool

    @property
    def names_servers(self) -> bool:
        """Whether a flag was given that means nothing to the snapshots."""
        return bool(self.servers or self.load_servers or self.out)

    def of_ledger(self, path: Path, earlier: list[Path] | None) -> int:
        from wardn.revert import run, through_gate

        if through_gate.is_served(path):
            return self.by_gate(ledger=path)
        check_not_reserved(out := at_home(self.out or f"{path}.revert.jsonl"), "--out")
        request, printer = self._request(path, earlier, out), self._printer()
        run.revert(request, self.load_servers or (lambda _: run.servers_of_run(request.ledger)), printer.tell)
        return printer.finish(f"revert ledger: {out}")

    def by_gate(self, *, ledger: Path | None = None, connect: str = "") -> int:
        from wardn.cli.review import Where, login_name
        from wardn.revert import through_gate
        from wardn.review.protocol import Revert

        if self.out or self.load_servers:
            raise WardnError("a live gate reverts itself, so leave out --servers and --out")
        since = self.since if self.since > -math.inf else None
        by = "" if connect else login_name()  # the token has a name
        asked = Revert(self.agents, since, self.first, tuple(self.only), self.servers, self.dry_run, self.force, by=by)
        printer = self._printer()
        for outcome in through_gate.revert(Where(queue=ledger, connect=connect).scope(), asked):
            printer.tell(outcome)
        return printer.finish("recorded in the gate's ledger")

    def in_database(self, url: str, name: str, pruned: tuple[Path, ...]) -> int:
        from wardn.fleet import revert as fleet
        from wardn.revert import run

        if not (name and self.load_servers) or self.out:
            raise WardnError(
                "with --database or WARDN_DATABASE, give --run NAME and the servers, and no --out. "
                "A fleet that is running takes --connect URL instead"
            )
        request, printer = self._request(Path(), [*map(at_home, pruned)], Path()), self._printer()
        run.revert(request, self.load_servers, printer.tell, functools.partial(fleet.prepared, url, name))
        return printer.finish("recorded in the database")

    def _request(self, ledger: Path, earlier: list[Path] | None, out: Path) -> "Request":
        """With absolute paths, since the run's own servers start in its folder."""
        from wardn.revert.run import Request

        return Request(
            ledger=ledger.absolute(), earlier=earlier and [part.absolute() for part in earlier], out=out.absolute(),
            agents=self.agents, since=self.since, first=self.first, only=self.only, servers=self.servers,
            dry_run=self.dry_run, force=self.force,
        )  # fmt: skip

    def _printer(self) -> "_Printer":
        return _Printer(dry_run=self.dry_run, as_json=self.as_json)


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
