"""Times as people give them, and the times at which a run's calls arrived."""

import bisect
import contextlib
import math
import re
from array import array
from datetime import date, datetime, time, timedelta
from pathlib import Path

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.core.budgets import SECONDS
from wardn.ledger.runs import ListedRun
from wardn.ledger.times import Moment, read_moments

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_AGO = re.compile(r"(\d{1,9}(?:\.\d+)?)([smhdw])")
_DAY_AND_TIME = re.compile(r"([a-z]+|\d{4}-?\d\d-?\d\d)? *(\d\d?:\d\d(?::\d\d)?)?")


def time_span(since: str, until: str = "") -> tuple[float, float]:
    """`--since` and `--until` as seconds since the epoch.

    An `until` with no day of its own is on that of `since`, and its weekday is the first from then on.
    """
    now = datetime.now()
    start = _moment("--since", since, now, None, time.min) if since else -math.inf
    if start > now.timestamp():  # else a wrong zone or day would read as "nothing happened"
        log.warning(f"--since {since} is yet to come: it is now {now.astimezone():%A %Y-%m-%d %H:%M %Z}")
    day = date.fromtimestamp(start) if start > 0 and not _AGO.fullmatch(since.strip()) else None
    end = _moment("--until", until, now, day, time.max) if until else math.inf
    if end < start:
        raise WardnError(f"--until {until} is before --since {since}")
    return start, end


def _moment(flag: str, given: str, now: datetime, first: date | None, clock: time) -> float:
    text = given.strip().lower()
    if text == "now":
        return now.timestamp()
    if ago := _AGO.fullmatch(given.strip()):  # in its own case, since 1M is no minute
        return now.timestamp() - float(ago[1]) * (SECONDS | {"w": 7 * 86400})[ago[2]]
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if text and (found := _DAY_AND_TIME.fullmatch(text)):
            clock = time(*map(int, found[2].split(":"))) if found[2] else clock  # type: ignore[arg-type]
            day = _day(found[1], now.date(), first) if found[1] else first or now.date()
            return datetime.combine(day, clock).timestamp()
        return datetime.fromisoformat(text.upper()).astimezone().timestamp()
    raise WardnError(f"{flag} {given}: give a time such as 2h, 14:00, yesterday, 'tuesday 14:00' or 2027-01-31T14:00")


def _day(word: str, today: date, first: date | None) -> date:
    """A weekday is the next one from `first` on, or else the last one, which may be today."""
    for number, name in enumerate(_DAYS):
        if word in (name, name[:3]):
            start = first or today - timedelta(6)
            return start + timedelta((number - start.weekday()) % 7)
    back = {"today": 0, "yesterday": 1}
    return today - timedelta(back[word]) if word in back else date.fromisoformat(word)


def stamp(moment: float, timespec: str = "milliseconds") -> str:
    """ISO 8601, in local time with its offset."""
    return datetime.fromtimestamp(moment).astimezone().isoformat(timespec=timespec)


class Arrivals:
    """When a run's calls arrived. A call that has no time lies between its neighbours, or else `start` and `end`."""

    def __init__(self, start: float, end: float) -> None:
        self.start, self.end = start, end
        self.reloads: dict[tuple[int, str], float] = {}  # by the seq before it, and the policy's hash
        self.firsts, self.lasts, self.times = array("q"), array("q"), array("d")

    @classmethod
    def of(cls, files: list[Path], run: ListedRun | None) -> "Arrivals":
        """`files` are a ledger's parts, oldest first."""
        arrivals = cls(run.started if run else -math.inf, (run and run.ended) or math.inf)
        for file in files:
            for moment, _ in read_moments(file):
                arrivals.add(moment)
        return arrivals

    def add(self, moment: Moment) -> None:
        if moment.reload:
            self.reloads[moment.reload] = moment.at
        if moment.arrived:
            first, last = moment.arrived
            while self.firsts and self.firsts[-1] >= first:  # a cut repeats a few, and so may a power cut
                del self.firsts[-1], self.lasts[-1], self.times[-1]
            self.firsts.append(first)
            self.lasts.append(last)
            self.times.append(moment.at)

    def time_of(self, seq: int) -> float | None:
        """When the call arrived, if that is known exactly."""
        earliest, latest = self.span(seq)
        return earliest if earliest == latest else None

    def span(self, seq: int) -> tuple[float, float]:
        """The earliest and the latest time at which the call can have arrived."""
        after = bisect.bisect(self.firsts, seq)
        earliest = self.times[after - 1] if after else self.start
        if after and seq <= self.lasts[after - 1]:
            return earliest, earliest
        return earliest, self.times[after] if after < len(self.times) else self.end
