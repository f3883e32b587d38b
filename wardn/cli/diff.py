"""`wardn diff`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from wardn.audit.calls import Ledger
from wardn.audit.diff import forms
from wardn.audit.diff.comparable import Criteria
from wardn.audit.diff.compare import compare
from wardn.base.errors import DRIFT, WardnError


def diff(
    a: Path,
    b: Path,
    /,
    *,
    order: bool = False,
    results: bool = False,
    ignore_arg: tuple[str, ...] = (),
    writes_only: bool = False,
    show_attempts: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    markdown: bool = False,
) -> int:
    """Compare two runs. Exit 0 for the same policy, calls and decisions, and 4 for drift.

    Example: `wardn diff baseline.jsonl run.jsonl --writes-only --ignore-arg timestamp`

    Parameters
    ----------
    a
        The baseline's ledger.
    b
        The ledger to compare with it.
    order
        The calls must also come in the same order.
    results
        The calls must also have the same results.
    ignore_arg
        An argument to leave out, by its name or a dotted path. May be repeated.
    writes_only
        Leave reads out.
    show_attempts
        Also print this many of the differing attempts of each side in full.
    as_json
        Print JSON.
    markdown
        Print Markdown, for a pull request.
    """
    if as_json and markdown:
        raise WardnError("give --json or --markdown, not both")
    criteria = Criteria(order, results, ignore_arg, writes_only)
    with compare(Ledger(a, progress=True), Ledger(b, progress=True), criteria) as found:
        if as_json:
            sys.stdout.writelines(forms.as_json(found))
        else:
            lines = forms.as_markdown(found) if markdown else forms.as_text(found, show_attempts)
            sys.stdout.writelines(f"{line}\n" for line in lines)
    return DRIFT if found.drift else 0
