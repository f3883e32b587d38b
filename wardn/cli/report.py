"""`wardn report`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from wardn.audit.calls import Ledger
from wardn.audit.report.forms import Selection, as_json, as_text
from wardn.base.errors import WardnError
from wardn.base.home import at_home
from wardn.base.terminal import printable


def report(
    *,
    ledger: Path,
    html: Path | None = None,
    writes_only: bool = False,
    summary: bool = False,
    json: Annotated[bool, Parameter(name="--json")] = False,
) -> None:
    """Tell what a run did: each call with its reason and reviewer, then totals, budget use and unused rules.

    Example: `wardn report --ledger run.jsonl --writes-only`

    Example: `wardn report --ledger run.jsonl --html run.html`

    Parameters
    ----------
    ledger
        The ledger to read.
    html
        Write one self-contained page to this file instead.
    writes_only
        List no reads. The totals still count them.
    summary
        List no calls, only the totals.
    json
        Print JSON.
    """
    selection = Selection(reads=not (writes_only or summary), writes=not summary)
    source = Ledger(ledger, progress=bool(html) or summary or not sys.stdout.isatty())
    if html is None:
        sys.stdout.writelines((as_json if json else as_text)(source, selection))
        return
    if json:
        raise WardnError("give --json or --html, not both")
    from wardn.audit.report.page import write_page

    attempts = write_page(source, at_home(html), selection)
    print(printable(f"wrote {html} ({attempts} attempt(s))"))
    for note in source.caveats():
        print(f"note: the ledger is {note}")
