"""Find a held or denied call among a project's runs, with the policy that stopped it."""

import os
from pathlib import Path
from typing import NamedTuple

from wardn.audit.calls import Ledger
from wardn.base.errors import WardnError
from wardn.core.recorded import RecordedCall
from wardn.core.records import Attempt, Header, Reload
from wardn.ledger.runs import list_runs
from wardn.ledger.times import read_moments
from wardn.policy.schema import Policy


class Stopped(NamedTuple):
    time: float
    attempt: Attempt
    policy: Policy


def newest_stopped(root: Path, call: str) -> Stopped:
    """`call` is the id of a hold or the number of a call. Without one, the newest hold is meant."""
    ledgers = [Path(run.ledger) for run in list_runs() if run.project == str(root) and os.path.exists(run.ledger)]
    newest = None
    for path in sorted(ledgers, key=os.path.getmtime, reverse=True):
        if newest and newest.time > os.path.getmtime(path):
            break
        found = _last_in(path, call)
        if found and (newest is None or found.time > newest.time):
            newest = found
    if newest is None:
        wanted = f"held or denied call {call}" if call else "held call"
        raise WardnError(f"no run in the project {root} has a {wanted}")
    return newest


def _last_in(path: Path, call: str) -> Stopped | None:
    ledger = Ledger(path)
    source: Header | Reload = ledger.header
    found = None
    for item in ledger.items(contents=False):
        if isinstance(item, Reload):
            source = item
        elif isinstance(item, RecordedCall) and _is_meant(item.attempt, call):
            found = item.attempt, source
    return Stopped(_arrival(path, found[0].seq), found[0], ledger.policy(found[1])) if found else None


def _is_meant(attempt: Attempt, call: str) -> bool:
    """Only its number selects a denied call, so that none is allowed by a slip."""
    if attempt.refusal:
        return call == str(attempt.seq)
    return attempt.disposition == "quarantine" and call in ("", f"q{attempt.seq}", str(attempt.seq))


def _arrival(path: Path, seq: int) -> float:
    times = (moment.at for moment, _ in read_moments(path) if moment.arrived and moment.arrived[1] >= seq)
    return next(times, os.path.getmtime(path))
