"""The marks that agents bear. They are counted like budgets, since a held call may or may not come to bring one."""

from collections.abc import Iterable

from wardn.core.budgets import Meter
from wardn.core.records import Count
from wardn.policy.schema import UNTRUSTED_MARK

_Place = tuple[str, str]  # the kind of count, and the conversation
_EVERYWHERE: _Place = ("taint", "")  # brought by a call outside any conversation
_SOMEWHERE: _Place = ("taint in any", "")  # brought in any conversation


class Marks:
    """A mark from outside any conversation counts in all of them, and a call outside any bears the marks of all.

    So neither leaving out a conversation's name nor an edit to `taint_scope` sheds a mark.
    """

    def __init__(self, counts: Iterable[Count] = ()) -> None:
        self._meters: dict[str, dict[str, dict[_Place, Meter]]] = {}  # by agent, then by mark
        for count in counts:
            kind, mark, agent, conversation = count.key
            if kind.startswith("taint"):
                self._places(agent or "", mark or UNTRUSTED_MARK)[kind, conversation] = Meter(count.used)

    def brought(self, mark: str, agent: str, conversation: str) -> list[Meter]:
        """The meters that count a call which brings this mark."""
        places = self._places(agent, mark)
        raised = [("taint", conversation), _SOMEWHERE] if conversation else [_EVERYWHERE]
        return [places.setdefault(place, Meter()) for place in raised]

    def meters(self, mark: str, agent: str, conversation: str) -> list[Meter]:
        """The agent bears the mark in this conversation if one of these is used."""
        places = self._meters.get(agent, {}).get(mark, {})
        own = ("taint", conversation) if conversation else _SOMEWHERE
        return [places[place] for place in (_EVERYWHERE, own) if place in places]

    def of(self, agent: str, conversation: str = "") -> list[str]:
        marks = sorted(self._meters.get(agent, ()))
        return [mark for mark in marks if any(meter.used for meter in self.meters(mark, agent, conversation))]

    def by_agent(self) -> dict[str, list[str]]:
        return {agent: marks for agent in self._meters if (marks := self.of(agent))}

    def clear(self, agent: str) -> None:
        self._meters.pop(agent, None)

    def counts(self) -> list[Count]:
        """Every mark that is in force, in the form that a checkpoint keeps."""
        found = (
            Count((kind, "" if mark == UNTRUSTED_MARK else mark, agent, conversation), meter.used)
            for agent, marks in self._meters.items()
            for mark, places in marks.items()
            for (kind, conversation), meter in places.items()
            if meter.used
        )
        return sorted(found, key=lambda count: repr(count.key))

    def _places(self, agent: str, mark: str) -> dict[_Place, Meter]:
        return self._meters.setdefault(agent, {}).setdefault(mark, {})


def is_borne(meters: list[Meter]) -> bool | None:
    """None if that depends on how a hold ends."""
    if any(meter.used for meter in meters):
        return True
    return None if any(meter.reserved for meter in meters) else False
