"""`wardn allow`: turn a hold into a rule."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from cyclopts import Parameter

from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps
from wardn.base.project import project_root
from wardn.base.terminal import clipped, printable
from wardn.cli.options import Yes
from wardn.cli.output import confirm

if TYPE_CHECKING:
    from wardn.core.records import Attempt
    from wardn.policy.schema import Policy


class _Stopped(NamedTuple):
    time: float
    attempt: "Attempt"
    policy: "Policy"


def allow(call: Annotated[str, Parameter(name="ID")] = "", /, *, yes: Yes = False) -> None:
    """Allow a held call for good in this project, with the narrowest rule.

    Example: `wardn allow`

    Example: `wardn allow q12`

    Parameters
    ----------
    call
        The id of a hold, or the number of a held or denied call. Default: this project's newest hold.
    """
    from wardn.policy.authoring.allowing import rules_allowing
    from wardn.policy.project import Project, as_text

    if call and not re.fullmatch(r"q?[0-9]{1,18}", call):
        raise WardnError(f"{call} is neither the id of a hold, such as q12, nor the number of a call")
    project = Project(project_root(os.getcwd()))
    _, attempt, policy = _newest(project.root, call)
    own = project.own()
    have = own.setdefault("rules", [])
    drafted = rules_allowing(attempt, policy, {rule["id"] for rule in have})
    known = [(rule.get("lifts"), rule["match"]) for rule in have]
    new = [rule for rule in drafted if (rule["lifts"], rule["match"]) not in known]
    print(clipped(f"call {attempt.seq}: {attempt.server}/{attempt.tool} {dumps(attempt.args).decode()}", 400))
    if not new:
        print(printable(f"it is already allowed, in {project.own_file}"))
        return
    print(*(as_text(rule) for rule in new), sep="", end="")
    confirm(f"Add this to your own policy for {printable(str(project.root))}?", yes)
    project.save(project.own_file, own | {"rules": have + new})
    print(printable(f"allowed from the next call on; to widen or remove the rule, edit {project.own_file}"))


def _newest(root: Path, call: str) -> _Stopped:
    from wardn.ledger.runs import list_runs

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


def _last_in(path: Path, call: str) -> _Stopped | None:
    from wardn.audit.calls import Ledger
    from wardn.core.recorded import RecordedCall
    from wardn.core.records import Header, Reload

    ledger = Ledger(path)
    source: Header | Reload = ledger.header
    found = None
    for item in ledger.items(contents=False):
        if isinstance(item, Reload):
            source = item
        elif isinstance(item, RecordedCall) and _is_meant(item.attempt, call):
            found = item.attempt, source
    return _Stopped(_arrival(path, found[0].seq), found[0], ledger.policy(found[1])) if found else None


def _is_meant(attempt: "Attempt", call: str) -> bool:
    """Only its number selects a denied call, so that none is allowed by a slip."""
    if attempt.refusal:
        return call == str(attempt.seq)
    return attempt.disposition == "quarantine" and call in ("", f"q{attempt.seq}", str(attempt.seq))


def _arrival(path: Path, seq: int) -> float:
    from wardn.ledger.times import read_moments

    times = (moment.at for moment, _ in read_moments(path) if moment.arrived and moment.arrived[1] >= seq)
    return next(times, os.path.getmtime(path))
