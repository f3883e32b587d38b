"""`wardn report`."""

import re
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from wardn.audit.calls import Ledger
from wardn.audit.history.clock import time_span
from wardn.audit.report.forms import as_json, as_text
from wardn.audit.selection import Selection
from wardn.base.errors import WardnError
from wardn.base.home import at_home
from wardn.base.terminal import printable
from wardn.cli.run_choice import Agents, RunKey, Since, chosen


def report(
    *,
    ledger: tuple[Path, ...] = (),
    key: RunKey = "",
    agent: Agents = (),
    since: Since = "",
    html: Path | None = None,
    writes_only: bool = False,
    summary: bool = False,
    patch: bool = False,
    json: Annotated[bool, Parameter(name="--json")] = False,
) -> None:
    """Tell what a run did: each call with its reason and reviewer, then totals, budget use and unused rules.

    Example: `wardn report --ledger run.jsonl --writes-only`

    Example: `wardn report --ledger run.jsonl --html run.html`

    Parameters
    ----------
    ledger
        The ledger to read. Repeat it for parts that do not lie beside it, oldest first.
    html
        Write one self-contained page to this file instead.
    writes_only
        List no reads. The totals still count them.
    summary
        List no calls, only the totals.
    patch
        Print the run's changes to the project's files instead, as a unified diff with secrets masked.
    json
        Print JSON.
    """
    start, _ = time_span(since)
    path, earlier = chosen(ledger, key, agent, start)
    source = Ledger(path, earlier=earlier, progress=bool(html) or summary or not sys.stdout.isatty())
    selection = Selection(source, reads=not writes_only, writes=not summary, agents=agent, since=start)
    if patch:
        if html or json or summary or agent:
            raise WardnError("--patch goes with none of --html, --json, --summary and --agent")
        from wardn.revert.diffs import patch_of

        _print_patch(patch_of(source, start))
        return
    if html is None:
        sys.stdout.writelines((as_json if json else as_text)(source, selection))
        return
    if json:
        raise WardnError("give --json or --html, not both")
    from wardn.audit.page.file import write_page
    from wardn.revert.diffs import RunDiffs
    from wardn.revert.undone import undone_calls

    attempts = write_page(source, at_home(html), selection, RunDiffs(source), undone_calls)
    print(printable(f"wrote {html} ({attempts} attempt(s))"))
    for note in source.caveats():
        print(f"note: the ledger is {note}")


def _print_patch(lines: list[str]) -> None:
    for line in lines:
        if sys.stdout.isatty():
            print(re.sub(r"[^\t]+", lambda part: printable(part[0]), line))
        else:  # `git apply` needs each byte
            sys.stdout.buffer.write(line.encode(errors="surrogateescape") + b"\n")
