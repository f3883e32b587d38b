"""The reviewer's copy of every run, kept current from their updates."""

import time

from wardn.review import protocol
from wardn.review.protocol import FEED_LENGTH, PENDING, Entry, Item, Snapshot, Status, Update

Key = tuple[str, str]  # a run and an item's id


class Mirror:
    def __init__(self) -> None:
        self.runs: dict[str, Snapshot] = {}  # `status` is kept current in each; their items are in `items`
        self.items: dict[Key, Item] = {}
        self.feed: list[Entry] = []
        self.problems: dict[str, str] = {}
        self._skew: dict[str, float] = {}  # how far each run's clock is ahead of this machine's

    def apply(self, update: Update) -> None:
        match update:
            case Snapshot(run=run):
                self._drop(run)
                self.runs[run], self._skew[run] = update, update.now - time.time()
                self.items |= {(run, item.id): item for item in update.items}
                news = [entry for entry in update.feed if entry not in self.feed]
                self.feed = sorted(self.feed + news, key=lambda entry: entry.at)[-FEED_LENGTH:]
                self.apply(Status(update.status, run=run))
            case protocol.Changed(run=run, item=item):
                self.items[run, item.id] = item
            case protocol.Removed():
                self.items.pop((update.run, update.id), None)
            case protocol.Fed() if update.entry not in self.feed:  # a job and the store both report an escalation's end
                self.feed = [*self.feed[1 - FEED_LENGTH :], update.entry]
            case Status(run=run, status=status):
                self.runs[run].status = status
                self.problems[run] = status.get("problem", "")
            case protocol.Gone(run=run):
                self._drop(run)
                self.problems[run] = update.problem

    @property
    def waiting(self) -> int:
        return sum(item.state in PENDING for item in self.items.values())

    @property
    def unreachable(self) -> bool:
        return any(problem and run not in self.runs for run, problem in self.problems.items())

    def seconds_left(self, run: str, item: Item) -> float | None:
        return None if item.expires is None else item.expires - self._skew.get(run, 0) - time.time()

    def _drop(self, run: str) -> None:
        if self.runs.pop(run, None):
            del self._skew[run]
            self.items = {key: item for key, item in self.items.items() if key[0] != run}
