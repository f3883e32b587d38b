"""Jobs' escalations and grants, kept between runs in the review `database`, or in a fleet's.

An escalation starts as "escalated". A reviewer makes it "denied" or "granted", or the judge "cleared". A grant ends as
"used" or "revoked".

Every function blocks, so actors call them in a thread.
"""

import contextlib
import re
import time
from collections.abc import Sequence
from typing import Any, Protocol

import msgspec

from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps, loads
from wardn.review.database import DAY_S, file_exists, file_transaction
from wardn.review.items import brief
from wardn.review.protocol import FEED_LENGTH, Entry, Item

_STATES = {
    "escalated": "has not been approved",
    "granted": "was already approved by {}",
    "used": "was already approved by {}, and its call has run",
    "cleared": "was already cleared by the {}, and its call has run",
    "denied": "was already denied by {}",
    "revoked": "was already revoked by {}",
}


class Escalated(msgspec.Struct):
    id: str
    new: bool
    last_denial: str  # what a reviewer said to this same call before


class Statements(Protocol):
    def execute(self, statement: str, values: Sequence[Any], /) -> Any: ...


class SharedTables(Protocol):
    def transaction(self, *, write: bool) -> contextlib.AbstractContextManager[Statements]: ...


shared: SharedTables | None = None  # in a fleet's replica: where escalations and grants are, in place of the file


def escalate(job: str, digest: str, policy: str, item: Item) -> Escalated:
    """Leave an escalation, or count one more try on the one that already waits for this call."""
    with _transaction() as db:
        earlier = db.execute(
            "SELECT n, state, reviewer, reason FROM escalations WHERE job = ? AND digest = ? ORDER BY n DESC LIMIT 1",
            (job, digest),
        ).fetchone()
        n, state, reviewer, reason = earlier or (0, "", "", "")
        if state == "escalated":
            db.execute("UPDATE escalations SET times = times + 1 WHERE n = ?", (n,))
            return Escalated(f"e{n}", False, "")
        db.execute(
            "INSERT INTO escalations (job, digest, policy, at, brief, whole) VALUES (?, ?, ?, ?, ?, ?)",
            (job, digest, policy, time.time(), dumps(brief(item)), dumps(item)),
        )
        [added] = db.execute("SELECT max(n) FROM escalations", ()).fetchone()
        denial = f"{reviewer} denied this call as e{n}{': ' if reason else ''}{reason}" if state == "denied" else ""
        return Escalated(f"e{added}", True, denial)


def take_grant(job: str, digest: str) -> tuple[str, str, bool | None] | None:
    """Use up a grant for exactly this call. Of any racers, one gets its id, its reviewer and whether that is proved."""
    with _transaction() as db:
        found = db.execute(
            "SELECT n, reviewer, proved FROM escalations LEFT JOIN proofs USING (n) "
            "WHERE job = ? AND digest = ? AND state = 'granted'",
            (job, digest),
        ).fetchone()
        if found is None:
            return None
        db.execute("UPDATE escalations SET state = 'used' WHERE n = ?", found[:1])
        return f"e{found[0]}", found[1], None if found[2] is None else bool(found[2])


def change_state(
    escalation: str, old: str, new: str, reviewer: str, reason: str = "", proved: bool | None = None
) -> None:
    """Change an escalation's state, if it is still `old`, and note the decision for every reviewer's feed."""
    with _transaction() as db:
        n, state, earlier = find_escalation(db, escalation, "n, state, reviewer")
        if state != old:
            raise WardnError(f"{escalation} {_STATES[state].format(earlier)}")
        _decide(db, n, new, reviewer, reason)
        if proved is not None:
            db.execute("DELETE FROM proofs WHERE n = ?", (n,))
            db.execute("INSERT INTO proofs VALUES (?, ?)", (n, proved))


def clear(job: str, digest: str) -> None:
    """Close the escalation that waits for this call, if there is one."""
    if shared or file_exists():
        with _transaction() as db:
            query = "SELECT n FROM escalations WHERE job = ? AND digest = ? AND state = 'escalated'"
            for (n,) in db.execute(query, (job, digest)).fetchall():
                _decide(db, n, "cleared", "judge", "")


def _decide(db: Statements, n: int, state: str, reviewer: str, reason: str) -> None:
    db.execute("UPDATE escalations SET state = ?, reviewer = ?, reason = ? WHERE n = ?", (state, reviewer, reason, n))
    job, text = find_escalation(db, f"e{n}", "job, brief")
    item, now = loads(text), time.time()
    entry = Entry(
        at=now, outcome=state, id=f"e{n}", tool=item["tool"], summary=item["summary"], by=reviewer, reason=reason
    )
    db.execute("INSERT INTO decisions (job, at, entry) VALUES (?, ?, ?)", (job, now, dumps(entry)))
    db.execute("DELETE FROM decisions WHERE at < ?", (now - DAY_S,))


def decisions(job: str | None, after: int) -> list[tuple[int, Entry]]:
    """The last day's decisions on escalations, numbered and oldest first: of one job, or of all."""
    if not (shared or file_exists()):
        return []
    with _transaction(write=False) as db:
        newest = db.execute(
            "SELECT id, entry FROM decisions WHERE id > ? AND at > ? AND job = coalesce(?, job) "
            "ORDER BY id DESC LIMIT ?",
            (after, time.time() - DAY_S, job, FEED_LENGTH),
        ).fetchall()
    return [(number, msgspec.convert(loads(text), Entry)) for number, text in reversed(newest)]


def open_items(job: str | None = None) -> list[Item]:
    """Escalations that wait and grants that are unused: of one job, or of all."""
    if not (shared or file_exists()):
        return []
    with _transaction(write=False) as db:
        query = "SELECT n, state, reviewer, times, brief FROM escalations WHERE state IN ('escalated', 'granted')"
        return [_item(*row) for row in db.execute(f"{query} AND job = coalesce(?, job) ORDER BY n", (job,))]


def full_item(escalation: str) -> Item:
    with _transaction(write=False) as db:
        n, state, reviewer, times, text = find_escalation(db, escalation, "n, state, reviewer, times, whole")
    if state not in ("escalated", "granted"):
        raise WardnError(f"{escalation} {_STATES[state].format(reviewer)}")
    return _item(n, state, reviewer, times, text)


def find_escalation(db: Statements, escalation: str, columns: str) -> Any:
    number = re.fullmatch("e([0-9]{1,18})", escalation)
    found = number and db.execute(f"SELECT {columns} FROM escalations WHERE n = ?", (int(number[1]),)).fetchone()
    if found is None:
        raise WardnError(f"there is no escalation {escalation}")
    return found


def _item(n: int, state: str, reviewer: str, times: int, text: bytes) -> Item:
    return msgspec.convert(loads(text) | {"id": f"e{n}", "state": state, "by": reviewer, "times": times}, Item)


def _transaction(*, write: bool = True) -> contextlib.AbstractContextManager[Statements]:
    """A transaction on the tables of escalations, wherever they are."""
    return shared.transaction(write=write) if shared else file_transaction(write=write)
