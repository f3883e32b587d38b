"""The findings of a what-if as text and as JSON, in pieces that are written while the ledger is read."""

from collections.abc import Iterator

from wardn.audit.calls import Ledger
from wardn.audit.naming import call_name, json_text, shown_args
from wardn.audit.whatif import Verdict, WhatIf
from wardn.base.terminal import printable


def as_text(trial: WhatIf, ledger: Ledger) -> Iterator[str]:
    for found in trial:
        yield f"seq {found.seq}  {call_name(found.server, found.tool, found.agent)}  {shown_args(found.args, 300)}\n"
        now = _verdict(found.now) if found.now else f"undecidable: {found.doubt}"
        yield printable(f"    {_verdict(found.was)} -> {now}") + "\n"
    undecidable = f"; {trial.undecidable} undecidable" if trial.undecidable else ""
    yield f"what-if: {trial.changed} of {trial.attempts} verdict(s) would change{undecidable}\n"
    yield from (f"note: {note}\n" for note in _notes(trial, ledger))


def as_json(trial: WhatIf, ledger: Ledger) -> Iterator[str]:
    yield '{"calls":['
    for count, found in enumerate(trial):
        yield ("," if count else "") + json_text(found)
    counts = {"attempts": trial.attempts, "changed": trial.changed, "undecidable": trial.undecidable}
    yield "]," + json_text({**counts, "notes": list(_notes(trial, ledger))})[1:] + "\n"


def _verdict(verdict: Verdict) -> str:
    return f"{verdict.verdict} ({verdict.refusal or 'rule ' + verdict.rule})"


def _notes(trial: WhatIf, ledger: Ledger) -> Iterator[str]:
    if trial.new_holds:
        yield f"{trial.new_holds} new hold(s) have no recorded answer; each is taken as approved, and uses its budget"
    if trial.other_rule:
        yield f"{trial.other_rule} call(s) keep their verdict under another rule"
    yield from (f"the ledger is {note}" for note in ledger.caveats())
