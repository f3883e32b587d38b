"""The page's Undo, as a process of its own, since it starts servers in the run's folder. Its pipes carry JSON."""

import contextlib
import hashlib
import sys
from pathlib import Path

import msgspec

from wardn.audit.calls import Ledger
from wardn.audit.report.forms import undo_tools
from wardn.base.errors import WardnError, first_error
from wardn.base.jsontext import dumps
from wardn.ledger.runs import ListedRun, run_keyed
from wardn.revert import run as through_servers
from wardn.revert import through_gate
from wardn.revert.reverter import Outcome
from wardn.revert.snapshots import reverting
from wardn.revert.snapshots.finding import store_of_run
from wardn.review.client import Scope
from wardn.review.protocol import Revert
from wardn.review.web.undo import Agreed, Plan, Undo


def undo(asked: Undo) -> Plan:
    """Without `agreed` it only reads. A call with a recorded undo goes to its server, any other to the snapshots."""
    run, plan = run_keyed(asked.run), Plan()
    calls = {
        call.attempt.seq: bool(undo_tools(call))
        for call in Ledger(Path(run.ledger)).calls()
        if call.committed and call.attempt.effect != "read" and asked.covers(call.attempt.seq, call.attempt.agent)
    }
    _files(run, {seq for seq, has_undo in calls.items() if not has_undo}, asked.agreed, plan)
    explained = {entry["seq"] for entry in plan.files}
    seqs = asked.agreed.calls if asked.agreed else [seq for seq in calls if seq not in explained]
    if seqs and not run.is_hooked:
        try:
            outcomes = _calls(run, seqs, asked)
            plan.calls = msgspec.to_builtins(outcomes)
            plan.agreed.calls = [outcome.seq for outcome in outcomes if outcome.status == "undone"]
        except WardnError as error:
            plan.problems.append(str(error))
    return plan


def _files(run: ListedRun, seqs: set[int], agreed: Agreed | None, plan: Plan) -> None:
    if not seqs or (agreed and not agreed.files):
        return
    if (found := store_of_run(Path(run.ledger))) is None:
        if run.is_hooked:
            plan.problems.append("no snapshots of this run are here")
        return

    def consent(outcome: reverting.Outcome) -> bool:
        if agreed and _digest(outcome) != agreed.files:
            raise WardnError("nothing was undone, because the files have changed since the preview; look again")
        return agreed is not None

    request = reverting.Request(sessions=lambda span: found[1](span) and span.seq in seqs)
    if outcome := reverting.revert(found[0], request, consent):
        plan.files = list(reverting.entries_of(outcome))
        plan.problems += [f"call {span.seq} may have changed more: {span.uncovered}" for span in outcome.uncovered]
        plan.agreed.files = _digest(outcome) if outcome.plan.steps and not outcome.head_moved else ""


def _digest(outcome: reverting.Outcome) -> str:
    steps = sorted(outcome.plan.steps.items())
    sides = [(path, side.mode, side.content) for path, step in steps for side in (step.now, step.target)]
    return hashlib.sha256(msgspec.msgpack.encode([sides, outcome.head_moved])).hexdigest()


def _calls(run: ListedRun, seqs: list[int], asked: Undo) -> list[Outcome]:
    ledger, dry_run = Path(run.ledger), asked.agreed is None
    if through_gate.is_served(ledger):
        return through_gate.revert(
            Scope(queue=ledger), Revert(first=min(seqs), only=tuple(seqs), dry_run=dry_run, by=asked.by)
        )
    outcomes: list[Outcome] = []
    request = through_servers.Request(
        ledger=ledger, out=Path(f"{ledger}.revert.jsonl"), first=min(seqs), only=frozenset(seqs), dry_run=dry_run
    )
    through_servers.revert(request, lambda _: through_servers.servers_of_run(ledger), outcomes.append)
    return outcomes


def main() -> None:
    try:
        with contextlib.redirect_stdout(sys.stderr):
            plan = undo(msgspec.json.decode(sys.stdin.buffer.read(), type=Undo))
    except* (WardnError, OSError) as errors:
        plan = Plan(problems=[str(first_error(errors))])
    sys.stdout.buffer.write(dumps(plan))


if __name__ == "__main__":
    main()
